"""Cells: the entries of a comparison. Jobs with different settings, data or source are never in the same one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ..core.protocols import PROTOCOLS
from ..core.settings import Value
from ..store.results import StoredSetup
from ..store.schema import State

METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "fault_auroc": "Fault AUROC"}


@dataclass(frozen=True, kw_only=True)
class Cell:
    """Its fields are those of `bdx report --format json`. Scores are means over the done jobs, as fractions."""

    dataset: str
    model: str
    protocol: str
    variant: str
    """What sets it apart from other cells with the same three names, if there are any."""
    jobs_done: int
    jobs_failed: int
    jobs_planned: int
    accuracy: float | None
    accuracy_sd: float | None
    macro_f1: float | None
    macro_f1_sd: float | None
    fault_auroc: float | None
    fault_auroc_sd: float | None
    seconds: float | None
    classes: Sequence[str]
    confusion: list[list[int]] | None
    """Summed over the done jobs: a row per true class, a column per predicted class."""
    settings: dict[str, Value]
    recordings: int
    recordings_expected: int
    dataset_digest: str
    model_digest: str
    jobs: list[int]

    @property
    def is_complete(self) -> bool:
        return self.jobs_done == self.jobs_planned


def cells_of(setups: Sequence[StoredSetup]) -> list[Cell]:
    """In the order of a table: by dataset and protocol, then complete cells, the most accurate first."""
    namesakes: dict[tuple[str, str], list[StoredSetup]] = defaultdict(list)
    for setup in setups:
        namesakes[setup.dataset, setup.model].append(setup)
    protocols = list(PROTOCOLS)
    return sorted(
        (_cell(setup, namesakes[setup.dataset, setup.model]) for setup in setups),
        key=lambda c: (c.dataset, protocols.index(c.protocol), not c.is_complete, -(c.accuracy or 0), c.model),
    )


def _cell(setup: StoredSetup, namesakes: Sequence[StoredSetup]) -> Cell:
    done = [job for job in setup.jobs if job.state == State.DONE]
    scores: dict[str, float | None] = {}
    for metric in METRICS:
        values = [value for job in done if (value := getattr(job, metric)) is not None]
        scores[metric] = fmean(values) if values else None
        scores[f"{metric}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    matrices = [job.confusion for job in done if job.confusion]
    return Cell(
        **scores,
        dataset=setup.dataset,
        model=setup.model,
        protocol=setup.protocol,
        variant=_variant(setup, namesakes),
        jobs_done=len(done),
        jobs_failed=Counter(job.state for job in setup.jobs)[State.FAILED],
        jobs_planned=len(setup.jobs),
        seconds=fmean(job.seconds or 0 for job in done) if done else None,
        classes=setup.classes,
        confusion=np.sum(matrices, axis=0).tolist() if matrices else None,
        settings=dict(setup.settings),
        recordings=setup.recordings,
        recordings_expected=setup.recordings_expected,
        dataset_digest=setup.dataset_digest,
        model_digest=setup.model_digest,
        jobs=[job.id for job in setup.jobs],
    )


def _variant(setup: StoredSetup, namesakes: Sequence[StoredSetup]) -> str:
    def traits(of: StoredSetup) -> dict[str, Value]:
        return {**of.settings, "source": of.model_digest[:8], "data": of.dataset_digest[:8]}

    others = [traits(other) for other in namesakes]
    return " ".join(
        f"{name}={value}" for name, value in traits(setup).items() if any(o.get(name, value) != value for o in others)
    )
