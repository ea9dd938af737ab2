"""What is run, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .catalogue import Model
from .identity import digest
from .metrics import Scores
from .protocols import Protocol
from .recordings import Dataset
from .settings import Settings
from .windows import Windows


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Dataset × model × protocol, with every setting resolved. Its jobs differ only in fold and seed."""

    dataset: Dataset
    model: Model
    protocol: Protocol
    settings: Settings

    @cached_property
    def digest(self) -> str:
        data, model = self.dataset, self.model
        return digest(data.name, data.digest, model.name, model.digest, self.protocol.name, self.settings.flat())

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.dataset, self.settings.input.length(self.dataset.rate))


@dataclass(frozen=True)
class Job:
    setup: Setup
    fold: int = 0
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """One point of a learning curve."""

    number: int
    train_loss: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True, kw_only=True)
class Result:
    test: Scores
    validation: Scores
    curve: list[Epoch]
    seconds: float
    provenance: Mapping[str, Any]
    """Versions, device, precision, and the size of each side of the split."""


Artifacts = Mapping[str, bytes]
"""A job's `weights` and `predictions`, each a safetensors file."""
