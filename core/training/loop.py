"""The one training loop. It yields between steps, so that the jobs of a pack can take turns."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..errors import BdxError
from ..jobs import Epoch
from ..metrics import Scores, score
from ..network import Network
from ..settings import Recipe
from ..splits import Split
from ..windows import Rows, Windows
from .devices import Device, Lane
from .inputs import Inputs

Turn = float | Epoch | None
"""What a job says as it gives way: the share of its training that is done, an epoch's end, or that it waits."""

DIVERGED = 1e4
"""A mean cross-entropy that no network comes back from. Chance is about 1."""
SCORING_VALUES = 2**18
"""Input values in a batch that is scored. It is fixed, since results depend on it in their last bits."""


@dataclass(frozen=True, kw_only=True)
class Bench:
    """What one job works with."""

    device: Device
    lane: Lane
    windows: Windows
    inputs: Inputs
    split: Split
    seed: int

    def rows(self, rows: Rows) -> Tensor:
        return torch.tensor(rows, device=self.device.torch)

    def predict(self, model: nn.Module, rows: Rows, done: float) -> Generator[Turn, None, NDArray[np.float32]]:
        """Class probabilities for every one of `rows`."""
        model.eval()
        parts = []
        for batch in self.rows(rows).split(max(SCORING_VALUES // self.inputs.values[0].numel(), 1)):
            with torch.no_grad():
                parts.append(model(self.inputs.values[batch]).softmax(1))
            yield done
        yield from self.lane.settle()
        probabilities = torch.cat(parts).cpu().numpy()
        if not np.isfinite(probabilities).all():
            raise _diverged("the model's outputs are not finite")
        return probabilities

    def score(self, rows: Rows, probabilities: NDArray[np.float32]) -> Scores:
        return score(self.windows.label[rows], probabilities, self.windows.dataset.classes)


class Stepper:
    """A whole training step. A graph holds addresses, so all that changes is a tensor changed in place."""

    def __init__(self, network: Network, recipe: Recipe, bench: Bench) -> None:
        self.network, self.inputs, self.place = network, bench.inputs, bench.device.torch
        self.half = recipe.mixed_precision and bench.device.has_bfloat16
        size = min(recipe.batch_size, len(bench.split.train))
        self.batches = torch.zeros(len(bench.split.train) // size, size, dtype=torch.long, device=self.place)
        self.cursor = torch.zeros(1, dtype=torch.long, device=self.place)
        self.loss = torch.zeros((), device=self.place)
        self.rate = torch.tensor(recipe.learning_rate, device=self.place)
        self.optimiser = torch.optim.Adam(
            network.parameters(), self.rate, fused=True, capturable=self.place.type == "cuda"
        )

    def start_epoch(self, order: Rows, rate: float) -> None:
        """Windows that don't fill a last batch sit this epoch out."""
        self.network.train()
        self.batches.copy_(torch.from_numpy(order[: self.batches.numel()]).view_as(self.batches))
        self.cursor.zero_()
        self.loss.zero_()
        self.rate.fill_(rate)

    def __call__(self) -> None:
        rows = self.batches.index_select(0, self.cursor)[0]
        self.cursor.add_(1)
        self.optimiser.zero_grad()
        batch = self.network.augment(self.inputs.values.index_select(0, rows))
        with torch.autocast(self.place.type, torch.bfloat16, enabled=self.half, cache_enabled=False):
            loss = nn.functional.cross_entropy(self.network(batch), self.inputs.labels.index_select(0, rows))
        loss.backward()
        self.optimiser.step()
        self.loss.add_(loss.detach())


def fit(network: Network, recipe: Recipe, bench: Bench) -> Generator[Turn, None, list[Epoch]]:
    """Train by the recipe, and return the learning curve. The test side is never touched."""
    step = Stepper(network, recipe, bench)
    shuffler = np.random.RandomState(bench.seed)
    curve: list[Epoch] = []
    best_loss, best_epoch, best_weights = math.inf, 0, None
    for number in range(1, recipe.epochs + 1):
        halvings = (number - 1) // recipe.halve_every if recipe.halve_every else 0
        step.start_epoch(shuffler.permutation(bench.split.train), recipe.learning_rate * 0.5**halvings)
        for share in _steps(step, bench.lane):
            yield (number - 1 + share) / recipe.epochs
        probabilities = yield from bench.predict(network, bench.split.validation, number / recipe.epochs)
        loss = step.loss.item() / len(step.batches)
        if not loss < DIVERGED:
            raise _diverged(f"the loss was {loss:.3g} in epoch {number}")
        scores = bench.score(bench.split.validation, probabilities)
        curve.append(
            Epoch(number=number, train_loss=loss, validation_loss=scores.loss, validation_accuracy=scores.accuracy)
        )
        yield curve[-1]
        if not recipe.patience:
            continue
        if scores.loss < best_loss:
            best_loss, best_epoch = scores.loss, number
            best_weights = {name: value.clone() for name, value in network.state_dict().items()}
        elif number - best_epoch >= recipe.patience:
            break
    if best_weights:
        network.load_state_dict(best_weights)
    return curve


def _steps(step: Stepper, lane: Lane) -> Iterator[float]:
    count = len(step.batches)
    for done in range(1, count + 1):
        lane.run(step)
        if done % lane.burst == 0:
            yield done / count


def _diverged(sign: str) -> BdxError:
    return BdxError(f"Training diverged: {sign}. Submit it with a lower --set learning_rate.")
