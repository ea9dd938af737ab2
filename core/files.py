"""Walks the files in a folder or an archive, so that a reader needn't care which it was given."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from .errors import BdxError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2")


@dataclass(frozen=True, kw_only=True)
class File:
    name: str
    """Without its folders."""
    place: str
    """Where the user can find it."""
    size: int
    load: Callable[[], bytes]

    def read(self) -> bytes:
        """Works only until the walk moves on to the next file."""
        try:
            return self.load()
        except _DAMAGE as error:
            raise _unreadable(self.place, error) from error


def walk(path: Path) -> Iterator[File | BdxError]:
    """Every file at `path`, and in the archives there. What can't be read is yielded, and the walk goes on."""
    try:
        if path.is_dir():
            for child in sorted(path.iterdir()):
                loops = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
                if not (_is_litter(child.name) or loops):
                    yield from walk(child)
        else:
            yield from (file for file in _members(path) if not _is_litter(file.name))
    except _DAMAGE as error:
        yield _unreadable(str(path), error)


def _members(path: Path) -> Iterator[File]:
    def member(name: str, size: int, load: Callable[[], bytes]) -> File:
        return File(name=PurePosixPath(name).name, place=f"{path}:{name}", size=size, load=load)

    if path.name.lower().endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield member(entry.filename, entry.file_size, partial(archive.read, entry))
    elif path.name.lower().endswith(_TAR_ENDINGS):
        with tarfile.open(path) as archive:
            for entry in archive:
                if entry.isfile() and (stream := archive.extractfile(entry)):
                    yield member(entry.name, entry.size, stream.read)
    else:
        yield File(name=path.name, place=str(path), size=path.stat().st_size, load=path.read_bytes)


def _is_litter(name: str) -> bool:
    """Such as `.git`, or the `._105.mat` that macOS leaves beside `105.mat`."""
    return name.startswith(".")


def _unreadable(place: str, error: BaseException) -> BdxError:
    if isinstance(error, OSError) and error.strerror:
        return BdxError(f"Can't read {place}: {error.strerror}.")
    return BdxError(f"{place} is cut short or damaged ({str(error).splitlines()[0].rstrip(':')}). Get a new copy.")
