"""Cells: the entries of a comparison. Jobs with different settings, data or source are never averaged together.

A sweep is one cell too. For each fold it takes the job whose setting did best on validation.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from ..core.metrics import class_rates
from ..core.protocols import PROTOCOLS
from ..core.settings import Value
from ..store.results import JobScores, StoredSetup
from ..store.schema import State
from .published import published
from .statistics import Score, summarise

METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "fault_auroc": "Fault AUROC"}


@dataclass(frozen=True, kw_only=True)
class Cell:
    dataset: str
    test_on: str | None
    model: str
    protocol: str
    variant: str
    """What sets it apart from other cells of its model on its dataset, and what it sweeps."""
    jobs_done: int
    jobs_failed: int
    jobs_planned: int
    scores: Mapping[str, Score]
    classes: Sequence[str]
    confusion: list[list[int]] | None
    """Summed over the scored jobs: a row per true class, a column per predicted class."""
    per_class: dict[str, dict[str, float | None]]
    settings: dict[str, Value | list[Value]]
    tried: int
    """How many combinations of settings competed."""
    chosen: dict[str, int]
    """In a sweep, how many folds each combination won."""
    cost: Mapping[str, Any] | None
    published: dict[str, float]
    recordings: int
    recordings_expected: int
    dataset_digest: str
    model_digest: str
    scored: Sequence[JobScores]

    @property
    def is_complete(self) -> bool:
        return self.jobs_done == self.jobs_planned

    @property
    def table(self) -> tuple[str, int, str]:
        """Cells that have the same value can be compared."""
        return self.dataset, list(PROTOCOLS).index(self.protocol), self.test_on or ""


Rivals = list[tuple[StoredSetup, list[JobScores]]]


def cells_of(setups: Sequence[StoredSetup]) -> list[Cell]:
    """In the order of a table: by dataset and protocol, then complete cells, the most accurate first."""
    groups: dict[object, Rivals] = defaultdict(list)
    for setup in setups:
        for sweep in dict.fromkeys(share.sweep for share in setup.shares):
            reach = [share for share in setup.shares if share.sweep == sweep]
            jobs = [job for job in setup.jobs if any(job.fold < s.folds and job.seed < s.seeds for s in reach)]
            groups[sweep or setup.id].append((setup, jobs))
    values: dict[tuple[str, str], dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for setup in setups:
        for name, value in _traits(setup).items():
            values[setup.dataset, setup.model][name].add(value)
    cells = [_cell(rivals, values[rivals[0][0].dataset, rivals[0][0].model]) for rivals in groups.values()]
    return sorted(cells, key=lambda c: (c.table, not c.is_complete, -(c.scores["accuracy"].mean or 0), c.model))


def _traits(setup: StoredSetup) -> dict[str, Value]:
    tested = {f"{setup.test_on} data": setup.test_digest[:8]} if setup.test_digest else {}
    return {**setup.settings, "source": setup.model_digest[:8], "data": setup.dataset_digest[:8], **tested}


def _winners(rivals: Rivals) -> list[tuple[StoredSetup, JobScores]]:
    """For each fold and seed whose jobs have all ended, the best by validation accuracy, then by validation loss."""
    entries: dict[tuple[int, int], list[tuple[StoredSetup, JobScores]]] = defaultdict(list)
    for setup, jobs in rivals:
        for job in jobs:
            entries[job.seed, job.fold].append((setup, job))
    return [
        min(done, key=lambda entry: (-(entry[1].validation_accuracy or 0), entry[1].validation_loss))
        for field in entries.values()
        if all(job.state in (State.DONE, State.FAILED) for _, job in field)
        and (done := [entry for entry in field if entry[1].state == State.DONE])
    ]


def _cell(rivals: Rivals, values_beside: Mapping[str, set[object]]) -> Cell:
    first = rivals[0][0]
    states = Counter(job.state for _, jobs in rivals for job in jobs)
    winners = _winners(rivals)
    scored = [job for _, job in winners]
    traits = {name: list(dict.fromkeys(_traits(setup)[name] for setup, _ in rivals)) for name in _traits(first)}
    swept = [name for name, values in traits.items() if len(values) > 1]

    measured = {name: [getattr(job, name) for job in scored] for name in (*METRICS, "validation_accuracy", "seconds")}
    matrices = np.array([job.confusion for job in scored if job.confusion])
    pooled = class_rates(matrices.sum(0)) if len(matrices) else {}
    for name in ("precision", "recall"):
        rows = class_rates(matrices)[name].tolist() if len(matrices) else [[]] * len(scored)
        measured[name] = [fmean(known) if (known := [v for v in row if v == v]) else None for row in rows]
    favourite = Counter(setup.id for setup, _ in winners).most_common(1)
    costed = next((setup for setup, _ in rivals if favourite and setup.id == favourite[0][0]), first)
    return Cell(
        dataset=first.dataset,
        test_on=first.test_on,
        model=first.model,
        protocol=first.protocol,
        variant=" ".join(
            f"{name}={','.join(map(str, values))}" for name, values in traits.items() if len(values_beside[name]) > 1
        ),
        jobs_done=states[State.DONE],
        jobs_failed=states[State.FAILED],
        jobs_planned=states.total(),
        scores={name: summarise([job.fold for job in scored], values) for name, values in measured.items()},
        classes=first.classes,
        confusion=matrices.sum(0).tolist() if len(matrices) else None,
        per_class={
            label: {name: None if np.isnan(rates[n]) else float(rates[n]) for name, rates in pooled.items()}
            for n, label in enumerate(first.classes if pooled else ())
        },
        settings={name: traits[name] if name in swept else value for name, value in first.settings.items()},
        tried=len(rivals),
        chosen=dict(Counter(" ".join(f"{n}={setup.settings[n]}" for n in swept) for setup, _ in winners if swept)),
        cost=costed.cost and {**costed.cost, "device": costed.device},
        published=published(first.dataset, first.model, first.protocol),
        recordings=first.recordings,
        recordings_expected=first.recordings_expected,
        dataset_digest=first.dataset_digest,
        model_digest=first.model_digest,
        scored=scored,
    )
