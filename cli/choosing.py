"""Decides which datasets a submission runs on, fetching those that are missing where that is wanted."""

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

    def choose(self, names: Sequence[str]) -> list[Dataset]:
        sources = built_in.sources()
        generated = {name for name, source in sources.items() if not source.remotes}
        wanted = sources.keys() - generated if EVERY in names else {name.partition("/")[0] for name in names}
        present = datasets.current(self.study)
        for name in sorted(wanted & sources.keys() - {name.partition("/")[0] for name in present}):
            if not self.dry_run and (name in generated or self._agrees_to(sources[name])):
                importing.add(self.study, sources[name], [], self.cache)
        present = datasets.current(self.study)
        if EVERY in names:
            wholes = {name.partition("/")[0] for name in present if "/" in name}
            names = [name for name in present if name not in wholes | generated]
        if not names:
            raise UsageError(
                "The study has no real dataset. Add one with `bdx data add cwru`, or try `bdx submit --grid demo`."
            )
        for name in names:
            if name not in present.keys() | generated:
                if (source := name.partition("/")[0]) in sources and source not in present.keys() | generated:
                    raise UsageError(f"The study has no {name} yet. Add it with `bdx data add {source} [PATH]`.")
                raise unknown("dataset", name, present.keys() | generated, "`bdx data add` adds more.")
        return [
            datasets.load(self.study, present[name]) if name in present else built_in.load(name)[0] for name in names
        ]

    def _agrees_to(self, source: built_in.Source) -> bool:
        if self.yes or confirm(f"Download {importing.terms(source)}?"):
            return True
        say(f"Not downloaded: {importing.terms(source)}. --yes accepts it.")
        return False
