"""Starts a trainer's process. It imports little, so that `submit` can start one before it has planned."""

import os
import subprocess
import sys
from collections.abc import Sequence

from ..store.passwords import SECRET_VARIABLES
from .processes import start_apart

Process = subprocess.Popen[bytes]

TRAINER = (sys.executable, "-P", "-m", f"{__package__}.trainer_main")
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",  # by default the streams of a pack would share 8 queues
    # Otherwise glibc maps each large activation afresh, which is 40% of a `cwt-hybrid` step on a CPU.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
}


def launch(command: Sequence[str] = TRAINER) -> Process:
    """One that is never given work ends with this process."""
    inherited = {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
    return start_apart(command, inherited | _ENVIRONMENT)
