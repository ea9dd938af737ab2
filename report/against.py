"""Each cell less another model's, on the folds and seeds that both have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.errors import UsageError
from .cells import METRICS, Cell
from .statistics import Score, summarise


@dataclass(frozen=True, kw_only=True)
class Difference:
    model: str
    pairs: int
    wins: int
    """The pairs in which the cell is the more accurate."""
    scores: Mapping[str, Score]


def difference(cell: Cell, baselines: Sequence[Cell]) -> Difference | None:
    """None if no baseline has this cell's data and protocol, or the cell is that baseline."""
    alike = [other for other in baselines if (other.table, other.dataset_digest) == (cell.table, cell.dataset_digest)]
    if len(alike) > 1:
        variants = "; ".join(other.variant for other in alike)
        raise UsageError(
            f"{alike[0].model} has {len(alike)} cells on {cell.dataset} under {cell.protocol} ({variants}). "
            "Choose one with --tag or --submission."
        )
    if not alike or (alike[0].model_digest, alike[0].settings) == (cell.model_digest, cell.settings):
        return None
    theirs = {(job.fold, job.seed): job for job in alike[0].scored}
    pairs = [(job, theirs[job.fold, job.seed]) for job in cell.scored if (job.fold, job.seed) in theirs]
    gaps = {}
    for name in METRICS:
        both = [(getattr(ours, name), getattr(other, name)) for ours, other in pairs]
        gaps[name] = [None if None in pair else pair[0] - pair[1] for pair in both]
    return Difference(
        model=alike[0].model,
        pairs=len(pairs),
        wins=sum(1 for gap in gaps["accuracy"] if gap and gap > 0),
        scores={name: summarise([job.fold for job, _ in pairs], values) for name, values in gaps.items()},
    )
