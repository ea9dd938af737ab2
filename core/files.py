"""Walks the files in folders and archives, nested or not, so that a reader needn't care how they came."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from .errors import BdxError

LARGEST_FILE = 2**28
"""Of those that a reader takes into memory. The publishers' largest is 18 MB."""
DEEPEST_ARCHIVE = 3

Blocks = Callable[[], Iterable[bytes]]


class _RarError(Exception):
    pass


_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, _RarError, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


@dataclass(frozen=True, kw_only=True)
class File:
    name: str
    """Without its folders."""
    place: str
    """Where the user can find it: its folders and archives, and its name."""
    size: int
    blocks: Blocks
    """Works only until the walk moves on to the next file."""

    def read(self) -> bytes:
        if self.size > LARGEST_FILE:
            raise BdxError(f"{self.place} has {self.size:,} bytes, far more than any of the publisher's files.")
        try:
            return b"".join(self.blocks())
        except _DAMAGE as error:
            raise _unreadable(self.place, error) from error

    @contextmanager
    def parsing(self, expected: str) -> Iterator[None]:
        """Blame the file for what goes wrong inside. Parsers of damaged input raise nearly any error."""
        try:
            yield
        except BdxError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:200]
            raise BdxError(f"{self.place} is cut short, damaged, or not {expected} ({cause}).") from error


def walk(path: Path) -> Iterator[File | BdxError]:
    """Every file at `path`, and in the archives there. What can't be read is yielded, and the walk goes on."""
    try:
        if path.is_dir():
            for child in sorted(path.iterdir()):
                loops = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
                if not (_is_litter(child.name) or loops):
                    yield from walk(child)
        elif _members_of(path.name):
            with path.open("rb") as archive:
                yield from _unpack(archive, str(path.absolute()), 1)
        else:
            blocks = partial(_blocks, partial(path.open, "rb"))
            yield File(name=path.name, place=str(path.absolute()), size=path.stat().st_size, blocks=blocks)
    except _DAMAGE as error:
        yield _unreadable(str(path.absolute()), error)


def _unpack(archive: IO[bytes], place: str, depth: int) -> Iterator[File | BdxError]:
    members = _members_of(place)
    assert members
    for path, size, blocks in members(archive):
        file = File(name=PurePosixPath(path.replace("\\", "/")).name, place=f"{place}:{path}", size=size, blocks=blocks)
        if _is_litter(file.name):
            continue
        if not _members_of(file.name) or depth == DEEPEST_ARCHIVE:
            yield file
            continue
        try:
            with tempfile.TemporaryFile() as inner:  # on disk, as it may not fit in memory
                inner.writelines(blocks())
                inner.seek(0)
                yield from _unpack(inner, file.place, depth + 1)
        except _DAMAGE as error:
            yield _unreadable(file.place, error)


Members = Iterator[tuple[str, int, Blocks]]


def _members_of(name: str) -> Callable[[IO[bytes]], Members] | None:
    kinds = {".zip": _zip, ".rar": _rar} | dict.fromkeys((".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2"), _tar)
    return next((members for ending, members in kinds.items() if name.lower().endswith(ending)), None)


def _zip(stream: IO[bytes]) -> Members:
    with zipfile.ZipFile(stream) as archive:
        for entry in archive.infolist():
            if not entry.is_dir():
                yield entry.filename, entry.file_size, partial(_blocks, partial(archive.open, entry))


def _tar(stream: IO[bytes]) -> Members:
    with tarfile.open(fileobj=stream) as archive:
        for entry in archive:
            if entry.isfile() and (member := archive.extractfile(entry)):
                yield entry.name, entry.size, partial(_blocks, lambda member=member: member)


def _rar(stream: IO[bytes]) -> Members:
    try:
        import libarchive
    except (OSError, AttributeError, TypeError) as error:  # its C library is missing
        raise OSError(0, "a .rar needs libarchive. Install that, or unpack the archive first") from error

    def blocks(entry: libarchive.ArchiveEntry) -> Iterator[bytes]:
        try:
            yield from entry.get_blocks(2**20)
        except libarchive.ArchiveError as error:
            raise _RarError(error.msg) from error

    try:
        with libarchive.stream_reader(stream) as archive:
            for entry in archive:
                if entry.isfile:
                    yield str(entry.pathname), entry.size or 0, partial(blocks, entry)
    except libarchive.ArchiveError as error:
        raise _RarError(error.msg) from error


def _blocks(opened: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    with opened() as stream:
        yield from iter(partial(stream.read, 2**20), b"")


def _is_litter(name: str) -> bool:
    """Such as `.git`, or the `._105.mat` that macOS leaves beside `105.mat`."""
    return name.startswith(".")


def _unreadable(place: str, error: BaseException) -> BdxError:
    if isinstance(error, OSError) and error.strerror:
        return BdxError(f"Can't read {place}: {error.strerror}.")
    cause = str(error).partition("\n")[0].rstrip(":.")
    return BdxError(f"{place} is cut short or damaged ({cause}). Get a new copy.")
