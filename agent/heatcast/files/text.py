"""Text files, whatever their editor saved them as."""

from pathlib import Path

import charset_normalizer

from heatcast.errors import InputFileError


def read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size or max_bytes, max_bytes) + 1)
    except OSError as error:
        raise InputFileError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > max_bytes:
        raise InputFileError(f"{path} is over the limit of {max_bytes >> 20} MiB")
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise InputFileError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(text)
