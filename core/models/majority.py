import torch
from torch import Tensor

from ..network import Estimator, Task


class Majority(Estimator):
    """Always answers with the commonest training class: the chance row of a table."""

    name = "majority"
    origin = "chance"
    shares: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.register_buffer("shares", torch.full((task.classes,), 1 / task.classes))

    def fit(self, inputs: Tensor, labels: Tensor, rows: Tensor) -> None:
        self.shares.copy_(labels[rows].cpu().bincount(minlength=len(self.shares)) / len(rows))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.shares.log().expand(inputs.shape[0], -1)
