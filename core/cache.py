"""A folder of things that can be fetched or computed again, with a cap on its size."""

import logging
import os
import uuid
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from .errors import BdxError

log = logging.getLogger(__name__)


class Cache:
    """Processes may share one. A lost, damaged or unwritable entry costs time, never a result."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder / "arrays"
        self.limit = limit
        self._written = limit  # since the last trim, so that the first write trims too
        self._warned = False

    def get(self, key: str, make: Callable[[], bytes]) -> bytes:
        path = self.folder / key
        with suppress(OSError), path.open("rb", buffering=0) as file:
            if file.read(4) == _checksum(data := file.read()) and data:
                with suppress(OSError):
                    os.utime(path)
                return data
        data = make()
        self._put(path, data)
        return data

    def mapped(self, key: str, parts: Iterable[bytes], waiting: Callable[[], None]) -> NDArray[np.uint8]:
        """An entry too large to hold, mapped from disk. One process writes it while the others call `waiting`."""
        path, partial = self.folder / key, self.folder / f"{uuid.uuid4().hex}.part"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with _locked(f"{path}.lock", waiting):
                with suppress(FileNotFoundError):
                    os.utime(path)
                    return np.memmap(path, mode="r")
                with partial.open("w+b") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())  # it has no checksum, so it must be whole before it has its name
                    array = np.memmap(file, mode="r")
                with suppress(OSError):
                    partial.replace(path)
                    self._trim()
                return array
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            advice = "Free some space, or set BDX_CACHE to a larger disk."
            raise BdxError(f"These inputs need room in {self.folder}: {error.strerror}. {advice}") from error

    def _put(self, path: Path, data: bytes) -> None:
        partial = path.with_name(f"{uuid.uuid4().hex}.part")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.writelines([_checksum(data), data])
            partial.replace(path)
            self._written += len(data)
            if self._written > self.limit // 10:
                self._trim()
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            if not self._warned:
                self._warned = True
                log.warning("Can't write to the cache in %s (%s). Going on without it.", self.folder, error.strerror)

    def _trim(self) -> None:
        """Drop what was used longest ago, leaving room for what may be written before the next trim."""
        self._written = 0
        entries = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self.limit * 0.9:
                path.unlink(missing_ok=True)


def _locked(path: str, waiting: Callable[[], None]) -> AbstractContextManager[object]:
    while True:
        with suppress(Timeout):
            return FileLock(path).acquire(timeout=0.5)
        waiting()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
