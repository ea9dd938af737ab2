"""Finds the datasets that a submission runs on, fetching those that are missing where that is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core import datasets as built_in
from ..core.errors import UsageError, unknown
from ..core.grids import EVERY
from ..core.recordings import Dataset
from ..store import datasets
from ..store.database import Database
from . import importing
from .output import confirm, say


@dataclass(frozen=True, kw_only=True)
class Chooser:
    study: Database
    cache: Path
    yes: bool
    dry_run: bool

    def choose(self, names: Sequence[str], *, skip_missing: bool = False) -> list[Dataset]:
        sources = built_in.sources()
        generated = {name for name, source in sources.items() if not source.remotes}
        wanted = sources.keys() - generated if EVERY in names else {_source_of(name) for name in names}
        for name in sorted(wanted & sources.keys() - set(map(_source_of, datasets.current(self.study)))):
            if self._fetches(sources[name]):
                importing.add(self.study, sources[name], [], self.cache)
        present = datasets.current(self.study)
        if EVERY in names:
            unlisted = {name for source in sources.values() for name in source.by_name_only}
            names = [name for name in present if name not in unlisted or name in names]
        chosen = []
        for name in names:
            source = _source_of(name)
            if name in present:
                chosen.append(datasets.load(self.study, present[name]))
            elif name in generated:
                chosen.append(built_in.load(name)[0])  # for a dry run, which stores nothing
            elif skip_missing and source in sources:
                if source in present:
                    say(f"Skipped {name}: the study has none of its recordings.", "yellow")
            elif source in sources.keys() - generated - present.keys():
                raise UsageError(f"The study has no {name} yet. Add it with `bdx data add {source} [PATH]`.")
            else:
                raise unknown("dataset", name, present.keys() | generated, "`bdx data add` adds more.")
        if not chosen:
            advice = f"Add one with `bdx data add {min(wanted)} [PATH]`, or try `bdx submit --grid demo`."
            raise UsageError(f"The study has no real dataset to run this on. {advice}")
        return chosen

    def _fetches(self, source: built_in.Source) -> bool:
        if not source.remotes:
            return not self.dry_run
        if not self.dry_run and (self.yes or confirm(f"Download {importing.terms(source)}?")):
            return True
        say(f"Not downloaded: {importing.terms(source)}. --yes accepts it.")
        return False


def _source_of(name: str) -> str:
    return name.partition("/")[0]
