"""Declares the report's columns, once for the terminal, the CSV, the workbook and the page.

To add a figure, append a `Column` to its list. It then comes last in each file, and in the tables
for people that it has a heading for. docs/reference/outputs.md describes every column.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from heatcast.forecast.hourly.week import Hour
from heatcast.operator.render import wording
from heatcast.operator.render.feeder_days import local_times
from heatcast.operator.report.unmatched import TITLES
from heatcast.operator.views.feeder import Feeder, FeederMonth, Unmatched
from heatcast.operator.views.fleet import Answer, PumpMonth, PumpRow


@dataclass(frozen=True)
class Column:
    """Describes one column. Its functions take a row: a feeder, or a month, hour or pump of one."""

    name: str  # in the CSV and the workbook
    path: str | None = ""  # of the row's attribute, if not `name`; None keeps it out of files
    kind: Literal["plain", "time", "month"] = "plain"  # the workbook stores the last two as dates
    terminal: str | None = None  # its heading there
    page: str | None = None  # its heading there
    shown: Callable[[Any], object] | None = None  # what people read, if that is not the value
    is_words: bool = False  # so that people's tables align it to the left

    def value(self, row: object) -> object:
        """Return the cell for a file, or None where the row lacks that part."""
        for name in (self.path or self.name).split("."):
            row = row and getattr(row, name)
        return row

    def for_people(self, row: object) -> object:
        """Return the cell for the terminal or the page: text, a count, tenths, or None."""
        return (self.shown or self.value)(row)


def _in_balance(name: str) -> Callable[[Feeder], object]:
    figure = attrgetter(name)
    return lambda feeder: figure(wording.balance(feeder))


def _pumps_counted(feeder: Feeder) -> str:
    counts = feeder.pumps, *filter(None, (feeder.unreported_pumps, feeder.added_pumps))
    return "+".join(f"{count:,}" for count in counts)


FEEDER = (
    Column("feeder", terminal="feeder", page="Feeder", shown=wording.name, is_words=True),
    Column("verdict", terminal="verdict", page="State", shown=wording.verdict, is_words=True),
    Column(
        "planning_headroom_kw",
        "headroom_kw",
        terminal="headroom",
        page="Headroom kW",
        shown=_in_balance("headroom_kw"),
    ),
    Column("room_for_pumps", terminal="more pumps", page="Room for pumps", shown=wording.room),
    Column("over_in_year", page="Goes over in", shown=wording.goes_over, is_words=True),
    Column("capacity_kw", terminal="capacity"),
    Column("other_load_kw", terminal="other kW", shown=lambda each: each.other_load_kw or None),
    Column("household_kw"),
    Column(
        "planning_peak_kw",
        "peak_kw",
        terminal="planning kW",
        page="Planning peak kW",
        shown=_in_balance("peak_kw"),
    ),
    Column("likely_peak_kw", terminal="likely kW", page="Likely peak kW"),
    Column("planning_peak_hour", "profiles.planning.peak_hour"),
    Column("spell", terminal="worst spell", page="Worst spell", shown=wording.spell, is_words=True),
    Column("spell_temp_c", "profiles.planning.temp_c"),
    Column("design_temp_source", "design.source"),
    Column("normal_peak_kw", "profiles.normal.peak_kw"),
    Column("design_cold_peak_kw", "profiles.design_cold.peak_kw"),
    Column("design_cold_headroom_kw", "profiles.design_cold.headroom_kw"),
    Column("pumps", terminal="pumps", page="Pumps", shown=_pumps_counted),
    Column("stale_pumps", terminal="stale"),
    Column("flagged_pumps"),
    Column("implausible_pumps"),
    Column("added_pumps"),
    Column("unreported_pumps"),
    Column("meter_data_pumps"),
    Column("meter_data_issued_at", "meter_data_age.issued_at", "time"),
    Column("meter_data_last_reading_at", "meter_data_age.last_reading_at", "time"),
    Column("timezone"),
    Column("week_over_at", kind="time", page="Over this week", is_words=True),
    Column("week_rests_on"),
    Column("scenario_temp_c", "scenario.temp_c"),
    Column("scenario_peak_kw", "scenario.peak_kw"),
    Column("scenario_peak_p90_kw", "scenario.peak_p90_kw"),
    Column("scenario_headroom_kw", "scenario.headroom_kw"),
    Column("scenario_once_in_years", "scenario.once_in_years"),
    Column("scenario_verdict", "scenario.verdict"),
    Column("doubts", "doubts_text"),
    Column(
        "unaccounted_kw", terminal="unaccounted", shown=lambda each: each.unaccounted_kw or None
    ),
    Column("peak_set_by"),
    Column("outlook_peak_at", kind="time"),
    Column("scenario_room_for_pumps", "scenario.room_for_pumps"),
    Column("scenario_over_in_year", "scenario.over_in_year"),
    Column("scenario_unaccounted_kw", "scenario.unaccounted_kw"),
    Column("measured_peak_kw"),
    Column("measured_peak_at", kind="time"),
    Column("measured_quarter_kw"),
    Column("homes_left"),
    Column("hot_spot_c"),
    Column("ageing_rate"),
    Column("summer_hot_spot_c"),
    Column("parent"),
    Column("limited_by"),
    Column("own_verdict"),
    Column("room_limited_by", terminal="room set by", shown=wording.room_set_by, is_words=True),
    Column("scenario_limited_by", "scenario.limited_by"),
    Column("pumps_in_meters"),
    Column("year_mwh", None, terminal="MWh a year", shown=attrgetter("year_mwh")),
    Column("when_over", None, terminal="over when", shown=wording.when_over, is_words=True),
    Column("gauge", None, page="Planning peak against capacity", is_words=True),
    Column(
        "ten_year_verdict",
        None,
        terminal="in the worst spell",
        page="In the worst spell",
        shown=lambda feeder: wording.verdict(feeder.otherwise),
        is_words=True,
    ),
    Column("months_over", None, page="Months likely over", is_words=True),
    Column("for_pumps_kw", None, page="Left for pumps kW", shown=_in_balance("for_pumps_kw")),
)
# In a scenario's spell, the workbook's sheet of feeders ends with these.
WORST_SPELL = tuple(
    Column(f"worst_spell_{name}", f"otherwise.{name}")
    for name in ("verdict", "headroom_kw", "peak_kw", "room_for_pumps", "over_in_year")
)


class MonthRow(NamedTuple):
    feeder: str | None
    month: FeederMonth
    parent: str | None


MONTH = (
    Column("feeder"),
    Column("month", "month.month", "month"),
    *(Column(f"{name}_kwh", f"month.energy_kwh.{name}") for name in ("mean", "p10", "p50", "p90")),
    *(Column(name, f"month.{name}") for name in ("mean_kw", "peak_kw", "headroom_kw")),
    Column("parent"),
)


class HourRow(NamedTuple):
    feeder: str | None
    local_time: str
    hour: Hour
    headroom_kw: float | None
    other_load_kw: float | None
    parent: str | None


HOUR = (
    Column("feeder"),
    Column("local_time", kind="time"),
    Column("time", "hour.time", "time"),
    *(Column(name, f"hour.{name}") for name in ("temp_c", "mean_kw", "p10_kw", "p90_kw")),
    Column("headroom_kw"),
    Column("other_load_kw"),
    Column("parent"),
)


class UnmatchedRow(NamedTuple):
    name: str
    list: str


UNMATCHED = (Column("name"), Column("list"))

_PUMP_KINDS: dict[str, Literal["time", "month"]] = {
    **dict.fromkeys(("issued_at", "last_reading_at", "stale_since"), "time"),
    **dict.fromkeys(("flagged_month", "flagged_since"), "month"),
}
PUMP = tuple(
    Column(name, kind=_PUMP_KINDS.get(name, "plain")) for name in PumpRow.__struct_fields__
)

PUMP_MONTH = tuple(map(Column, PumpMonth.__struct_fields__))
ANSWER = tuple(map(Column, Answer.__struct_fields__))


def in_files(columns: Iterable[Column]) -> list[Column]:
    """Return the columns that the CSV and the workbook have."""
    return [column for column in columns if column.path is not None]


def _ordered(columns: Iterable[Column], first: str) -> list[Column]:
    """Return the columns named in `first`, in that order, followed by the rest."""
    by_name = {column.name: column for column in columns}
    return [*map(by_name.pop, first.split()), *by_name.values()]


TERMINAL = _ordered(
    (column for column in FEEDER if column.terminal),
    "feeder verdict pumps stale_pumps year_mwh likely_peak_kw planning_peak_kw other_load_kw "
    "capacity_kw planning_headroom_kw unaccounted_kw room_for_pumps room_limited_by spell "
    "when_over",
)
PAGE = _ordered(
    (column for column in FEEDER if column.page),
    "feeder verdict planning_headroom_kw room_for_pumps over_in_year gauge ten_year_verdict "
    "week_over_at months_over for_pumps_kw planning_peak_kw likely_peak_kw spell pumps",
)
# Scripts may count a CSV's columns, so these keep their places.
MONTH_CSV = _ordered(
    in_files([*FEEDER, *MONTH]),
    "feeder pumps stale_pumps month mean_kwh p10_kwh p50_kwh p90_kwh mean_kw peak_kw headroom_kw "
    "normal_peak_kw design_cold_peak_kw design_cold_headroom_kw capacity_kw other_load_kw "
    "planning_peak_kw likely_peak_kw planning_headroom_kw verdict spell spell_temp_c "
    "design_temp_source unreported_pumps meter_data_pumps meter_data_issued_at "
    "meter_data_last_reading_at week_over_at week_rests_on scenario_temp_c scenario_peak_kw "
    "scenario_peak_p90_kw scenario_headroom_kw planning_peak_hour room_for_pumps added_pumps "
    "over_in_year implausible_pumps household_kw scenario_once_in_years scenario_verdict doubts",
)
_BESIDE_HOURS = ("capacity_kw", "week_rests_on", "added_pumps", "doubts")
HOUR_CSV = _ordered(
    [*(column for column in FEEDER if column.name in _BESIDE_HOURS), *HOUR],
    "feeder local_time time temp_c mean_kw p10_kw p90_kw headroom_kw capacity_kw other_load_kw "
    "week_rests_on added_pumps doubts",
)


def month_rows(feeder: Feeder) -> Iterator[MonthRow]:
    """Yield a row for each of the feeder's months."""
    return (MonthRow(feeder.feeder, month, feeder.parent) for month in feeder.months)


def hour_rows(feeder: Feeder) -> Iterator[HourRow]:
    """Yield a row for each hour of the feeder's week."""
    others_kw: Sequence[float | None] = feeder.week_other_kw or []
    others_kw = others_kw or [feeder.other_load_kw] * len(feeder.week)
    parts = local_times(feeder), feeder.week, feeder.week_headroom_kw(), others_kw
    for time, hour, headroom_kw, other_kw in zip(*parts, strict=True):
        yield HourRow(feeder.feeder, time.isoformat(), hour, headroom_kw, other_kw, feeder.parent)


def unmatched_rows(unmatched: Unmatched) -> Iterator[UnmatchedRow]:
    """Yield a row for each name that matches nothing."""
    for field, title in TITLES.items():
        yield from (UnmatchedRow(name, title) for name in getattr(unmatched, field))
