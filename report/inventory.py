"""What a study's datasets hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from rich.console import RenderableType

from ..core.planning import fitting_protocols
from ..core.recordings import Dataset
from ..core.settings import RawInput
from ..core.windows import Windows
from .text import plain, table


def listing(datasets: Sequence[Dataset]) -> RenderableType:
    rows = (
        [d.name, ", ".join(d.classes), _extent(d), len({r.bearing for r in d.recordings}), _rates(d)] for d in datasets
    )
    return table(["Dataset", "Classes", "Recordings", "Bearings", "kHz"], rows, left=2)


def details(dataset: Dataset) -> Iterator[RenderableType]:
    windows = Windows(dataset, RawInput().window)
    yield plain(f"{dataset.name}: {_extent(dataset)} recordings at {_rates(dataset)} kHz", "bold")
    rows = []
    for number, label in enumerate(dataset.classes):
        members = [recording for recording in dataset.recordings if recording.label == label]
        groups = [len({getattr(r, field) for r in members} - {None}) for field in ("name", "bearing", "condition")]
        seconds = sum(recording.length / recording.rate for recording in members)
        rows.append([label, *groups, f"{seconds:,.0f}", f"{(windows.label == number).sum():,}"])
    yield table(
        ["Class", "Recordings", "Bearings", "Conditions", "Seconds", f"Windows of {windows.length}"], rows, left=1
    )
    if rows := list(_fault_frequencies(dataset)):
        yield plain("\nFault frequencies in Hz, at the median speed. A ball strikes at 2 × BSF.")
        yield table(["Condition", "Channel", "rpm", "BPFI", "BPFO", "BSF", "FTF"], rows, left=2)
    yield plain(f"\nProtocols that fit: {', '.join(fitting_protocols(windows)) or 'none'}.")
    if len(dataset.rates) > 1:
        yield plain(f"Models see it at {dataset.rate / 1000:g} kHz, every recording through the same low-pass filter.")


def _fault_frequencies(dataset: Dataset) -> Iterator[list[str]]:
    speeds = defaultdict(list)
    for recording in dataset.recordings:
        if recording.rpm and recording.orders:
            speeds[recording.condition or "", recording.channel, recording.orders].append(recording.rpm)
    for (condition, channel, orders), rpms in sorted(speeds.items()):
        rpm = median(rpms)
        yield [condition, channel, f"{rpm:.0f}", *(f"{order * rpm / 60:.1f}" for order in orders)]


def entropies(by_class: Mapping[str, Sequence[float]]) -> Iterator[RenderableType]:
    yield plain("\nWavelet energy entropy in nats, over 128 scales, of each recording's first second.")
    rows = ([label, len(own), *(f"{f(own):.2f}" for f in (min, median, max))] for label, own in by_class.items() if own)
    yield table(["Class", "Recordings", "Least", "Median", "Most"], rows, left=1)


def _extent(dataset: Dataset) -> str:
    present = len(dataset.recordings)
    return f"{present:,}" if present >= dataset.expected else f"{present:,} of {dataset.expected:,}"


def _rates(dataset: Dataset) -> str:
    return ", ".join(f"{rate / 1000:g}" for rate in dataset.rates)
