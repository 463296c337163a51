"""Recognises the totals and footnotes that people put under the operator's tables."""

import re

_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?tota+l[es]?|(zwischen|gesamt)?summe|sum|gesamt(ergebnis)?|insgesamt|somme"
)
_FOOTNOTE = re.compile(r"[*#†].*|\d\) .*|.*: .*|(\S+ ){3}.*")


def is_total(text: str) -> bool:
    """Return whether a cell is the label of a row of sums."""
    return bool(_TOTAL.fullmatch(text.casefold().rstrip(": ")))


def is_footnote(text: str) -> bool:
    """Return whether a cell reads like a footnote, and not like an id."""
    return bool(_FOOTNOTE.fullmatch(" ".join(text.split())))
