"""Turns a protocol's fold into rows of windows, and checks them for leaks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from .errors import BdxError, UnsupportedError
from .identity import random_from
from .protocols import FULL, PARTS, VALIDATION_SHARE, Protocol, hold_out
from .recordings import Dataset, Recording
from .transfer import Transfer
from .windows import Rows, Windows


@dataclass(frozen=True, kw_only=True)
class Split:
    train: Rows
    validation: Rows
    test: Rows


def split(windows: Windows, protocol: Protocol, fold: int) -> Split:
    """One fold. It depends on the dataset, the protocol and its number, never on a model or a seed."""
    protocol.require(windows.dataset)
    choices: list[tuple[Rows, Rows]] = []  # of training and validation rows, the strictest first
    if sides := _whole_recordings(windows.dataset, protocol, fold):
        training, test = (_rows_of(windows, side) for side in sides)
        tested = {recording.label for recording in sides[1]}
        for draw in protocol.validation:
            if inner := hold_out(draw, sides[0], fold, "validation"):
                choices.append((_rows_of(windows, inner[0]), _rows_of(windows, inner[1])))
                if not any(_missing_class(windows, rows) for rows in choices[-1]):
                    break
    else:
        part = _stretches(windows) if protocol.name == "time" else _shuffled_parts(windows, fold // PARTS)
        training, test = np.flatnonzero(part != fold % PARTS), np.flatnonzero(part == fold % PARTS)
        tested = None
    for side, label in (
        ("test", _missing_class(windows, test, tested)),
        ("training", _missing_class(windows, training)),
    ):
        if label:
            raise UnsupportedError(
                f"class {label} has too few windows of {windows.length} samples to put one on the {side} side"
            )
    if protocol.name != "window":
        choices.append(_last_of_each(training, windows.recording))
    choices.append(_last_of_each(random_from("validation", fold).permutation(training), windows.label))
    for train, validation in choices:
        if not (_missing_class(windows, train) or _missing_class(windows, validation)):
            return Split(train=np.sort(train), validation=np.sort(validation), test=test)
    raise UnsupportedError(f"a class has too few windows of {windows.length} samples to spare one for validation")


def _whole_recordings(
    dataset: Dataset, protocol: Protocol, fold: int
) -> tuple[Sequence[Recording], Sequence[Recording]] | None:
    """Training and test, unless the protocol divides each recording between them."""
    if protocol.name == FULL:
        return dataset.recordings, ()
    if isinstance(dataset, Transfer):
        training, test = dataset.sides(fold)
        if len({r.label for r in test}) < 2 or len({r.label for r in training}) < len(dataset.classes):
            raise UnsupportedError("the two datasets have too many bearings or measurements in common")
        return training, test
    if not protocol.test:
        return None
    if sides := hold_out(protocol.test, dataset.recordings, fold, "test"):
        return sides
    raise UnsupportedError(f"no choice of {protocol.group}s puts every class on both sides")


def check(windows: Windows, protocol: Protocol, fold: Split) -> None:
    """Raise if the sides share anything that the protocol keeps apart, or any window."""
    recordings = windows.dataset.recordings
    training = np.concatenate([fold.train, fold.validation])
    for field in protocol.apart:
        seen, tested = (
            {getattr(recordings[position], field) for position in np.unique(windows.recording[rows])}
            for rows in (training, fold.test)
        )
        for value in sorted(seen & tested):
            names = ", ".join([r.name for r in recordings if getattr(r, field) == value][:4])
            shared = "the same samples are" if field == "digest" else f"{field} {value} is"
            raise BdxError(f"The split leaks: {shared} in both training and test ({names}).")
    # Copies of a recording have the same digest, so their windows count as the same windows.
    content = np.unique([recording.digest for recording in recordings], return_inverse=True)[1]
    identity = content[windows.recording] * (windows.counts.max() + 1) + windows.place
    for first, second, sides in (
        (training, fold.test, "training and test"),
        (fold.train, fold.validation, "training and validation"),
    ):
        for row in second[np.isin(identity[second], identity[first])]:
            name = recordings[windows.recording[row]].name
            raise BdxError(f"The split leaks: a window of {name}, or of a copy of it, is in both {sides}.")


def _rows_of(windows: Windows, recordings: Sequence[Recording]) -> Rows:
    names = {recording.name for recording in recordings}
    wanted = np.array([recording.name in names for recording in windows.dataset.recordings])
    return np.flatnonzero(wanted[windows.recording])


def _missing_class(windows: Windows, rows: Rows, among: Collection[str] | None = None) -> str | None:
    counts = np.bincount(windows.label[rows], minlength=len(windows.dataset.classes))
    missing = (label for label, count in zip(windows.dataset.classes, counts, strict=True) if not count)
    return next((label for label in missing if among is None or label in among), None)


def _stretches(windows: Windows) -> Rows:
    """The part of its recording in which each window's middle lies."""
    return (2 * windows.place + 1) * PARTS // (2 * windows.counts[windows.recording])


def _shuffled_parts(windows: Windows, repeat: int) -> Rows:
    """Deal each class's windows, shuffled, to the parts in turn."""
    shuffled = random_from("test", repeat).permutation(len(windows))
    part = np.empty(len(windows), dtype=np.int64)
    part[shuffled[np.argsort(windows.label[shuffled], kind="stable")]] = np.arange(len(windows)) % PARTS
    return part


def _last_of_each(rows: Rows, group: Rows) -> tuple[Rows, Rows]:
    """Divide `rows` into the first ones of each group, and the last ones, which validate."""
    rows = rows[np.argsort(group[rows], kind="stable")]
    sizes = np.bincount(group[rows])
    spared = np.minimum(np.maximum(np.round(sizes * VALIDATION_SHARE), 1), sizes - 1)
    validates = np.arange(len(rows)) >= (np.cumsum(sizes) - spared)[group[rows]]
    return rows[~validates], rows[validates]
