"""Random changes to a batch of grey images, drawn per image and computed on their device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

LIGHT = 0.2
BLUR = 1.0
"""The most that brightness and contrast change, and the largest sigma of the blur in pixels."""


def augment_images(images: Tensor, distortion: float) -> Tensor:
    """Flip in time, rotate, shift and zoom; change brightness and contrast; blur. Pixels stay within 0 to 1.

    A `distortion` of 0.01 shifts by up to 1%, zooms by up to 2% and rotates by up to 2°. It must be small:
    a row is a frequency, so moving rows about hides where a bearing rings.
    """
    rotation, shift, stretch = math.radians(200 * distortion), distortion, 2 * distortion
    draws = torch.rand(8, images.shape[0], device=images.device) * 2 - 1
    flip, angle, across, down, zoom, brightness, contrast, blur = draws

    mirror = (flip >= 0) * 2.0 - 1
    cos, sin = ((1 + stretch * zoom) * part(rotation * angle) for part in (torch.cos, torch.sin))
    affine = torch.stack([mirror * cos, -sin, 2 * shift * across, mirror * sin, cos, 2 * shift * down], dim=1)
    grid = functional.affine_grid(affine.view(-1, 2, 3), list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

    images = images * (1 + LIGHT * brightness).view(-1, 1, 1, 1)
    mean = images.mean((2, 3), keepdim=True)
    images = (mean + (images - mean) * (1 + LIGHT * contrast).view(-1, 1, 1, 1)).clamp(0, 1)

    sigma = (BLUR * (blur + 1) / 2).clamp(min=0.1).view(-1, 1, 1, 1)
    side = torch.exp(-0.5 / sigma.square())  # of a Gaussian kernel of three taps, whose middle one is 1
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    images = padded[..., 1:-1] + side * (padded[..., :-2] + padded[..., 2:])
    images = images[..., 1:-1, :] + side * (images[..., :-2, :] + images[..., 2:, :])
    return images / (1 + 2 * side).square()
