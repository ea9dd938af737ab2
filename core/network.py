"""The classes that a model derives from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from .settings import InputKind, Settings, Value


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

    Raw inputs are [batch, 1, samples]; scalograms are [batch, 1, scales, columns].
    bdx reads the attributes below from the source, so each must be a literal.
    """

    name: ClassVar[str]
    """What `--model` calls it. A class without a name of its own is only a base for others."""
    origin: ClassVar[str]
    """Where it comes from, for `bdx models`."""
    protocol: ClassVar[str | None]
    """Its paper's protocol. A model with none runs under the protocols of the others in a grid."""
    input: ClassVar[InputKind]
    shortest_window: ClassVar[int]
    defaults: ClassVar[Mapping[str, Value]]
    """Added to those of its bases. A name that is no input or recipe setting becomes an option."""

    def __init__(self, task: Task) -> None:
        super().__init__()


class Network(Classifier):
    """A model that the training loop trains, by its recipe."""

    def augment(self, inputs: Tensor) -> Tensor:
        """Vary a training batch. On a GPU this is captured in a graph, so it must not read values on the host."""
        return inputs


class Estimator(Classifier):
    """A model that is fitted in one go, and keeps what it learns in buffers."""

    def fit(self, inputs: Tensor, labels: Tensor, rows: Tensor) -> None:
        """Learn from `inputs[rows]` and `labels[rows]`, and from no other row."""
        raise NotImplementedError
