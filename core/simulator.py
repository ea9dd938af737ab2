"""Simulates the vibration of a rolling bearing, healthy or damaged."""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from .identity import random_from


@dataclass(frozen=True, kw_only=True)
class Bearing:
    """One specimen. Its name seeds how it rings, so no two sound quite alike."""

    name: str
    faults: tuple[str, ...]
    """Any of inner, outer and ball."""
    orders: tuple[float, float, float, float]
    """BPFI, BPFO, BSF and FTF."""


def simulate(bearing: Bearing, *, rpm: float, rate: float, seconds: float, take: object = 0) -> NDArray[np.float64]:
    """Acceleration: coloured noise, shaft harmonics, and for each fault a train of impacts that ring."""
    specimen, random = random_from("specimen", bearing.name), random_from("take", bearing.name, rpm, take)
    time = np.arange(round(rate * seconds)) / rate
    shaft = rpm / 60
    samples = _ring(random.standard_normal(len(time)), specimen, width=0.05)
    for harmonic in (1, 2, 3):
        samples += specimen.uniform(0.1, 0.5) * np.cos(2 * np.pi * (harmonic * shaft * time + random.rand()))
    inner, outer, spin, cage = bearing.orders
    # An inner fault passes through the load once a turn, and a ball once a turn of the cage.
    # An outer fault stays where it is. A ball strikes both rings, so twice a spin.
    patterns = {"inner": (inner, 1.0, 0.5), "outer": (outer, 0.0, 0.0), "ball": (2 * spin, cage, 0.3)}
    for fault in bearing.faults:
        order, load_order, depth = patterns[fault]
        period = 1 / (order * shaft * random.uniform(0.995, 1.005))
        count = int(seconds / period) + 2
        moments = period * (np.arange(count) - random.rand() + 0.01 * random.standard_normal(count))
        moments = moments[(moments >= 0) & (moments <= time[-1])]
        load = 1 - depth + depth * np.cos(2 * np.pi * (load_order * shaft * moments + random.rand()))
        impacts = np.zeros(len(time))
        impacts[np.round(moments * rate).astype(int)] = load * random.lognormal(0, 0.15, len(moments))
        samples += specimen.uniform(1.0, 2.0) * _ring(impacts, specimen, width=0.012)
    return samples


def _ring(excitation: NDArray[np.float64], specimen: RandomState, width: float) -> NDArray[np.float64]:
    """Pass through two resonances, `width` of the rate wide, and scale to a deviation of 1."""
    frequency = np.fft.rfftfreq(len(excitation))
    response = sum(1 / (1 + 1j * (frequency - centre) / width) for centre in specimen.uniform(0.1, 0.42, 2))
    rung = np.fft.irfft(np.fft.rfft(excitation) * response, len(excitation))
    return rung / (rung.std() or 1.0)
