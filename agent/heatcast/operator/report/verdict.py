"""Decides a feeder's verdict from its figures, and finds the doubts that withhold an "ok"."""

from heatcast.core.timestamps import DAY_S
from heatcast.operator.planning.feeder_figures import FeederFigures, SpellFigures
from heatcast.operator.planning.temperatures import WORST_GUESS_C
from heatcast.operator.report.roster import Roster
from heatcast.operator.views.feeder import Verdict

# A feeder is "tight" with less than this share of its capacity left. The page states it too.
_TIGHT_SHARE = 0.1
_OUT_OF_DATE_DAYS = 45  # without a reading; longer than a holiday, or than a gateway holds back


def verdict(headroom_kw: float | None, capacity_kw: float | None, doubts: list[str]) -> Verdict:
    """Return the verdict. A doubt may hide load, so it withholds an "ok", but not a warning."""
    if headroom_kw is None or capacity_kw is None:
        return "unknown"
    if is_over(headroom_kw):
        return "over"
    if headroom_kw < _TIGHT_SHARE * capacity_kw:
        return "tight"
    return "unknown" if doubts else "ok"


def is_over(headroom_kw: float | None) -> bool:
    """Return whether the headroom is known to be negative."""
    return headroom_kw is not None and headroom_kw < 0


def doubts_about_pumps(roster: Roster, key: str) -> list[str]:
    """Return the reasons why this feeder's pumps may draw more than their forecasts say."""
    indices = roster.pumps_by_feeder.get(key, [])
    doubts = [*roster.doubts, *roster.grid.doubts]
    if not (indices or roster.unreported[key]):
        doubts.append("No pump is counted on it. If it has any, check how its name is spelt.")
    since_s = roster.now_s - _OUT_OF_DATE_DAYS * DAY_S
    quiet = [roster.pumps[i] for i in indices if roster.states[i] in ("silent", "stale")]
    old = sum((pump.reading_s or pump.issued_s) < since_s for pump in quiet)
    if old >= len(indices) / 2 > 0:
        doubts.append(
            f"There has been no reading for over {_OUT_OF_DATE_DAYS} days from "
            f"{old:,} of {len(indices):,} pumps."
        )
    doubts += [
        f"The pump {roster.pumps[index].id} is forecast to draw far more than a building's "
        "does, and counts as a typical one. Correct its unit, or if it is really that large, "
        "retire it and count it as other load."
        for index in indices
        if roster.implausible_sizes.get(index) == "too_high"
    ]
    return doubts


def doubts_about_design(spell: SpellFigures, capacity_kw: float | None) -> list[str]:
    """Return the doubt that a spell's temperature raises, if the spell would otherwise be "ok"."""
    if spell.overloaded_by is None or verdict(spell.headroom_kw, capacity_kw, []) != "ok":
        return []
    if spell.overloaded_by == "guess":
        return [
            f"Its design temperature is a guess, and a day {WORST_GUESS_C} °C harsher would "
            "overload it. Fetch weather, or give a long climate record."
        ]
    return [
        "Its pumps and the fetched weather disagree about the climate, and the harsher one would "
        "overload it. Check its place, its height and any climate file, and repeat any batch."
    ]


def doubts_about_figures(figures: FeederFigures, stray_pumps: int) -> list[str]:
    """Return the doubts that depend on the figures. `stray_pumps` could be on any feeder."""
    doubts = []
    room = figures.room_for_pumps
    if room is not None and room < stray_pumps and not is_over(figures.worst_spell.headroom_kw):
        doubts.append(
            "Pumps that are on no feeder, or on one that the capacities do not list, would not fit "
            f"if they were here ({stray_pumps:,} in all). Name their feeders, and list those, even "
            "with a blank capacity."
        )
    if not figures.other_load_covers_spell:
        doubts.append(
            "Its other load has no hours from the months in which its worst spell can fall."
        )
    return doubts
