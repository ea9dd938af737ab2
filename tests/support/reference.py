from unittest import mock

import numpy as np
import pywt


def pywavelets_images(windows, settings, rate):
    """Scalograms the slow way. Below a precision of 24, PyWavelets' own rounding shows in the quiet rows."""
    frequencies = np.geomspace(settings.highest_share * rate, settings.lowest_hz, settings.scales)
    scales = pywt.frequency2scale(settings.wavelet, frequencies / rate)
    centred = windows - windows.mean(1, keepdims=True, dtype=np.float64)
    # The list of frequencies that `cwt` also returns is unused, and at this precision takes a gigabyte to find.
    with mock.patch("pywt._cwt.scale2frequency", return_value=1.0):
        power = np.abs(pywt.cwt(centred, scales, settings.wavelet, method="fft", precision=24)[0]) ** 2
    edges = np.linspace(0, windows.shape[1], settings.columns + 1)
    sample = np.arange(windows.shape[1])[:, None]
    overlap = (np.minimum(sample + 1, edges[1:]) - np.maximum(sample, edges[:-1])).clip(0)
    images = np.log(power @ overlap).transpose(1, 0, 2)
    images -= images.min((1, 2), keepdims=True)
    return images / images.max((1, 2), keepdims=True)
