"""Text files, whatever their editor saved them as."""

import gzip
import zlib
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
    content = read_bytes(path, max_bytes)
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise InputFileError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)
