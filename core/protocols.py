"""Protocols: what training and test may not share. They see metadata, never samples."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from numpy.random import RandomState

from .errors import UnsupportedError, unknown
from .identity import random_from
from .recordings import HEALTHY, Dataset, Recording

Item = TypeVar("Item")
Group = Literal["bearing", "condition", "measurement", "digest"]
Sides = tuple[list[Recording], list[Recording]]
"""The recordings kept, and those held out. A recording may be on neither side."""
Draw = Callable[[Sequence[Recording], RandomState, int], Sides]

TRANSFER = "transfer"
FULL = "full"
PARTS = 5
"""`window` and `time` cut the windows into this many parts, and test on one."""
VALIDATION_SHARE = 15 / 85
"""Of the training side, which makes 70/15/15 under `recording`."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    name: str
    shares: str
    """What the test side shares with training, in words."""
    apart: tuple[Group, ...] = ()
    """The fields of a recording in which no value may be on both sides."""
    folds: int = 5
    test: Draw | None = None
    """Draws the test side from one dataset's whole recordings."""
    validation: tuple[Draw, ...] = ()
    """Ways to hold out whole recordings for validation, the strictest first."""

    @property
    def group(self) -> Group:
        """What it holds out."""
        return self.apart[0]

    def distinct_folds(self, dataset: Dataset) -> int | None:
        """How many folds exist, or None if there is always another."""
        if self.name == "condition":
            return len(_testable_conditions(dataset.recordings))
        return {"time": PARTS, FULL: 1}.get(self.name)

    def require(self, dataset: Dataset) -> None:
        """Refuse a dataset that has too few groups to put one of every class on each side."""
        if len(dataset.classes) < 2:
            raise UnsupportedError(f"it has only one class ({''.join(dataset.classes)})")
        if not self.test:
            return
        for label, members in _grouped(dataset.recordings, lambda r: r.label).items():
            values = {getattr(recording, self.group) for recording in members}
            if None in values:
                raise UnsupportedError(f"some {label} recordings state no {self.group}")
            if len(values) < 2:
                raise UnsupportedError(f"class {label} has only one {self.group}")
        if self.distinct_folds(dataset) == 0:
            raise UnsupportedError("no condition has every class")


def _grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def _pick(groups: set[str], share: float, random: RandomState) -> list[str]:
    """About `share` of the groups: at least one, and never all."""
    count = min(max(round(share * len(groups)), 1), len(groups) - 1)
    ordered = sorted(groups)
    return [ordered[index] for index in random.permutation(len(ordered))[:count]]


def _divide(recordings: Sequence[Recording], held: Callable[[Recording], bool]) -> Sides:
    return [r for r in recordings if not held(r)], [r for r in recordings if held(r)]


def _by_measurement(share: float) -> Draw:
    def draw(recordings: Sequence[Recording], random: RandomState, _: int) -> Sides:
        measurements = _grouped(recordings, lambda r: r.measurement)
        strata = _grouped(measurements, lambda name: str(sorted({r.label for r in measurements[name]})))
        held = {name for names in strata.values() for name in _pick(set(names), share, random)}
        return _divide(recordings, lambda r: r.measurement in held)

    return draw


def _testable_conditions(recordings: Sequence[Recording]) -> list[str]:
    """The conditions that, held out, leave every class on both sides."""
    classes = [{r.condition for r in members} for members in _grouped(recordings, lambda r: r.label).values()]
    if any(len(conditions) < 2 for conditions in classes):
        return []
    return sorted(condition for condition in set.intersection(*classes) if condition is not None)


def _by_condition(recordings: Sequence[Recording], _: RandomState, fold: int) -> Sides:
    conditions = _testable_conditions(recordings)
    return _divide(recordings, lambda r: bool(conditions) and r.condition == conditions[fold % len(conditions)])


def _by_bearing(share: float) -> Draw:
    """Hold out bearings of each class. On `cwru/12k` this is the protocol of Vieira et al. (2026)."""

    def draw(recordings: Sequence[Recording], random: RandomState, fold: int) -> Sides:
        is_held: dict[str, bool] = {}
        for label, members in _grouped(recordings, lambda r: r.label).items():
            for bearings in _strata(members):
                if label == HEALTHY and len(bearings) == 2:
                    chosen = [sorted(bearings)[fold % 2]]
                else:
                    chosen = _pick(bearings, share, random)
                # A bearing recorded before and after its damage is in two classes, but on one side.
                is_held = {bearing: bearing in chosen for bearing in bearings} | is_held
        kept, held = [], []
        for channels in _grouped(recordings, lambda r: r.measurement).values():
            # A measurement goes where its damaged bearing does. Its other channels go with it,
            # unless their own bearing is on the other side: then they are left out.
            leading = [r for r in channels if r.faults] or channels
            side = any(is_held.get(r.bearing, False) for r in leading)
            (held if side else kept).extend(r for r in channels if is_held.get(r.bearing, side) == side)
        return kept, held

    return draw


def _strata(members: Sequence[Recording]) -> list[set[str]]:
    """One class's bearings, by sensor position if each position has three of its own."""
    bearings = {r.bearing for r in members}
    positions = [{r.bearing for r in group} for group in _grouped(members, lambda r: r.channel).values()]
    sizes = np.array([len(position) for position in positions])
    if sizes.min() >= 3 and sizes.sum() == len(bearings):
        return positions
    return [bearings] if len(bearings) > 1 else []


_MEASUREMENTS = _by_measurement(VALIDATION_SHARE)
_BEARINGS_FIRST = (_by_bearing(VALIDATION_SHARE), _MEASUREMENTS)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(name="window", shares="tested on other windows of the training recordings"),
        Protocol(name="time", shares="tested on other stretches of the training recordings"),
        Protocol(
            name="recording",
            shares="tested on other recordings of the training bearings",
            apart=("measurement", "digest"),
            test=_by_measurement(0.15),
            validation=(_MEASUREMENTS,),
        ),
        Protocol(
            name="condition",
            shares="tested on the training bearings at another load or speed",
            apart=("condition", "measurement", "digest"),
            test=_by_condition,
            validation=(_by_condition, _MEASUREMENTS),
        ),
        Protocol(
            name="bearing",
            shares="tested on bearings that the model has never seen",
            apart=("bearing", "measurement", "digest"),
            folds=20,
            test=_by_bearing(1 / 3),
            validation=_BEARINGS_FIRST,
        ),
        Protocol(
            name=TRANSFER,
            shares="tested on the unseen bearings of another dataset",
            apart=("bearing", "measurement", "digest"),
            validation=_BEARINGS_FIRST,
        ),
        Protocol(name=FULL, shares="trained on everything, so not tested", folds=1),
    )
}
DEFAULT = "bearing"


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def hold_out(draw: Draw, recordings: Sequence[Recording], fold: int, purpose: str) -> Sides | None:
    """The first draw that has every class on both sides, or None if there seems to be none."""
    classes = {recording.label for recording in recordings}
    random = random_from(purpose, fold)
    for _ in range(100):
        sides = draw(recordings, random, fold)
        if all({recording.label for recording in side} == classes for side in sides):
            return sides
    return None
