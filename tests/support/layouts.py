"""Files made to the publishers' documented layouts, holding simulated signals."""

import io
import struct
import zipfile
import zlib

import numpy as np
from scipy.io import savemat

from bdx.core.simulator import Bearing, simulate


def signal(name, faults, rate, samples, take=0):
    bearing = Bearing(name=name, faults=faults, orders=(4.9, 3.1, 2.0, 0.38))
    return simulate(bearing, rpm=1500, rate=rate, seconds=samples / rate, take=take)


def mat(**variables):
    buffer = io.BytesIO()
    savemat(buffer, variables)
    return buffer.getvalue()


def paderborn_file(name, samples=2000):
    """One struct, whose `Y` has seven named channels and whose `X` is time."""
    code = name.split("_")[3]
    vibration = signal(
        code, {"0": (), "A": ("outer",), "I": ("inner",), "B": ("inner", "outer")}[code[1]], 64_000, samples, name
    )
    names = ["force", "phase_current_1", "phase_current_2", "speed", "temp_2_bearing_module", "torque", "vibration_1"]
    channels = np.array(
        [[(one, vibration[None] if one == "vibration_1" else np.ones((1, 9))) for one in names]],
        dtype=[("Name", object), ("Data", object)],
    )
    time = np.array([[("", np.arange(samples)[None] / 64_000)]], dtype=channels.dtype)
    return mat(**{name: {"Info": {"Revision": 1}, "X": time, "Y": channels, "Description": {"General": "rig"}}})


def hust_file(name, samples=4000):
    faults = tuple({"I": "inner", "O": "outer", "B": "ball"}[letter] for letter in name[:-3].strip("N"))
    return mat(data=signal(name[:-2], faults, 51_200, samples, name)[:, None], fs=24.9)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def rar(files):
    """A RAR 4 archive with nothing compressed."""

    def block(kind, flags, body):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    blocks = [b"Rar!\x1a\x07\x00", block(0x73, 0, bytes(6))]
    for name, data in files.items():
        fields = struct.pack("<IIBIIBBHI", len(data), len(data), 3, zlib.crc32(data), 0, 20, 0x30, len(name), 0o100644)
        blocks += [block(0x74, 0x8000, fields + name.encode()), data]
    return b"".join([*blocks, block(0x7B, 0x4000, b"")])
