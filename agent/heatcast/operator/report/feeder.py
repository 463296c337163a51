"""Puts a feeder's figures and its verdict together, as `report` and the API return them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.planning.feeder_figures import FeederFigures, SpellFigures
from heatcast.operator.planning.feeder_inputs import FeederInputs
from heatcast.operator.report.verdict import (
    doubts_about_figures,
    doubts_about_quarter,
    is_over,
    judge,
)
from heatcast.operator.views.feeder import (
    Days,
    Doubt,
    Feeder,
    MeterDataAge,
    Scenario,
    Spell,
    WeatherBasis,
)

# Between these daily means, pumps hardly heat or cool, and timers set the peak.
_MILD_C = (13, 23)


class FeederFacts(NamedTuple):
    """Holds what a report says of a feeder that does not enter its figures."""

    name: str | None
    parent: str | None = None
    homes: int | None = None
    kind: str | None = None
    stale_pumps: int = 0
    flagged_pumps: int = 0
    implausible_pumps: int = 0
    unreported_pumps: int = 0
    added_pumps: int = 0
    meter_data_pumps: int = 0
    meter_data_age: MeterDataAge | None = None
    meters: Sequence[str] = ()
    pumps_in_meters: int = 0
    doubts: Sequence[Doubt] = ()  # about its pumps and its other load
    weather: WeatherBasis | None = None


def judged(
    facts: FeederFacts,
    inputs: FeederInputs,
    figures: FeederFigures,
    asked: SpellFigures | None,
    what_if: WhatIf,
    now_s: float,
) -> Feeder:
    """Return the feeder with its verdict, as if nothing were above it. `asked` is its scenario."""
    worst = figures.worst_spell
    hour, quarter = figures.measured_hour, figures.measured_quarter
    counted = figures.pumps - len(facts.meters) + facts.pumps_in_meters
    homes_left = None if facts.homes is None else facts.homes - counted

    def within_homes(room: int | None) -> int | None:
        return room if room is None or homes_left is None else min(room, max(homes_left, 0))

    def outcome(spell: SpellFigures) -> dict[str, Any]:
        """Return the fields that the feeder and its scenario both have, each for its own spell."""
        doubts = [
            *facts.doubts,
            *doubts_about_figures(spell),
            *doubts_about_quarter(spell, quarter),
        ]
        foreseen = "outlook" if spell.is_foreseen else "spell"
        room, headroom_kw = spell.room_for_pumps, spell.headroom_kw
        found = judge(spell, spell.capacity_kw, doubts)
        sure_share = max(1 - found.unaccounted_kw / headroom_kw, 0) if headroom_kw else 1
        (heat, summer, *_), is_full = (*spell.hot_spots, None, None), is_over(headroom_kw)
        return found._asdict() | {
            "capacity_kw": spell.capacity_kw,
            "hot_spot_c": round(heat.temp_c, 1) if heat else None,
            "summer_hot_spot_c": round(summer.temp_c, 1) if summer else None,
            "ageing_rate": round(heat.ageing_days, 3) if heat else None,
            "own_verdict": found.verdict,
            "limited_by": facts.name,
            "room_limited_by": facts.name,
            "sure_room": within_homes(room and int(room * sure_share)),
            "other_load_kw": spell.other_load_kw,
            "headroom_kw": headroom_kw,
            "spell": _kind_of_spell(spell.mean_day.temp_c, figures),
            "peak_set_by": "measured" if spell.is_measured else foreseen,
            "outlook_peak_at": spell.foreseen_at.isoformat() if spell.foreseen_at else None,
            "room_for_pumps": within_homes(room),
            "over_in_year": what_if.over_in_year(counted, homes_left, room, is_full, now_s),
        }

    transformer = inputs.transformer
    return Feeder(
        feeder=facts.name,
        parent=facts.parent,
        kind=facts.kind,
        pumps=counted - facts.unreported_pumps - facts.added_pumps,
        stale_pumps=facts.stale_pumps,
        flagged_pumps=facts.flagged_pumps,
        implausible_pumps=facts.implausible_pumps,
        unreported_pumps=facts.unreported_pumps,
        added_pumps=facts.added_pumps,
        meter_data_pumps=facts.meter_data_pumps,
        meter_data_age=facts.meter_data_age,
        meters=list(facts.meters),
        pumps_in_meters=facts.pumps_in_meters,
        homes_left=homes_left,
        nameplate_kw=round(transformer.rated_kw, 3) if transformer else None,
        max_hot_spot_c=transformer.max_hot_spot_c if transformer else None,
        household_kw=round(inputs.household_kw, 3),
        peak_kw=worst.p90_kw,
        likely_peak_kw=worst.likely_kw,
        measured_peak_kw=round(hour.kw, 3) if hour else None,
        measured_peak_at=hour.at.isoformat() if hour else None,
        measured_quarter_kw=round(quarter.kw, 3) if quarter else None,
        **outcome(worst),
        months_over=figures.months_over,
        design_cold=figures.design_cold,
        design_hot=figures.design_hot,
        profiles=Days(
            figures.normal_day, figures.design_cold_day, figures.design_hot_day, worst.planning_day
        ),
        months=figures.months,
        scenario=_scenario(asked, what_if, outcome(asked)) if asked else None,
        timezone=str(figures.zone),
        week=figures.week,
        week_other_kw=figures.week_other_kw,
        week_over_at=figures.week_over_at.isoformat() if figures.week_over_at else None,
        weather=facts.weather,
        week_rests_on="outlook" if figures.has_outlook else "climate",
    )


def _scenario(spell: SpellFigures, what_if: WhatIf, outcome: dict[str, Any]) -> Scenario:
    return Scenario(
        temp_c=spell.mean_day.temp_c if what_if.temp_c is None else what_if.temp_c,
        kw=spell.mean_day.kw,
        peak_kw=spell.likely_kw,
        peak_p90_kw=spell.p90_kw,
        once_in_years=what_if.once_in_years,
        other_kw=spell.mean_day.other_kw,
        planning_day=spell.planning_day,
        **outcome,
    )


def _kind_of_spell(temp_c: float, figures: FeederFigures) -> Spell:
    if temp_c <= max(figures.design_cold_day.temp_c, _MILD_C[0]):
        return "cold"
    return "hot" if temp_c >= min(figures.design_hot_day.temp_c, _MILD_C[1]) else "mild"
