"""The classes that a model derives from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import torch
from torch import Tensor, nn

from .settings import InputKind, RawInput, Settings, Value
from .transforms.scalogram import Scalogram
from .transforms.standardise import Standardise

_scalogram: Callable[..., Scalogram] = lru_cache(maxsize=1)(Scalogram)  # its filters take a second to build


@dataclass(frozen=True, kw_only=True)
class Task:
    """All that a model may know before it is trained."""

    classes: int
    rate: float
    settings: Settings

    @property
    def window(self) -> int:
        """Samples in a window."""
        return self.settings.input.length(self.rate)


class Classifier(nn.Module):
    """Maps a batch of inputs to a logit per class.

    bdx reads the attributes below from the source, so each must be a literal.
    """

    name: ClassVar[str]
    """What `--model` calls it. A class without a name of its own is only a base for others."""
    origin: ClassVar[str]
    """Where it comes from, for `bdx models`."""
    protocol: ClassVar[str | None]
    """Its paper's protocol. A model with none runs under the protocols of the others in a grid."""
    input: ClassVar[InputKind]
    """`raw` gives [batch, 1, samples], and `scalogram` gives [batch, 1, scales, columns]."""
    shortest_window: ClassVar[int]
    defaults: ClassVar[Mapping[str, Value]]
    """Added to those of its bases. A name that is no input or recipe setting becomes an option."""

    def __init__(self, task: Task) -> None:
        super().__init__()

    @classmethod
    def transform(cls, task: Task) -> nn.Module | Sequence[nn.Module]:
        """From [batch, samples] to the input, or one module for each of several inputs.

        It runs once, before any split, so it must treat each window on its own and learn nothing.
        """
        settings = task.settings.input
        return Standardise() if isinstance(settings, RawInput) else deepcopy(_scalogram(settings, task.rate))


class Network(Classifier):
    """A model that the training loop trains, by its recipe."""

    def augment(self, *inputs: Tensor) -> Tensor | Sequence[Tensor]:
        """Vary a training batch."""
        return inputs

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels)


class Estimator(Classifier):
    """A model that is fitted in one go, and keeps what it learns in buffers."""

    def fit(self, batches: Iterator[Sequence[Tensor]], labels: Tensor) -> None:
        """Learn from the training side, whose inputs come in the order of its labels."""
        raise NotImplementedError


def transforms_of(model: type[Classifier], task: Task) -> list[nn.Module]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # one with random filters must be the same wherever it is built
        made = model.transform(task)
    return [transform.eval() for transform in ([made] if isinstance(made, nn.Module) else made)]


class Pipeline(nn.Module):
    """From windows of samples, [batch, samples], to class probabilities."""

    def __init__(self, model: Classifier, task: Task) -> None:
        super().__init__()
        self.transforms = nn.ModuleList(transforms_of(type(model), task))
        self.model = model
        self.eval()

    def inputs(self, windows: Tensor) -> list[Tensor]:
        return [transform(windows).float() for transform in self.transforms]

    def forward(self, windows: Tensor) -> Tensor:
        return self.model(*self.inputs(windows)).softmax(1)
