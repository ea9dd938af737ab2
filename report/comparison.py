"""The comparison as terminal tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.console import RenderableType

from ..core.datasets.simulated import NAME as SIMULATED
from ..core.protocols import FULL, PROTOCOLS
from . import details
from .against import difference
from .cells import METRICS, Cell
from .text import percent, plain, table


@dataclass(frozen=True, kw_only=True)
class Extras:
    confusion: bool = False
    details: bool = False
    baselines: Sequence[Cell] = ()


def comparison(cells: Sequence[Cell], extras: Extras) -> Iterator[RenderableType]:
    for dataset, members in groupby(cells, lambda cell: cell.dataset):
        own = list(members)
        simulated = " (simulated bearings, not real machines)" * (dataset == SIMULATED)
        yield plain(f"{dataset}: {', '.join(own[0].classes)}{simulated}", "bold")
        for _, group in groupby(own, lambda cell: cell.table):
            yield from _section(list(group), extras)
        yield plain("")
    if extras.details:
        yield from details.over_subsets(cells)
    yield from (plain(note, "dim") for note in _notes(cells, extras))


def _section(cells: Sequence[Cell], extras: Extras) -> Iterator[RenderableType]:
    first = cells[0]
    tested = f", {first.test_on}" if first.test_on else ""
    yield plain(f"\nProtocol {first.protocol}: {PROTOCOLS[first.protocol].shares}{tested}")
    for present, expected in {(c.recordings, c.recordings_expected) for c in cells}:
        if present < expected:
            yield plain(f"The data is partial: {present:,} of {expected:,} recordings.", "yellow")
    if first.protocol == FULL:
        rows = ([details.title(c), _jobs(c), ", ".join(str(job.id) for job in c.scored) or "-"] for c in cells)
        yield table(["Model", "Jobs", "Weights in job"], rows, left=1)
    else:
        papers = any(cell.published for cell in cells)
        headers = ["Model", "Jobs", *["Paper"] * papers, *METRICS.values()]
        yield table(headers, (_row(cell, papers) for cell in cells), left=1)
    for cell in cells:
        if cell.chosen:
            wins = "; ".join(f"{settings} in {count}" for settings, count in cell.chosen.items())
            yield plain(f"{cell.model} tried {cell.tried} settings a fold. Validation chose {wins}.")
    yield from _differences(cells, extras.baselines)
    if extras.details:
        yield from details.tables(cells)
    if extras.confusion or extras.details:
        yield from details.confusions(cells)


def _jobs(cell: Cell) -> str:
    return f"{'' if cell.is_complete else '*'}{cell.jobs_done}/{cell.jobs_planned}"


def _row(cell: Cell, papers: bool) -> list[str]:
    accuracy, f1, auroc = (cell.scores[name] for name in METRICS)
    return [
        details.title(cell),
        _jobs(cell),
        *[percent(cell.published.get("accuracy"))] * papers,
        percent(accuracy.mean, accuracy.sd),
        percent(f1.mean),
        "-" if auroc.mean is None else f"{auroc.mean:.3f}" + ("" if auroc.sd is None else f" ±{auroc.sd:.3f}"),
    ]


def _differences(cells: Sequence[Cell], baselines: Sequence[Cell]) -> Iterator[RenderableType]:
    rows = []
    for cell in cells:
        if (gap := difference(cell, baselines)) and gap.scores["accuracy"].mean is not None:
            accuracy, f1, auroc = (gap.scores[name].mean for name in METRICS)
            figures = [f"{accuracy:+.1%}", f"{f1:+.1%}", "-" if auroc is None else f"{auroc:+.3f}"]
            rows.append([details.title(cell), f"{gap.wins} of {gap.pairs}", *figures])
    if rows:
        yield plain(f"\nLead over {baselines[0].model}, on the same folds:")
        yield table(["Model", "Ahead in", *METRICS.values()], rows, left=1)


def _notes(cells: Sequence[Cell], extras: Extras) -> Iterator[str]:
    if any(len(cell.scored) > 1 for cell in cells):
        yield "Scores are means over jobs, ± their standard deviation."
    if any(cell.published for cell in cells):
        yield "Paper is the published accuracy, from the paper's own splits and full recipe."
        if not extras.details:
            yield "`bdx report --details` has the papers' other tables."
    if not all(cell.is_complete for cell in cells):
        yield "* Not all of its jobs are done, so it is not ranked. `bdx status` says why."
