"""Brings a built-in dataset into a study, from the user's copy or from its publisher."""

from collections.abc import Iterator
from pathlib import Path

from rich.progress import DownloadColumn, TimeRemainingColumn, TransferSpeedColumn

from ..core.datasets import Source
from ..core.download import UnreachableError, download
from ..core.errors import BdxError
from ..core.recordings import Dataset, Recording
from ..report.text import counted
from ..store import datasets
from ..store.database import Database
from .output import progress_bar, say


def terms(source: Source) -> str:
    return f"{source.name} ({source.title}; {sum(r.size for r in source.remotes) / 1e9:.1f} GB; {source.licence})"


def add(database: Database, source: Source, paths: list[Path], cache: Path) -> tuple[list[Dataset], int]:
    """Add to what the study has of the source. Returns its datasets, and how many files were bad."""
    problems: list[BdxError] = []
    if source.remotes and not paths:
        say(f"Downloading {terms(source)}.")
        paths = list(_download(source, cache / "downloads" / source.name, problems))
    found: dict[str, Recording] = {}
    with progress_bar() as bar:
        task = bar.add_task("Reading", total=None)
        for signal in source.signals(paths):
            if isinstance(signal, BdxError):
                problems.append(signal)
            else:
                datasets.store_signal(database, signal)
                found[signal.recording.name] = signal.recording
                bar.update(task, description=f"Read {counted(len(found), 'recording')}")
    for problem in dict.fromkeys(map(str, problems)):
        say(problem, "red")
    if not (found or problems):
        raise BdxError(f"{', '.join(map(str, paths))} holds no file of {source.name}.")
    return (datasets.extend(database, source, found) if found else []), len(problems)


def _download(source: Source, folder: Path, problems: list[BdxError]) -> Iterator[Path]:
    with progress_bar(DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()) as bar:
        task, before = bar.add_task(source.name, total=sum(remote.size for remote in source.remotes)), 0
        for remote in source.remotes:
            try:
                yield download(remote, folder, lambda here, before=before: bar.update(task, completed=before + here))
            except UnreachableError as error:
                advice = f"The same command resumes, and `bdx data add {source.name} PATH` reads a copy of your own."
                problems.append(BdxError(f"{error} {advice}"))
                return
            except BdxError as error:
                problems.append(error)
            before += remote.size
