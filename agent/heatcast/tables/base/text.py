"""Reads text files, and keeps users' text from being run as a spreadsheet's formula."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from heatcast.core.errors import InputFileError, reported_as

_STEP = 2**20  # bytes read at a time; also the longest line of a file that is read in chunks

DEFAULT_ENCODING = "windows-1252"  # of a file that is not Unicode, as Excel saves it in the West


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return a file's content, unpacked if the name ends in .gz. Raises InputFileError."""
    content = bytearray()
    with _reading(path), _open(path, "rb") as file:
        while step := file.read(_STEP):
            content += step
            refuse_over(path, len(content), max_bytes)
    return bytes(content)


def read_text(path: Path, max_bytes: int, encoding: str = DEFAULT_ENCODING) -> str:
    """Return a file's text. `encoding` applies unless the file is UTF-8, or marked as UTF-16."""
    content = read_bytes(path, max_bytes)
    return content.decode(_codec(path, content, encoding))


def text_chunks(path: Path, size: int, encoding: str = DEFAULT_ENCODING) -> Iterator[str]:
    """Yield a file of any length as whole lines, about `size` characters at a time."""
    with _reading(path):
        # Latin-1 gives one character for each byte.
        with _open(path, "rt", encoding="latin-1", newline="") as raw:
            chunks = iter(partial(_whole_lines, path, raw, size), "")
            sample = next((each for each in chunks if not each.isascii()), "").encode("latin-1")
        # In UTF-16, the end of the line may have been cut in half.
        codec = _codec(path, sample + b"\0" * (len(sample) % 2), encoding)
        with _open(path, "rt", encoding=codec) as text:
            for chunk in iter(partial(_whole_lines, path, text, size), ""):
                yield chunk.removeprefix("\ufeff")


def refuse_over(path: Path, size: int, max_bytes: int) -> None:
    """Raise InputFileError if `size` is over the limit."""
    if size > max_bytes:
        raise InputFileError(f"{path} is over the limit of {max_bytes >> 20:,} MiB")


def _open(path: Path, mode: str, **options: str) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, **options)
    return file


def _reading(path: Path) -> AbstractContextManager[None]:
    faults = OSError, EOFError, zlib.error, UnicodeError
    return reported_as(InputFileError, f"cannot read {path}: ", *faults)


def _whole_lines(path: Path, file: IO[str], size: int) -> str:
    start, rest = file.read(size), file.readline(_STEP)
    if len(rest) == _STEP:
        raise InputFileError(f"{path} has a line of over {_STEP >> 20} MiB")
    return start + rest


_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _codec(path: Path, content: bytes, encoding: str) -> str:
    """Return the first codec that fits.

    Unicode is tried first, since one `--encoding` serves several files.
    """
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for codec in ["utf-16"] if is_utf_16 else ["utf-8-sig", encoding]:
        with suppress(UnicodeError):
            if not content.decode(codec).startswith("\0"):  # as UTF-32 would
                return codec
    raise InputFileError(
        f"{path} is not text in UTF-8, UTF-16 or {encoding}; --encoding names another"
    )
