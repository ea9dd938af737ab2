"""Means over jobs, and how sure they are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np


@dataclass(frozen=True)
class Score:
    """Each value is None where it is undefined."""

    mean: float | None = None
    sd: float | None = None
    by_fold: Sequence[float] = ()

    @property
    def margin(self) -> float | None:
        """Half of Student's 95% interval over folds. Folds share data, so the true one is wider."""
        if len(self.by_fold) < 2:
            return None
        from scipy.special import stdtrit  # slow to import, and the plain table has no use for it

        count = len(self.by_fold)
        return float(stdtrit(count - 1, 0.975) * np.std(self.by_fold, ddof=1) / np.sqrt(count))


def summarise(folds: Sequence[int], values: Sequence[float | None]) -> Score:
    """Of a value per job. The seeds of a fold share its test side, so together they count as one."""
    by_fold = defaultdict(list)
    for fold, value in zip(folds, values, strict=True):
        if value is not None:
            by_fold[fold].append(value)
    known = [value for own in by_fold.values() for value in own]
    spread = float(np.std(known, ddof=1)) if len(known) > 1 else None
    return Score(fmean(known), spread, [fmean(own) for own in by_fold.values()]) if known else Score()
