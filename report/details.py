"""The papers' other tables: intervals, validation, costs, rates by class, and means over subsets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from rich.console import RenderableType

from .cells import Cell
from .text import percent, plain, table

PAPER = "  paper"
INTERVALS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "macro_f1": "Macro F1"}
RATES = {"precision": "Precision", "recall": "Recall (TPR)", "fpr": "FPR", "fnr": "FNR", "fdr": "FDR"}


def title(cell: Cell) -> str:
    return "\n  ".join([cell.model, *cell.variant.split()])


def tables(cells: Sequence[Cell]) -> Iterator[RenderableType]:
    if tested := [cell for cell in cells if cell.confusion]:
        yield plain("\nWith 95% intervals over folds:")
        yield table(["Model", *INTERVALS.values()], (row for cell in tested for row in _intervals(cell)), left=1)
    if costed := [cell for cell in cells if cell.cost]:
        devices = ", ".join(sorted({str(cell.cost["device"]) for cell in costed if cell.cost}))
        yield plain(f"\nValidation and cost. Latency includes the transform, on {devices}:")
        headers = ["Model", "Validation", "Parameters", "MFLOPs", "ms, 1", "ms, 32"]
        yield table(headers, (row for cell in costed for row in _costs(cell)), left=1)
    for cell in tested:
        yield plain(f"\n{cell.model} {cell.variant}".rstrip() + ", by class:")
        yield table(["Class", *RATES.values()], _rates(cell), left=1)


def confusions(cells: Sequence[Cell]) -> Iterator[RenderableType]:
    for cell in cells:
        if cell.confusion:
            yield plain(f"\n{cell.model} {cell.variant}".rstrip() + ", test windows summed over jobs:")
            rows = ([label, *(f"{n:,}" for n in row)] for label, row in zip(cell.classes, cell.confusion, strict=True))
            yield table(["True \\ predicted", *cell.classes], rows, left=1)


def over_subsets(cells: Sequence[Cell]) -> Iterator[RenderableType]:
    """As the QuCNN paper's ablation table: a model's mean accuracy over the subsets of a dataset."""
    groups: dict[tuple[str, str, str], list[tuple[float, float]]] = defaultdict(list)
    for cell in cells:
        if cell.published and cell.is_complete and (accuracy := cell.scores["accuracy"].mean) is not None:
            groups[cell.dataset.partition("/")[0], cell.model, title(cell)].append(
                (cell.published["accuracy"], accuracy)
            )
    if rows := [
        [name, source, len(pairs), *(percent(fmean(side)) for side in zip(*pairs, strict=True))]
        for (source, _, name), pairs in sorted(groups.items())
        if len(pairs) > 1
    ]:
        yield plain("Mean accuracy over the subsets that were run", "bold")
        yield table(["Model", "Dataset", "Subsets", "Paper", "Accuracy"], rows, left=2)
        yield plain("")


def _intervals(cell: Cell) -> Iterator[list[str]]:
    yield [title(cell), *(percent(cell.scores[name].mean, cell.scores[name].margin) for name in INTERVALS)]
    if cell.published:
        yield [PAPER, *(percent(cell.published.get(name)) for name in INTERVALS)]


def _costs(cell: Cell) -> Iterator[list[str]]:
    def row(name: str, validation: float | None, cost: Mapping[str, float], *latencies: float | None) -> list[str]:
        flops = f"{cost['flops'] / 1e6:,.1f}" if "flops" in cost else "-"
        parameters = f"{cost['parameters']:,}" if "parameters" in cost else "-"
        return [
            name,
            percent(validation),
            parameters,
            flops,
            *("-" if ms is None else f"{ms:,.2f}" for ms in latencies),
        ]

    assert cell.cost
    yield row(title(cell), cell.scores["validation_accuracy"].mean, cell.cost, *cell.cost["latency_ms"].values())
    if paper := cell.published:
        yield row(PAPER, paper.get("validation_accuracy"), paper, paper.get("latency_ms"), None)


def _rates(cell: Cell) -> Iterator[list[str]]:
    for label, rates in cell.per_class.items():
        yield [label, *(percent(rates[name]) for name in RATES)]
        if f"{label}_recall" in cell.published:
            yield [PAPER, *(percent(cell.published.get(f"{label}_{name}")) for name in RATES)]
