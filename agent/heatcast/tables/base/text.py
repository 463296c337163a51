"""Reads text files, and keeps users' text from being run as a spreadsheet's formula."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from heatcast.core.errors import InputFileError, reported_as

_STEP = 2**20  # bytes read at a time; also the longest line of a file that is read in chunks
# UTF-16 that is read as another encoding has a null by the end of its first line. A logger's power
# cut leaves nulls too, but further down and several in a row.
_NULL_IN_FIRST_LINE = re.compile(r"\n*+[^\n\0]*+(\0|\n\0[^\0])")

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
    with _reading(path):
        return content.decode(_codec(path, content, encoding, is_whole=True))


def text_chunks(path: Path, size: int, encoding: str = DEFAULT_ENCODING) -> Iterator[str]:
    """Yield a file of any length as whole lines, about `size` characters at a time."""
    yield from decoded_chunks(path, size, file_codec(path, encoding))


def file_codec(path: Path, encoding: str, max_bytes: int = sys.maxsize) -> str:
    """Return the codec that fits a file's start and its first bytes that are not ASCII.

    Raises InputFileError as soon as the unpacked content is over `max_bytes`.
    """
    with _reading(path), _open(path, "rb") as file:
        refuse_over(path, path.stat().st_size, max_bytes)
        sample = file.read(_STEP)
        while sample.isascii() and (step := file.read(_STEP)):
            refuse_over(path, file.tell(), max_bytes)
            sample = sample[:_STEP] + step
        sample += (after := file.read(_STEP))  # The first such letter may have been cut in two.
        while max_bytes < sys.maxsize and file.read(_STEP):
            refuse_over(path, file.tell(), max_bytes)
    return _codec(path, sample, encoding, is_whole=len(after) < _STEP)


def decoded_chunks(path: Path, size: int, codec: str) -> Iterator[str]:
    """Yield a file as whole lines, about `size` characters at a time."""
    with _reading(path), _open(path, "rt", encoding=codec) as text:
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


def _codec(path: Path, start: bytes, encoding: str, is_whole: bool) -> str:
    """Return the first codec that fits a file's `start`.

    Unicode is tried first, since one `--encoding` serves several files.
    """
    is_utf_16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for codec in ("utf-16" if is_utf_16 else "utf-8-sig", encoding):
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder(codec)().decode(start, is_whole)
            if not _NULL_IN_FIRST_LINE.match(text):
                return codec
    raise InputFileError(
        f"{path} is not text in UTF-8, marked UTF-16 or {encoding}. Unpack it if it is packed, or "
        "name its encoding with --encoding, such as utf-16-le or windows-1250"
    )
