"""Scores of class probabilities. One that is undefined is None, never 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from .recordings import faults_of
from .windows import Rows


@dataclass(frozen=True, kw_only=True)
class Scores:
    accuracy: float
    macro_f1: float
    fault_auroc: float | None
    """The mean of `auroc_by_fault`, over the faults for which it is defined."""
    auroc_by_fault: dict[str, float | None]
    loss: float
    confusion: list[list[int]]
    """A row per true class, a column per predicted class."""


def score(labels: Rows, probabilities: NDArray[np.floating], classes: Sequence[str]) -> Scores:
    count = len(classes)
    confusion = np.bincount(labels * count + probabilities.argmax(1), minlength=count**2).reshape(count, count)
    involved = confusion.sum(0) + confusion.sum(1)
    exact = probabilities.astype(np.float64)
    aurocs = {}
    for fault in sorted({fault for label in classes for fault in faults_of(label)}):
        has_it = np.array([fault in faults_of(label) for label in classes])
        aurocs[fault] = auroc(has_it[labels], exact[:, has_it].sum(1))
    defined = [value for value in aurocs.values() if value is not None]
    truth = exact[np.arange(len(labels)), labels]
    return Scores(
        accuracy=float(confusion.trace() / len(labels)),
        macro_f1=float(np.mean(2 * confusion.diagonal()[involved > 0] / involved[involved > 0])),
        fault_auroc=fmean(defined) if defined else None,
        auroc_by_fault=aurocs,
        loss=float(-np.log(truth.clip(np.finfo(np.float32).tiny)).mean()),
        confusion=confusion.tolist(),
    )


def class_rates(confusion: NDArray[np.integer]) -> dict[str, NDArray[np.float64]]:
    """Each class against the rest, from one confusion matrix or a stack of them. NaN where undefined."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    actual, predicted = confusion.sum(-1), confusion.sum(-2)
    with np.errstate(invalid="ignore"):
        precision, recall = hits / predicted, hits / actual
        false_alarms = (predicted - hits) / (actual.sum(-1, keepdims=True) - actual)
    return {"precision": precision, "recall": recall, "fpr": false_alarms, "fnr": 1 - recall, "fdr": 1 - precision}


def auroc(present: NDArray[np.bool_], evidence: NDArray[np.floating]) -> float | None:
    """The chance that a positive has more evidence than a negative, with ties as a half."""
    positives, negatives = evidence[present], np.sort(evidence[~present])
    if not (len(positives) and len(negatives)):
        return None
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))
