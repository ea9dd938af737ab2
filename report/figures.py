"""A sheet of figures for a cell: confusion matrix, ROC curves, learning curves and t-SNE."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.manifold import TSNE
from sklearn.metrics import auc, roc_curve

from ..store.database import Database
from ..store.results import artifact, curve
from .cells import Cell

MOST_JOBS = 20
"""Of a cell, whose curves are drawn and whose predictions are pooled."""
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#f0e442")  # Okabe and Ito's


def write_figures(study: Database, cells: Sequence[Cell], folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    taken = set()
    for cell in (cell for cell in cells if cell.confusion):
        words = [word for word in (cell.dataset, cell.test_on, cell.protocol, cell.model, cell.variant) if word]
        name = re.sub(r"[^\w=,.-]+", "_", " ".join(words))[:150].lstrip(".-")
        name += f"_job{cell.scored[0].id}" * (name.lower() in taken)
        taken.add(name.lower())
        with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
            figure = Figure((11, 9), layout="constrained")
            figure.suptitle(" · ".join(words))
            confusion, roc, learning, embedding = figure.subplots(2, 2).flat
            jobs = [job.id for job in cell.scored[:MOST_JOBS]]
            _confusion(confusion, cell)
            _roc(roc, cell, [data for job in jobs if (data := artifact(study, job, "predictions"))])
            _learning(learning, study, jobs)
            _embedding(embedding, cell, artifact(study, jobs[0], "embeddings"))
            figure.savefig(folder / f"{name}.png", dpi=130)
        yield folder / f"{name}.png"


def _confusion(axes: Axes, cell: Cell) -> None:
    counts = np.array(cell.confusion)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, f"{count:,}", ha="center", va="center", color="w" if shares[row, column] > 0.6 else "k")
    axes.set_xticks(range(len(counts)), cell.classes, rotation=30, ha="right")
    axes.set_yticks(range(len(counts)), cell.classes)
    axes.set(title="Test windows, shaded by their share of the row", xlabel="Predicted", ylabel="True")


def _roc(axes: Axes, cell: Cell, predictions: Sequence[bytes]) -> None:
    stored = [safetensors.numpy.load(data) for data in predictions]
    truth, probabilities = (np.concatenate([one[name] for one in stored]) for name in ("label", "probabilities"))
    for number in np.unique(truth):
        false, true, _ = roc_curve(truth == number, probabilities[:, number])
        label = f"{cell.classes[number]}, AUC {auc(false, true):.3f}"
        axes.plot(false, true, color=COLOURS[number % len(COLOURS)], label=label)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.legend(loc="lower right")
    axes.set(title="ROC of each class, jobs pooled", xlabel="False positive rate", ylabel="True positive rate")


def _learning(axes: Axes, study: Database, jobs: Sequence[int]) -> None:
    curves = [epochs for job in jobs if (epochs := curve(study, job))]
    if not curves:
        _blank(axes, "No learning curves: it is fitted in one go")
        return
    for side, colour in (("train", COLOURS[0]), ("validation", COLOURS[3])):
        for epochs in curves:
            losses = [getattr(epoch, f"{side}_loss") for epoch in epochs]
            label = side if epochs is curves[0] else None
            axes.plot([epoch.number for epoch in epochs], losses, ".-", color=colour, alpha=0.7, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    axes.set(title="Learning curves, a line per job", xlabel="Epoch", ylabel="Loss")


def _embedding(axes: Axes, cell: Cell, data: bytes | None) -> None:
    stored = safetensors.numpy.load(data) if data else None
    if not stored or len(stored["label"]) < 5 or not np.ptp(stored["values"], axis=0).any():
        _blank(axes, "No t-SNE: there is no hidden layer to show")
        return
    values, labels = stored["values"], stored["label"]
    points = TSNE(perplexity=min(30, (len(labels) - 1) / 3), init="random", random_state=0).fit_transform(values)
    for number in np.unique(labels):
        axes.scatter(
            *points[labels == number].T, s=12, color=COLOURS[number % len(COLOURS)], label=cell.classes[number]
        )
    axes.legend()
    axes.set(title="t-SNE of the last hidden layer, first fold's test side", xticks=[], yticks=[])


def _blank(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", color="grey")
    axes.set_axis_off()
