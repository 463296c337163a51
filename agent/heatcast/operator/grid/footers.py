"""Recognises the totals and footnotes that people put under the operator's tables."""

import re
from collections.abc import Sequence, Set

from heatcast.core.feeder_names import feeder_key

_TOTAL = re.compile(
    r"\b(((grand|sub)[ -]?)?tota+l[es]?|(zwischen|gesamt)?summe|sum|gesamt(ergebnis)?|insgesamt"
    r"|somme)\b"
)
_MARKED = re.compile(r"([*†]+ ?\S+|#|\d\)|[^\W\d]+:) .*")
_SENTENCE = re.compile(r"[*†].*|.*: .*|(\S+ ){3}.*")


def is_total(text: str) -> bool:
    """Return whether a cell is the label of a row of sums, and nothing more."""
    return bool(_TOTAL.fullmatch(text.casefold().rstrip(": ")))


def mentions_total(text: str) -> bool:
    """Return whether a cell may label a row of sums, as "Total North" does."""
    return bool(_TOTAL.search(text.casefold()))


def footer_lines(rows: Sequence[tuple[int, str, str]], listed: Set[str]) -> dict[int, str]:
    """Return the labels of the totals and footnotes among rows of line, pump and feeder, by line.

    A row with a feeder that is `listed`, or that has other pumps, is always a pump's.
    """
    in_use = {feeder_key(cell) for _, label, cell in rows if not _may_be_footer(label, cell)}
    feeders = {*in_use, *listed} - {""}
    last = max((line for line, _, cell in rows if feeder_key(cell) in feeders), default=0)
    return {
        line: label
        for line, label, cell in rows
        if feeder_key(cell) not in feeders
        and _may_be_footer(label, cell)
        and (is_total(label) or (line > last and in_use))
    }


def _may_be_footer(label: str, cell: str) -> bool:
    is_count = not cell or cell.split()[0].isdecimal()
    return (is_count and mentions_total(label)) or _is_footnote(label, stands_alone=not cell)


def _is_footnote(text: str, stands_alone: bool) -> bool:
    """Return whether a cell reads like a footnote, and not like an id.

    A comma in a footnote fills the next cell too. It then needs a mark, such as * or "Source:".
    """
    text = " ".join(text.split())
    return bool(_MARKED.fullmatch(text) or (stands_alone and _SENTENCE.fullmatch(text)))
