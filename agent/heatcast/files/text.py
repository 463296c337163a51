"""Text files, whatever their editor saved them as."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from heatcast.core.errors import InputFileError


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """The content, unpacked if the name ends in .gz. Raises InputFileError."""
    try:
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                content = packed.read(max_bytes + 1)
        else:
            with path.open("rb") as file:
                content = file.read(min(path.stat().st_size or max_bytes, max_bytes) + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputFileError(f"cannot read {path}: {cause}") from error
    if len(content) > max_bytes:
        raise InputFileError(f"{path} is over the limit of {max_bytes >> 20} MiB")
    return content


def read_text(path: Path, max_bytes: int) -> str:
    """A data file's text, in whichever of three encodings fits it best."""
    return str(_decoded(path, read_bytes(path, max_bytes)))


def text_blocks(path: Path, size: int) -> Iterator[str]:
    """A data file of any length, as whole lines of about `size` characters at a time."""
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opened(path, "rb") as file:
            start = file.read(size)
        if len(start) < size:
            yield str(_decoded(path, start))
            return
        whole_characters = start.rstrip(bytes(range(128, 256)))
        with opened(path, "rt", encoding=_decoded(path, whole_characters).encoding) as text:
            while block := text.read(size) + text.readline():
                yield block.removeprefix("\ufeff")
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputFileError(f"cannot read {path}: {cause}") from error


def _decoded(path: Path, content: bytes) -> charset_normalizer.CharsetMatch:
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise InputFileError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return text
