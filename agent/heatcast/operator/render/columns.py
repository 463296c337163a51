"""A report as flat rows for the CSV and the workbook. docs/spreadsheets.md describes them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from heatcast.operator.render.feeder_days import local_times
from heatcast.operator.report.unmatched import TITLES
from heatcast.operator.views.feeder import Feeder, Unmatched

Row = dict[str, object]  # by the name of the column


def of_feeder(feeder: Feeder) -> Row:
    """What holds for the feeder as a whole."""
    days, age, scenario = feeder.profiles, feeder.meter_data_age, feeder.scenario
    return {
        "feeder": feeder.feeder,
        "verdict": feeder.verdict,
        "planning_headroom_kw": feeder.headroom_kw,
        "room_for_pumps": feeder.room_for_pumps,
        "over_in_year": feeder.over_in_year,
        "capacity_kw": feeder.capacity_kw,
        "other_load_kw": feeder.other_load_kw,
        "household_kw": feeder.household_kw,
        "planning_peak_kw": feeder.peak_kw,
        "likely_peak_kw": feeder.likely_peak_kw,
        "planning_peak_hour": days.planning.peak_hour,
        "spell": feeder.spell,
        "spell_temp_c": days.planning.temp_c,
        "design_temp_source": feeder.design.source,
        "normal_peak_kw": days.normal.peak_kw,
        "design_cold_peak_kw": days.design_cold.peak_kw,
        "design_cold_headroom_kw": days.design_cold.headroom_kw,
        "pumps": feeder.pumps,
        "stale_pumps": feeder.stale_pumps,
        "flagged_pumps": feeder.flagged_pumps,
        "implausible_pumps": feeder.implausible_pumps,
        "added_pumps": feeder.added_pumps,
        "unreported_pumps": feeder.unreported_pumps,
        "meter_data_pumps": feeder.meter_data_pumps,
        "meter_data_issued_at": age and age.issued_at,
        "meter_data_last_reading_at": age and age.last_reading_at,
        "timezone": feeder.timezone,
        "week_over_at": feeder.week_over_at,
        "week_rests_on": feeder.week_rests_on,
        "scenario_temp_c": scenario and scenario.temp_c,
        "scenario_peak_kw": scenario and scenario.peak_kw,
        "scenario_peak_p90_kw": scenario and scenario.peak_p90_kw,
        "scenario_headroom_kw": scenario and scenario.headroom_kw,
        "scenario_once_in_years": scenario and scenario.once_in_years,
        "scenario_verdict": scenario and scenario.verdict,
        "doubts": " ".join(feeder.doubts) or None,
    }


def of_months(feeder: Feeder) -> Iterator[Row]:
    """A row for each of the feeder's months."""
    for month in feeder.months:
        yield {
            "feeder": feeder.feeder,
            "month": month.month,
            **{f"{name}_kwh": kwh for name, kwh in asdict(month.energy_kwh).items()},
            "mean_kw": month.mean_kw,
            "peak_kw": month.peak_kw,
            "headroom_kw": month.headroom_kw,
        }


def of_hours(feeder: Feeder) -> Iterator[Row]:
    """A row for each hour of the feeder's week."""
    others_kw: Sequence[float | None] = feeder.week_other_kw or []
    others_kw = others_kw or [feeder.other_load_kw] * len(feeder.week)
    columns = feeder.week, local_times(feeder), feeder.week_headroom_kw(), others_kw
    for hour, time, headroom_kw, other_kw in zip(*columns, strict=True):
        yield {
            "feeder": feeder.feeder,
            "local_time": time.isoformat(),
            **asdict(hour),
            "headroom_kw": headroom_kw,
            "other_load_kw": other_kw,
        }


def of_unmatched(unmatched: Unmatched) -> Iterator[Row]:
    """A row for each name."""
    for field, title in TITLES.items():
        yield from ({"name": name, "list": title} for name in getattr(unmatched, field))
