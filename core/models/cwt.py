"""The model, and the ablations, of "A Hybrid Deep Learning Approach for Bearing Fault Diagnosis Using Continuous
Wavelet Transform and Attention-Enhanced Spatiotemporal Feature Extraction".

The paper has no public code. Where it is silent or at odds with itself, these are our readings:

- Its Table 1 omits the 1D residual block that its text describes. The block is here, with kernels of 3.
- Batch normalisation comes before each ReLU.
- The tokens become a vector by their mean. It has 256 values after the BiLSTM, and 64 without one.
- It names its augmentations but not their strengths: see `bdx.core.transforms.augmentation`.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from ..network import Network, Task
from ..settings import ScalogramInput
from ..transforms.augmentation import augment_images
from .layers import Recurrent, ResidualBlock, SelfAttention

GRID = 16
"""The feature map is pooled to GRID × GRID tokens."""


class CwtHybrid(Network):
    name = "cwt-hybrid"
    origin = "CWT paper"
    protocol = "window"
    input = "scalogram"
    defaults = {"epochs": 40, "learning_rate": 5e-4, "halve_every": 10, "augment": True, "distortion": 0.01}
    blocks: ClassVar[tuple[str, ...]] = ("conv1d", "attention", "bilstm")

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        image = task.settings.input
        assert isinstance(image, ScalogramInput)
        self.augments = bool(task.settings.options["augment"])
        self.distortion = float(task.settings.options["distortion"])
        self.stem = nn.Sequential()
        for before, after in ((1, 32), (32, 64)):
            self.stem.extend([nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        self.stem.append(nn.AvgPool2d((image.scales // GRID, image.columns // GRID)))
        self.stem.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        parts = {
            "conv1d": lambda: ResidualBlock(64),
            "attention": lambda: SelfAttention(64, heads=4),
            "bilstm": lambda: Recurrent(64, bidirectional=True, layers=2),
        }
        self.sequence = nn.Sequential(*(parts[kind]() for kind in self.blocks))
        width = 256 if "bilstm" in self.blocks else 64
        self.hidden = nn.Sequential(nn.Linear(width, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU())
        self.output = nn.Linear(512, task.classes)

    def augment(self, *inputs: Tensor) -> Tensor:
        return augment_images(inputs[0], self.distortion) if self.augments else inputs[0]

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = self.stem(inputs).flatten(2).transpose(1, 2)
        return self.output(self.hidden(self.sequence(tokens).mean(1)))


class CwtNoConv1d(CwtHybrid):
    """The paper's Table 1, as printed."""

    name = "cwt-no-conv1d"
    blocks = ("attention", "bilstm")


class CwtNoAttention(CwtHybrid):
    name = "cwt-no-attention"
    blocks = ("conv1d", "bilstm")


class CwtNoBilstm(CwtHybrid):
    name = "cwt-no-bilstm"
    blocks = ("conv1d", "attention")


class CwtConv1dOnly(CwtHybrid):
    name = "cwt-conv1d-only"
    blocks = ("conv1d",)
