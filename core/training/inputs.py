"""Puts all of a dataset's inputs on the device, and keeps them there for the next pack."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ..cache import Cache
from ..catalogue import REVISION
from ..identity import digest
from ..jobs import Setup
from ..recordings import SampleSource, decode, encode
from ..settings import Input, RawInput
from ..transforms.scalogram import Scalogram
from ..transforms.standardise import Standardise
from .devices import Device

KEPT_BYTES = 2**29
"""Inputs besides those in use stay on the device up to this size."""


def transform_for(settings: Input, rate: float) -> nn.Module:
    return Standardise() if isinstance(settings, RawInput) else Scalogram(settings, rate)


@dataclass(frozen=True)
class Inputs:
    """A row per window."""

    values: Tensor
    labels: Tensor


class InputStore:
    def __init__(self, device: Device, samples: SampleSource, cache: Cache | None = None) -> None:
        self.device, self.samples, self.cache = device, samples, cache
        self._kept: dict[tuple[str, Input], Inputs] = {}

    def get(self, setup: Setup, tick: Callable[[], None] = lambda: None) -> Inputs:
        """`tick` is called after each recording, as a sign of life."""
        key = (setup.dataset.digest, setup.settings.input)
        inputs = self._kept.pop(key, None)
        while sum(other.values.nbytes for other in self._kept.values()) > KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = inputs or self._build(setup, tick)
        return self._kept[key]

    @torch.no_grad()
    def _build(self, setup: Setup, tick: Callable[[], None]) -> Inputs:
        windows, settings, place = setup.windows, setup.settings.input, self.device.torch
        transform = transform_for(settings, setup.dataset.rate).to(place)
        shape = transform(torch.zeros(1, windows.length, device=place)).shape[1:]
        values = torch.empty(len(windows), *shape, device=place)

        def compute(position: int) -> Tensor:
            cut = windows.cut(position, self.samples(setup.dataset.recordings[position].digest))
            batch = max(self.device.transform_samples // windows.length, 1)
            return torch.cat([transform(part) for part in torch.tensor(cut, device=place).split(batch)])

        def encoded(position: int) -> bytes:
            return encode(compute(position).cpu().numpy())

        for position, rows in enumerate(values.split(windows.counts.tolist())):
            if not len(rows):
                continue
            if self.cache and not isinstance(settings, RawInput):  # standardising is quicker than reading
                recording = setup.dataset.recordings[position]
                # Devices round differently, and a result must not depend on who filled the cache.
                made_by = (REVISION, self.device.name, str(torch.__version__))
                key = digest(made_by, recording.digest, recording.rate, setup.dataset.rates, settings.model_dump())
                rows.copy_(torch.from_numpy(decode(self.cache.get(key, partial(encoded, position)))))
            else:
                rows.copy_(compute(position))
            tick()
        return Inputs(values, torch.tensor(windows.label, device=place))
