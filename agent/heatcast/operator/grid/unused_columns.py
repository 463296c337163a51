"""Finds load in the columns of the operator's tables that heatcast does not use."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from heatcast.core.feeder_names import feeder_key
from heatcast.core.units import NO_VALUE_WORDS, POWER
from heatcast.operator.views.feeder import Doubt
from heatcast.tables.base.names import column_key, stated_unit
from heatcast.tables.base.table import Table
from heatcast.tables.columns.numbers import parse_number

# These are how the names of columns of remarks begin.
_REMARKS = ("note", "remar", "comment", "descr", "bemerk", "anmerk", "kommentar", "notiz", "opmerk")
# A column with one of these words in its name holds numbers of another kind.
_NOT_LOAD = re.compile(
    r"\b(id|zip|post ?code|year|built|month|week|(week)?day|hour|time|voltage|length|temp\w*)\b"
)
_LOAD = re.compile(r"\b([km]?va|(base|other)?load$|demand$)\b")
_NUMBER = r"(?:\d+(?:[ ',.]\d{3}(?!\d))*(?:[.,]\d+)?|[.,]\d+)(?:e[-+]?\d\d?)?"
_UNIT = r"(?<![a-z])([km]?(?:w|va)|a|%)(?![a-z])"
_HEDGE = r"(?:ca?|circa|about|approx(?:imately)?|around|est|max|up to|etwa|rund|env)\.?"
_QUANTITY = re.compile(
    rf"(?:{_HEDGE}|[-+~≈<>=≤≥±\u2212 ])*(?:{_NUMBER})(?: ?(?:[-+/\u2013]|to) ?(?:{_NUMBER}))?"
    rf" ?(?:{_UNIT})? ?(?:[?*+]|\(.*\)|{_HEDGE})?|.*\d ?[km]w\b.*"
)
_YEAR = re.compile(r"(19|20)\d\d")
# An ampere on three phases at 400 V carries 0.7 kW.
_KW_PER_UNIT = {"w": 0.001, "va": 0.001, "mw": 1000, "mva": 1000, "a": 0.7}


def is_remarks(title: str) -> bool:
    """Return whether a column's name says that it holds nothing to be read."""
    return column_key(title).startswith(_REMARKS)


def doubts_about_unused(
    table: Table, used: Collection[int], capacities_kw: Mapping[str, float]
) -> Iterator[tuple[str, Doubt]]:
    """Yield a `feeder_key` and a doubt for each feeder and unused column that may hold its load."""
    feeder = table.index("feeder")
    for index, title in enumerate(table.header):
        words = " ".join(re.findall(r"[^\W_]+|%", title.casefold()))
        is_load = bool(stated_unit(title, POWER) or _LOAD.search(words))
        if index in used or is_remarks(title) or _numbers_the_rows(table.samples[index]):
            continue
        if not is_load and _NOT_LOAD.search(words):
            continue
        most_kw: dict[str, float] = {}
        for _, cells in table.chunks([feeder, index]):
            for name, text in zip(cells[feeder], cells[index], strict=True):
                key = feeder_key(name)
                capacity_kw = capacities_kw.get(key, math.inf)
                if kw := _kw_in(text, words, is_load, capacity_kw, table.separator == ";"):
                    most_kw[key] = max(kw, most_kw.get(key, 0))
        text = (
            f"The column {title or f'#{index + 1}'!r} of {table.path.name} is not used. If it is "
            f"other load, add it to the column other_load_kw. If not, name it 'note {title}'."
        )
        yield from ((key, Doubt(text, round(kw, 3))) for key, kw in most_kw.items())


def _numbers_the_rows(sample: list[str]) -> bool:
    return len(sample) > 1 and any(
        sample == [str(first + row) for row in range(len(sample))] for first in (0, 1)
    )


@lru_cache(maxsize=4096)
def _kw_in(text: str, title: str, is_load: bool, capacity_kw: float, comma_first: bool) -> float:
    """Return the most kW that a cell can mean, which is infinite for a load in words alone."""
    text = " ".join(text.casefold().split())
    if text in NO_VALUE_WORDS:
        return 0
    if not is_load and (_YEAR.fullmatch(text) or not _QUANTITY.fullmatch(text)):
        return 0
    values = []
    for number in re.findall(_NUMBER, text):
        for mark in ("comma", "point") if comma_first else ("point", "comma"):
            with suppress(ValueError):
                values.append(parse_number(number, mark))
                break
    if not (most := max(values, default=math.inf)):
        return 0
    stated = re.search(rf"\d ?{_UNIT}", text) or re.search(rf"{_UNIT}$", title)
    unit = stated[1] if stated else "kw"
    return most * (capacity_kw / 100 if unit == "%" else _KW_PER_UNIT.get(unit, 1))
