"""Expands a grid to its jobs, refusing what can't be run before anything is queued."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from .catalogue import Model, model_named
from .errors import UnsupportedError, UsageError, unknown
from .grids import EVERY, PAPER, Grid
from .jobs import Job, Setup
from .protocols import PARTS, PROTOCOLS, Protocol, protocol_named
from .recordings import Dataset
from .settings import Settings
from .splits import split
from .windows import Windows

MOST_JOBS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Flags:
    """What the command line says. With a grid, the names narrow it and the rest overrides it."""

    datasets: Sequence[str] = ()
    models: Sequence[str] = ()
    protocols: Sequence[str] = ()
    folds: int | None = None
    seeds: int | None = None
    settings: Mapping[str, object] | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    folds: list[tuple[Setup, int]]
    """Each setup, and how many folds of it."""
    seeds: int
    notes: list[str]
    """What was skipped or cut short, and why."""

    def __len__(self) -> int:
        return self.seeds * sum(count for _, count in self.folds)

    def jobs(self) -> Iterator[Job]:
        """In the order in which they run: the first fold of every setup, then the second."""
        for seed in range(self.seeds):
            for fold in range(max(count for _, count in self.folds)):
                yield from (Job(setup, fold, seed) for setup, count in self.folds if fold < count)


def narrow(kind: str, offered: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The names that a grid offers, cut down to those wanted, if any are."""
    if EVERY not in offered:
        for name in wanted:
            if name not in offered:
                raise unknown(f"{kind} for this grid:", name, offered)
    return list(dict.fromkeys(wanted or offered))


def plan(grid: Grid, flags: Flags, datasets: Sequence[Dataset], catalogue: Mapping[str, Model]) -> Plan:
    models, protocols = choose(grid, flags, catalogue)
    settings = resolve_settings(grid, flags, models, catalogue)
    wanted_folds = flags.folds or grid.folds

    @cache
    def objection(position: int, protocol: Protocol, length: int) -> str | None:
        return _objection(Windows(datasets[position], length), protocol)

    pairs = [(model, protocol) for model in models for protocol in protocols[model.name]]
    folds: list[tuple[Setup, int]] = []
    notes: dict[str, list[str]] = {}
    for position, dataset in enumerate(datasets):
        for model, protocol in pairs:
            setup = Setup(dataset=dataset, model=model, protocol=protocol, settings=settings[model.name])
            try:
                reason = objection(position, protocol, setup.windows.length)
            except UnsupportedError as error:
                reason = str(error)
            if reason and not grid.skip_unsupported:
                raise _refusal(setup, reason)
            if reason:
                notes.setdefault(f"Skipped {dataset.name} under {protocol.name}: {reason}", []).append(model.name)
                continue
            count = min(wanted_folds or protocol.folds, protocol.distinct_folds(dataset) or MOST_JOBS + 1)
            if wanted_folds and count < min(wanted_folds, MOST_JOBS):
                notes.setdefault(f"{dataset.name} has only {count} folds under {protocol.name}", [])
            folds.append((setup, count))
    said = [f"{note} ({', '.join(names)})." if 0 < len(names) < 3 else f"{note}." for note, names in notes.items()]
    if not folds:
        raise UsageError(" ".join(["Nothing can be run.", *said]))
    planned = Plan(folds=folds, seeds=flags.seeds or grid.seeds, notes=said)
    if planned.seeds > MOST_JOBS or len(planned) > MOST_JOBS:
        raise UsageError(f"That is over {MOST_JOBS:,} jobs, the most that one submission takes.")
    return planned


def choose(grid: Grid, flags: Flags, catalogue: Mapping[str, Model]) -> tuple[list[Model], dict[str, list[Protocol]]]:
    """The models, and the protocols of each."""
    names = narrow("model", grid.models, flags.models)
    models = list(catalogue.values()) if EVERY in names else [model_named(name, catalogue) for name in names]
    # A model with no paper runs beside the others, or alone under what any model's paper uses.
    used = {model.protocol for model in models} - {None} or {model.protocol for model in catalogue.values()}
    papers = [name for name in PROTOCOLS if name in used]
    for name in (*grid.protocols, *flags.protocols):
        if name != PAPER:
            protocol_named(name)
    offered = {}
    for model in models:
        own = [model.protocol] if model.protocol else papers
        offered[model.name] = [one for name in grid.protocols for one in (own if name == PAPER else [name])]
    wanted = narrow(
        "protocol",
        list(dict.fromkeys(name for names in offered.values() for name in names)),
        [one for name in flags.protocols for one in (papers if name == PAPER else [name])],
    )
    return models, {model: [protocol_named(name) for name in wanted if name in own] for model, own in offered.items()}


def resolve_settings(
    grid: Grid, flags: Flags, models: Sequence[Model], catalogue: Mapping[str, Model]
) -> dict[str, Settings]:
    """Each model's settings. One that no model would read is refused, never ignored."""
    tables = {name: value for name, value in grid.settings.items() if isinstance(value, dict)}
    shared = {name: value for name, value in grid.settings.items() if name not in tables}
    in_grid = list(catalogue) if EVERY in grid.models else grid.models
    narrow("model", in_grid, list(tables))
    _require_known(shared, [model_named(name, catalogue) for name in in_grid])
    _require_known(flags.settings or {}, models)
    resolved = {}
    for model in models:
        has = model.settings().flat()
        changes = {name: value for name, value in shared.items() if name in has} | tables.get(model.name, {})
        changes |= {name: value for name, value in (flags.settings or {}).items() if name in has}
        resolved[model.name] = model.settings(changes)
    return resolved


def _require_known(names: Collection[str], models: Sequence[Model]) -> None:
    known = {name for model in models for name in model.settings().flat()}
    for name in names:
        if name not in known:
            raise unknown(f"setting of {models[0].name}" if len(models) == 1 else "setting", name, known)


def _objection(windows: Windows, protocol: Protocol) -> str | None:
    try:
        for fold in range(min(protocol.distinct_folds(windows.dataset) or PARTS, PARTS)):
            split(windows, protocol, fold)
    except UnsupportedError as error:
        return str(error)
    return None


def fitting_protocols(windows: Windows) -> list[str]:
    return [protocol.name for protocol in PROTOCOLS.values() if not _objection(windows, protocol)]


def _refusal(setup: Setup, reason: str) -> UnsupportedError:
    refused = f"{setup.model.name} can't run on {setup.dataset.name} under {setup.protocol.name}: {reason}."
    try:
        fitting = fitting_protocols(setup.windows)
    except UnsupportedError:
        return UnsupportedError(refused)
    return UnsupportedError(f"{refused} Protocols that fit: {', '.join(fitting) or 'none'}.")
