"""Decides a feeder's verdict from its figures, and from the load that its doubts may hide."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from heatcast.operator.planning.feeder_figures import SpellFigures
from heatcast.operator.planning.measured_peaks import Highest
from heatcast.operator.planning.temperatures import WORST_GUESS_C
from heatcast.operator.views.feeder import Doubt, ErasedLoad, Verdict

# A feeder is "tight" with less than this share of its capacity left. The page states it too.
_TIGHT_SHARE = 0.1
_DESIGN_DOUBTS = {  # by the design temperature's source
    "guess": (
        f"Its design temperature is a guess, and a day {WORST_GUESS_C} °C harsher",
        "Fetch weather, or give a long climate record.",
    ),
    "record": (
        "Its pumps and the fetched weather disagree about the climate, and the harsher one",
        "Check its place, its height and any climate file, and repeat any batch.",
    ),
    "configured": (
        "Its design_temp_c is milder than its own weather, which",
        "Correct design_temp_c, and mind its sign.",
    ),
}


class Judgement(NamedTuple):
    """Holds the verdict on one spell, and what it rests on."""

    verdict: Verdict
    unaccounted_kw: float
    ledger: list[Doubt]  # the largest first
    doubts: list[str]  # the ledger's texts, unless the headroom covers them


def judge(spell: SpellFigures, capacity_kw: float | None, doubts: Sequence[Doubt]) -> Judgement:
    """Return the verdict. It is "ok" or "tight" only if the headroom covers every doubt."""
    ledger = sorted([*doubts, *_doubts_about_design(spell)], key=lambda doubt: -doubt.kw)
    hidden_kw, headroom_kw = sum(doubt.kw for doubt in ledger), spell.headroom_kw
    found: Verdict = "unknown"
    if headroom_kw is not None and capacity_kw is not None:
        if is_over(headroom_kw):
            found = "over"
        elif headroom_kw >= hidden_kw:
            erased_kw = sum(doubt.kw for doubt in ledger if isinstance(doubt, ErasedLoad))
            found = "tight" if headroom_kw - erased_kw < _TIGHT_SHARE * capacity_kw else "ok"
    # A doubt without a size may hide all that the feeder can carry.
    unaccounted_kw = hidden_kw if hidden_kw < math.inf else capacity_kw or spell.p90_kw
    # Where there is no "ok" to withhold, the design temperature is no news.
    shown = ledger if found == "unknown" and headroom_kw is not None else doubts
    texts = [] if found in ("ok", "tight") else [doubt.text for doubt in shown]
    return Judgement(found, round(unaccounted_kw, 3), ledger, texts)


def is_over(headroom_kw: float | None) -> bool:
    """Return whether the headroom is known to be negative."""
    return headroom_kw is not None and headroom_kw < 0


def _doubts_about_design(spell: SpellFigures) -> list[Doubt]:
    kw, source = spell.design_error
    if kw < 0.05:
        return []
    what, cure = _DESIGN_DOUBTS[source]
    return [Doubt(f"{what} would add {kw:,.1f} kW. {cure}", kw)]


def doubts_about_quarter(spell: SpellFigures, quarter: Highest | None) -> list[Doubt]:
    """Return a doubt if the feeder holds its highest hour, but not a measured quarter hour."""
    hour_kw, quarter_kw = spell.headroom_kw, spell.quarter_headroom_kw
    if quarter is None or hour_kw is None or quarter_kw is None or not quarter_kw < 0 <= hour_kw:
        return []
    text = (
        f"Its meters showed {quarter.kw:,.1f} kW in a quarter hour on {quarter.at:%Y-%m-%d}, and "
        f"such a one passes its capacity by {-quarter_kw:,.1f} kW. Check that it can carry that."
    )
    return [Doubt(text, round(hour_kw - quarter_kw, 3))]


def doubts_about_figures(spell: SpellFigures) -> list[Doubt]:
    """Return the doubts that depend on a spell's figures."""
    if (kw := spell.other_doubt_kw) < 0.05:
        return []
    if kw == math.inf:
        text = "Its other load has no whole day of the season in which its worst spell can fall."
        return [Doubt(f"{text} Add that season.", kw)]
    text = (
        f"Its other load may be {kw:,.1f} kW higher in harsh weather than its rows show. Give rows "
        "of a whole year, and fetch weather, which tells how cold or hot they were."
    )
    return [Doubt(text, kw)]
