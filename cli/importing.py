"""Brings a built-in dataset into a study, from the user's copy or from its publisher."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.progress import DownloadColumn, TimeRemainingColumn, TransferSpeedColumn

from ..core.datasets import Notice, Source
from ..core.download import Remote, UnreachableError, download
from ..core.errors import BdxError
from ..core.recordings import Dataset, Recording
from ..report.text import counted
from ..store import datasets
from ..store.database import Database
from .output import progress_bar, say

MOST_PROBLEMS = 20


def terms(source: Source) -> str:
    return f"{source.name} ({source.title}; {source.terms})"


def add(database: Database, source: Source, paths: list[Path], cache: Path) -> tuple[list[Dataset], int]:
    """Add to what the study has of the source. Returns its datasets, and how many files were bad."""
    problems: list[str] = []
    if source.remotes and not paths:
        folder = cache / "downloads" / source.name
        say(f"Downloading {terms(source)} to {folder}.")
        try:
            for path in _download(source.remotes(), folder, problems):
                paths = [*paths, path]
        except UnreachableError as error:
            problems.append(f"{error} The same command resumes; `bdx data add {source.name} PATH` reads a copy.")
    found: dict[str, Recording] = {}
    notices: dict[str, list[str]] = defaultdict(list)
    with progress_bar() as bar:
        task = bar.add_task("Reading", total=None)
        for item in source.signals(paths):
            if isinstance(item, BdxError):
                problems.append(str(item))
            elif isinstance(item, Notice):
                notices[item.message].append(item.file)
            elif found.setdefault(item.recording.name, item.recording) != item.recording:
                problems.append(f"Two different files are both {item.recording.name}. The first was taken.")
            else:
                datasets.store_signal(database, item)
                bar.update(task, description=f"Read {counted(len(found), 'recording')}")
    for message, files in notices.items():
        say(f"{message} {', '.join(files[:3])}{f' and {len(files) - 3} more' if files[3:] else ''}".strip(), "yellow")
    problems = list(dict.fromkeys(problems))
    for problem in problems[:MOST_PROBLEMS]:
        say(problem, "red")
    if problems[MOST_PROBLEMS:]:
        say(f"And {counted(len(problems) - MOST_PROBLEMS, 'more bad file')}.", "red")
    if not (found or problems):
        raise BdxError(f"{', '.join(map(str, paths))} holds no usable file of {source.name}.")
    return (datasets.extend(database, source, found) if found else []), len(problems)


def _download(remotes: Sequence[Remote], folder: Path, problems: list[str]) -> Iterator[Path]:
    with progress_bar(DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()) as bar:
        task, before = bar.add_task("", total=sum(remote.size or 0 for remote in remotes) or None), 0
        for number, remote in enumerate(remotes, 1):
            bar.update(task, description=f"File {number} of {len(remotes)}")
            try:
                path = download(remote, folder, lambda here, before=before: bar.update(task, completed=before + here))
            except UnreachableError:
                raise
            except BdxError as error:
                problems.append(str(error))
            else:
                before += path.stat().st_size
                yield path
