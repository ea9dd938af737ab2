"""Downloads a publisher's files, resuming where an earlier try stopped."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .errors import BdxError

TRIES = 3
"""In a row that bring no new byte."""
LARGEST = 2**34
"""For a file whose size the publisher doesn't state."""
_HEADERS = {"User-Agent": "bdx"}  # Mendeley Data refuses Python's own


class UnreachableError(BdxError):
    """Trying the next file would be no use."""


@dataclass(frozen=True, kw_only=True)
class Remote:
    name: str
    url: str
    size: int | None
    sha256: str


def download(remote: Remote, folder: Path, progress: Callable[[int], None] = lambda _: None) -> Path:
    """The checked file in `folder`. `progress` is told how many of its bytes are here."""
    whole, partial = folder / remote.name, folder / f"{remote.name}.part"
    if whole.exists() and _matches(whole, remote):
        progress(whole.stat().st_size)
        return whole
    folder.mkdir(parents=True, exist_ok=True)
    partial.touch()
    failures = 0
    while (start := partial.stat().st_size) < (remote.size or LARGEST):
        try:
            if _fetch(remote, partial, progress):
                break
            cause = "the connection closed early"
        except HTTPError as error:
            error.close()
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # all of it is here
                break
            raise BdxError(f"Can't download {remote.url}: the server answered {error.code} {error.reason}.") from error
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        failures = 0 if partial.stat().st_size > start else failures + 1
        if failures == TRIES:
            raise UnreachableError(f"Can't download {remote.url} to {folder}: {cause}.")
    if not _matches(partial, remote):
        partial.unlink()
        raise BdxError(f"{remote.url} is not the publisher's original: its checksum differs.")
    return partial.replace(whole)


def fetch_json(url: str) -> Any:
    try:
        with urlopen(Request(url, headers=_HEADERS), timeout=30) as response:
            return json.load(response)
    except (OSError, HTTPException, ValueError) as error:
        raise UnreachableError(f"Can't list the files at {url}: {getattr(error, 'reason', error)}.") from error


def _fetch(remote: Remote, partial: Path, progress: Callable[[int], None]) -> bool:
    """Append what is missing. True if the server sent all that it announced."""
    request = Request(remote.url, headers={"Range": f"bytes={partial.stat().st_size}-", **_HEADERS})
    with (
        urlopen(request, timeout=30) as response,
        partial.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as file,
    ):
        while file.tell() <= (remote.size or LARGEST) and (chunk := response.read1(2**20)):
            file.write(chunk)
            progress(file.tell())
        # A chunked answer that is cut short raises an error, so its end is the file's.
        return response.length == 0 or response.chunked


def _matches(path: Path, remote: Remote) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == remote.sha256
