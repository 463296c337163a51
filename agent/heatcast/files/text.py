"""Text files, whatever their editor saved them as."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from pathlib import Path

from heatcast.core.errors import InputFileError, reported_as

_ENCODINGS = ("utf-8", "windows-1252")  # tried in this order, after that of a byte-order mark

# It warns of undecodable bytes, which are refused here, and also of an empty file.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """The content, unpacked if the name ends in .gz. Raises InputFileError."""
    with reported_as(InputFileError, f"cannot read {path}: ", OSError, EOFError, zlib.error):
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                content = packed.read(max_bytes + 1)
        else:
            with path.open("rb") as file:
                content = file.read(min(path.stat().st_size or max_bytes, max_bytes) + 1)
    if len(content) > max_bytes:
        raise InputFileError(f"{path} is over the limit of {max_bytes >> 20} MiB")
    return content


def read_text(path: Path, max_bytes: int) -> str:
    """A data file's text: as its byte-order mark says, else as UTF-8, else as Windows-1252."""
    return _decoded(path, read_bytes(path, max_bytes))[0]


def text_blocks(path: Path, size: int) -> Iterator[str]:
    """A data file of any length, as whole lines of about `size` characters at a time."""
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    faults = OSError, EOFError, zlib.error, UnicodeError
    with reported_as(InputFileError, f"cannot read {path}: ", *faults):
        with opened(path, "rb") as file:
            start = file.read(size)
        if len(start) < size:
            yield _decoded(path, start)[0]
            return
        whole_characters = start.rstrip(bytes(range(128, 256)))
        with opened(path, "rt", encoding=_decoded(path, whole_characters)[1]) as text:
            while block := text.read(size) + text.readline():
                yield block.removeprefix("\ufeff")


def _decoded(path: Path, content: bytes) -> tuple[str, str | None]:
    """The text and its encoding."""
    from bs4.dammit import UnicodeDammit  # not at the top, since the daemon reads only bytes

    found = UnicodeDammit(content, user_encodings=_ENCODINGS)
    known = found.original_encoding in (*_ENCODINGS, "utf-16le", "utf-16be")
    if found.unicode_markup and (found.contains_replacement_characters or not known):
        raise InputFileError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return found.unicode_markup or "", found.original_encoding
