"""What a model costs, counted from the built network."""

from dataclasses import dataclass

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ..catalogue import Model
from ..network import Task
from ..settings import RawInput


@dataclass(frozen=True, kw_only=True)
class Cost:
    parameters: int
    flops: int
    """Of the network's matrix products and convolutions for one window, at two per multiply-add."""


def cost_of(model: Model, task: Task) -> Cost:
    image = task.settings.input
    shape = (image.window,) if isinstance(image, RawInput) else (image.scales, image.columns)
    network = model.load()(task).eval()
    # Without their fused kernels an LSTM and attention fall apart into products, which the counter knows.
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)  # pyright: ignore[reportArgumentType]
    with unfused, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 1, *shape))
    return Cost(parameters=sum(part.numel() for part in network.parameters()), flops=counter.get_total_flops())
