from unittest import mock

import numpy as np
import pywt
from scipy import stats

from bdx.core.transforms.scalogram import FLOOR


def pywavelets_images(windows, settings, rate):
    """Scalograms the slow way. Below a precision of 24, PyWavelets' own rounding shows in the quiet rows."""
    scales = pywt.frequency2scale(settings.wavelet, _frequencies(settings, rate))
    centred = windows - windows.mean(1, keepdims=True, dtype=np.float64)
    # The list of frequencies that `cwt` also returns is unused, and at this precision takes a gigabyte to find.
    with mock.patch("pywt._cwt.scale2frequency", return_value=1.0):
        power = np.abs(pywt.cwt(centred, scales, settings.wavelet, method="fft", precision=24)[0]) ** 2
    return _images(power, settings.columns)


def morlet_images(windows, settings, rate):
    """From the wavelet's formula. As in PyWavelets, a sample holds its value, and all is half a sample late."""
    bandwidth, centre = settings.morlet
    size = 2**15
    spectrum = np.fft.fft(stats.zscore(windows.astype(np.float64), axis=1), size)
    rows = []
    for frequency in _frequencies(settings, rate):
        near = (np.arange(size) / size - frequency + 0.5) % 1 + frequency - 0.5
        gains = np.exp(-bandwidth * (np.pi * centre * (near / frequency - 1)) ** 2 - 1j * np.pi * near) * np.sinc(near)
        rows.append(np.abs(np.fft.ifft(spectrum * gains)[:, : windows.shape[1]]) ** 2 * centre / frequency)
    return _images(np.array(rows) + FLOOR, settings.columns)


def _frequencies(settings, rate):
    return np.geomspace(settings.highest_share, settings.lowest_hz / rate, settings.scales)


def _images(power, columns):
    edges = np.linspace(0, power.shape[2], columns + 1)
    sample = np.arange(power.shape[2])[:, None]
    overlap = (np.minimum(sample + 1, edges[1:]) - np.maximum(sample, edges[:-1])).clip(0)
    images = np.log(power @ overlap).transpose(1, 0, 2)
    images -= images.min((1, 2), keepdims=True)
    return images / images.max((1, 2), keepdims=True)
