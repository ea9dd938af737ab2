"""The comparison as terminal tables."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import RenderableType

from ..core.datasets.simulated import NAME as SIMULATED
from ..core.protocols import PROTOCOLS
from .cells import METRICS, Cell
from .text import plain, table


def comparison(cells: Sequence[Cell], *, confusion: bool = False) -> Iterator[RenderableType]:
    for dataset, members in groupby(cells, lambda cell: cell.dataset):
        own = list(members)
        yield plain(_heading(dataset, own[0]), "bold")
        protocols = {name: list(group) for name, group in groupby(own, lambda cell: cell.protocol)}
        names = max(len(cell.model) for cell in own)
        for name, group in protocols.items():
            yield plain(f"\nProtocol {name}: {PROTOCOLS[name].shares}")
            scores = table(["Model".ljust(names), "Jobs", *METRICS.values()], map(_row, group), left=1)
            for column in scores.columns[2:]:
                column.min_width = 13
            yield scores
            for cell in group if confusion else ():
                yield from _confusion(cell)
        yield plain("")
    notes = ["Scores are means over jobs, ± their standard deviation."] if any(c.jobs_done > 1 for c in cells) else []
    if not all(cell.is_complete for cell in cells):
        notes.append("* Not all of its jobs are done, so it is not ranked. `bdx status` says why.")
    yield from (plain(note, "dim") for note in notes)


def _heading(dataset: str, cell: Cell) -> str:
    heading = f"{dataset}: {', '.join(cell.classes)}"
    if dataset == SIMULATED:
        return f"{heading} (simulated bearings, not real machines)"
    if cell.recordings < cell.recordings_expected:
        return f"{heading} (partial: {cell.recordings} of {cell.recordings_expected} recordings)"
    return heading


def _row(cell: Cell) -> list[str]:
    def percent(mean: float | None, spread: float | None) -> str:
        return "-" if mean is None else f"{mean:.1%}" + ("" if spread is None else f" ± {100 * spread:4.1f}")

    auroc = "-" if cell.fault_auroc is None else f"{cell.fault_auroc:.3f}"
    return [
        f"{cell.model}\n  {cell.variant}" if cell.variant else cell.model,
        f"{'' if cell.is_complete else '*'}{cell.jobs_done}/{cell.jobs_planned}",
        percent(cell.accuracy, cell.accuracy_sd),
        percent(cell.macro_f1, cell.macro_f1_sd),
        auroc if cell.fault_auroc_sd is None else f"{auroc} ± {cell.fault_auroc_sd:.3f}",
    ]


def _confusion(cell: Cell) -> Iterator[RenderableType]:
    if cell.confusion:
        yield plain(f"\n{cell.model} {cell.variant}".rstrip() + ": test windows, summed over jobs")
        rows = (
            [label, *(f"{count:,}" for count in row)] for label, row in zip(cell.classes, cell.confusion, strict=True)
        )
        yield table(["True \\ predicted", *cell.classes], rows, left=1)
