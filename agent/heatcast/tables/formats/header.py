"""Finds a table's header among the titles, notes and legends at the top of a file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from heatcast.core.errors import InputFileError
from heatcast.tables.base.names import column_key
from heatcast.tables.base.table import column_number, columns_named
from heatcast.tables.columns.times import is_time, is_time_of_day

SEARCH_LINES = 100  # room for the titles and notes above a header
ALL_TIMES_OF_DAY = "*"  # stands for all columns that are named by a time of day

_NUMBER = re.compile(r"[-+\u2212]?[\d.,]*\d")
# A # starts a comment if a space and a word follow, or a date. "#12 Mill Rd" is a name.
_COMMENT = re.compile(r"#(#|\s+\D|\s*\d+[-./]\d+[-./]\d)")

Tops = Mapping[str | None, Sequence[list[str]]]  # the first rows, as each separator would cut them


class Header(NamedTuple):
    line: int  # 0 if the file has none, and its columns are known by their numbers
    separator: str | None
    titles: list[str]
    divisors: dict[int, float]


def find_header(path: Path, tops: Tops, choices: Sequence[Sequence[str]]) -> Header:
    """Return the header that has all names of one of `choices`, preferring earlier choices."""
    found = [
        (rank, header)
        for rank, names in enumerate(choices)
        for header in _headers_with(tops, names)
    ]
    if found:
        return max(found, key=lambda each: _likelihood(each[1], each[0]))[1]
    rows = [_titles(row) for top in tops.values() for row in top]
    if not any(rows):
        raise InputFileError(f"{path} is empty")
    if not (names := choices[0]):
        raise InputFileError(f"{path} has no header with rows of times under it")
    timed = max(_headers_with(tops, []), key=_likelihood, default=None)
    closest = max(
        [timed.titles] if timed else [row for row in rows if not is_filler(row)] or rows,
        key=lambda row: (sum(_has(row, name) for name in names), len(row)),
    )
    missing = [name for name in names if not _has(closest, name)]
    raise InputFileError(
        f"{path} has no column {', '.join(map(repr, missing or names))}; "
        f"its columns seem to be {', '.join(closest)[:500]}"
    )


def is_filler(row: list[str], titles: Sequence[str] = ()) -> bool:
    """Return whether a row is empty, a comment, or the header again, as in joined files."""
    filled = [cell for cell in row if cell.strip()]
    if not filled or (row[0].startswith("#") and (len(filled) == 1 or _COMMENT.match(row[0]))):
        return True
    return len(row) >= len(titles) > 0 and all(
        column_key(cell) == column_key(title) for cell, title in zip(row, titles, strict=False)
    )


def _headers_with(tops: Tops, names: Sequence[str]) -> Iterator[Header]:
    """Yield each row that could be a header with these names.

    Without any real name to go by, a header is a row of words above a row that has a time.
    """
    named = any(not column_number(name) and name != ALL_TIMES_OF_DAY for name in names)
    last_number = max((column_number(name) or 0 for name in names), default=0)
    for separator, top in tops.items():
        if max(map(len, top), default=0) < 2:
            continue
        rows = [(line, _titles(row)) for line, row in enumerate(top, 1) if any(map(str.strip, row))]
        for place, (line, titles) in enumerate(rows):
            row = titles
            # A last column without a heading is known by its number.
            if last_number > len(row) and _is_words(row):
                filled = max((len(each) for _, each in rows[place + 1 :]), default=0)
                row = row + [""] * (min(last_number, filled) - len(row))
            if len(row) < 2 or not all(_has(row, name) for name in names):
                continue
            if not named and not place and any(map(is_time, row)) and any(map(_is_number, row)):
                yield Header(0, separator, [f"#{i + 1}" for i in range(len(top[line - 1]))], {})
                break
            below = [cell for _, each in rows[place + 1 : place + 3] for cell in each]
            if named or (_may_be_titles(row) and any(map(is_time, below))):
                yield Header(line, separator, row, _divisors(top[: line - 1]))


def _likelihood(header: Header, choice: int = 0) -> tuple[int, ...]:
    """Return a key that ranks headers, since a title, comment or data row may hold a name too."""
    titles = header.titles
    named = len(_titles(titles))
    return _is_words(titles), -choice, not titles[0].startswith("#"), named, -header.line


def _has(row: list[str], name: str) -> bool:
    if name == ALL_TIMES_OF_DAY:
        return sum(map(is_time_of_day, row)) > 1
    return bool(columns_named(row, name))


def _titles(row: list[str]) -> list[str]:
    titles = [" ".join(cell.split()) for cell in row]
    while titles and not titles[-1]:
        titles.pop()
    return titles


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_words(row: list[str]) -> bool:
    return not any(_is_number(cell) or is_time(cell) for cell in row)


def _may_be_titles(row: list[str]) -> bool:
    """Return whether a row has only words, or a word and then also numbers, such as meters'."""
    return _is_words(row[:1]) and not any(not _is_number(cell) and is_time(cell) for cell in row)


def _divisors(above: Sequence[list[str]]) -> dict[int, float]:
    """Return each column's divisor, which logs of whole numbers, such as NIBE's, state above it."""
    row = next((row for row in above if row and column_key(row[0]) in ("divisor", "divisors")), [])
    return {i: float(cell) for i, cell in enumerate(row) if re.fullmatch(r" *[1-9]\d* *", cell)}
