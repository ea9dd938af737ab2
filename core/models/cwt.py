"""The model of "A Hybrid Deep Learning Approach for Bearing Fault Diagnosis Using Continuous Wavelet
Transform and Attention-Enhanced Spatiotemporal Feature Extraction".

The paper has no public code. Where it is silent or at odds with itself, these are our readings:

- Its Table 1 omits the 1D residual block that its text describes. The block is here, with kernels of 3.
- Batch normalisation comes before each ReLU.
- The BiLSTM's outputs become a vector by their mean over the tokens.
- It names its augmentations but not their strengths: see `bdx.core.transforms.augmentation`.
"""

import torch
from torch import Tensor, nn

from ..network import Network, Task
from ..settings import ScalogramInput
from ..transforms.augmentation import augment_images
from .layers import Recurrent, SelfAttention

GRID = 16
"""The feature map is pooled to GRID × GRID tokens."""


class ResidualBlock(nn.Module):
    """Three convolutions along a sequence of [batch, time, width], and a skip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(3):
            self.layers.extend([nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width), nn.ReLU()])

    def forward(self, sequence: Tensor) -> Tensor:
        return sequence + self.layers(sequence.transpose(1, 2)).transpose(1, 2)


class CwtHybrid(Network):
    name = "cwt-hybrid"
    origin = "CWT paper"
    protocol = "window"
    input = "scalogram"
    defaults = {"epochs": 40, "learning_rate": 5e-4, "halve_every": 10, "augment": True}

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        image = task.settings.input
        assert isinstance(image, ScalogramInput)
        self.augments = bool(task.settings.options["augment"])
        self.stem = nn.Sequential()
        for before, after in ((1, 32), (32, 64)):
            self.stem.extend([nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        self.stem.append(nn.AvgPool2d((image.scales // GRID, image.columns // GRID)))
        self.stem.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        self.sequence = nn.Sequential(
            ResidualBlock(64), SelfAttention(64, heads=4), Recurrent(64, bidirectional=True, layers=2)
        )
        self.hidden = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU())
        self.output = nn.Linear(512, task.classes)

    def augment(self, inputs: Tensor) -> Tensor:
        return augment_images(inputs) if self.augments else inputs

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = self.stem(inputs).flatten(2).transpose(1, 2)
        return self.output(self.hidden(self.sequence(tokens).mean(1)))
