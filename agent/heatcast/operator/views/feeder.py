"""Defines what `report` and the API give of a feeder.

docs/reference/outputs.md describes the fields.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from heatcast.core.message import DesignTemp, Energy
from heatcast.core.weather_message import Credit
from heatcast.forecast.hourly.week import Hour

Verdict = Literal["over", "tight", "ok", "unknown"]
WORST_FIRST: tuple[Verdict, ...] = ("over", "unknown", "tight", "ok")
Spell = Literal["cold", "hot", "mild"]
PeakSetter = Literal["spell", "outlook", "measured"]


class FeederMonth(Struct):
    month: str
    start: str
    end: str
    energy_kwh: Energy
    mean_kw: float
    peak_kw: float
    measured_kwh: float
    estimated_kwh: float
    ladder_kwh: list[float]
    own_sd_kwh: float
    headroom_kw: float | None


class Day(Struct):
    temp_c: float
    kw: list[float]
    peak_kw: float
    peak_hour: int  # with the other load, if that is by the hour
    headroom_kw: float | None
    other_kw: list[float] | None


class Days(Struct):
    normal: Day
    design_cold: Day
    design_hot: Day
    planning: Day  # the worst day, raised so that its highest hour is the planning peak


class Doubt(Struct, frozen=True):
    """Says what may hide load on a feeder, and gives the cure."""

    text: str
    kw: float  # infinite, and so null in JSON, if no size can be given


class ErasedLoad(Doubt, frozen=True):
    """Stands for load that counted until its pumps were erased."""


class Scenario(Struct):
    temp_c: float
    kw: list[float]
    peak_kw: float
    peak_p90_kw: float
    headroom_kw: float | None
    once_in_years: float | None
    verdict: Verdict
    other_kw: list[float] | None
    other_load_kw: float | None  # what it adds to the pumps' p90
    planning_day: Day  # `kw`, raised so that its highest hour is the p90
    # The rest are like the feeder's own fields, but for this spell.
    spell: Spell
    peak_set_by: PeakSetter
    outlook_peak_at: str | None
    doubts: list[str]
    unaccounted_kw: float
    ledger: list[Doubt]
    room_for_pumps: int | None
    over_in_year: int | None
    own_verdict: Verdict
    limited_by: str | None
    room_limited_by: str | None
    sure_room: int | None
    capacity_kw: float | None
    hot_spot_c: float | None
    summer_hot_spot_c: float | None
    ageing_rate: float | None


class WeatherBasis(Struct):
    """Says where a feeder's weather is from, and how old its outlook is."""

    latitude: float
    longitude: float
    elevation_m: float | None  # None if the service chose the height
    issued_at: str | None
    age_hours: float | None
    record_years: int  # that the climate is fitted to; 0 if the pumps' own climate serves
    credits: list[Credit]


class MeterDataAge(Struct):
    """Holds the oldest issue and the oldest last reading of a feeder's pumps from meter data."""

    issued_at: str
    last_reading_at: str


class Feeder(Struct):
    feeder: str | None
    parent: str | None
    kind: str | None  # as the capacities give it, in lower case
    pumps: int  # on it and below it, like the other counts
    stale_pumps: int
    flagged_pumps: int
    implausible_pumps: int
    unreported_pumps: int
    added_pumps: int
    meter_data_pumps: int
    meter_data_age: MeterDataAge | None
    meters: list[str]  # of whole feeders, whose load is in its peaks and energies
    pumps_in_meters: int  # of its pumps and unreported ones, which those meters have measured
    homes_left: int | None  # without a pump; negative if it has more pumps than homes
    capacity_kw: float | None  # With `max_hot_spot_c`, it is what that allows in the worst spell.
    nameplate_kw: float | None  # This and the next four are a transformer's.
    max_hot_spot_c: float | None
    hot_spot_c: float | None
    summer_hot_spot_c: float | None  # on the hot design day, if the worst spell is cooler
    ageing_rate: float | None  # the days of its normal life that a day of the worst spell takes
    other_load_kw: float | None  # what it adds to the pumps' planning peak
    household_kw: float
    peak_kw: float
    likely_peak_kw: float
    measured_peak_kw: float | None  # the highest hour in its meter data
    measured_peak_at: str | None  # in local time
    measured_quarter_kw: float | None  # None unless some of its rows are shorter than an hour
    spell: Spell  # that sets the planning peak, at the temperature of `profiles.planning`
    peak_set_by: PeakSetter  # the worst spell of ten years, a harsher outlook, or a measured hour
    outlook_peak_at: str | None  # when that outlook is harshest, in local time, if it is known
    headroom_kw: float | None
    verdict: Verdict  # the worst on its way up, like the room and `over_in_year`
    own_verdict: Verdict  # without the assets above it
    limited_by: str | None  # the asset that sets the verdict: itself, or one above it
    doubts: list[str]  # those of `ledger`, unless the headroom covers them
    unaccounted_kw: float
    ledger: list[Doubt]
    room_for_pumps: int | None
    room_limited_by: str | None
    sure_room: int | None  # about how many pumps fit even if all of `unaccounted_kw` is there
    over_in_year: int | None
    months_over: list[str]
    design_cold: DesignTemp
    design_hot: DesignTemp
    profiles: Days
    months: Sequence[FeederMonth]
    scenario: Scenario | None
    timezone: str
    week: Sequence[Hour]
    week_other_kw: Sequence[float] | None  # None unless other load is given by the hour
    week_over_at: str | None  # the first hour whose p90 is over, in local time
    weather: WeatherBasis | None
    week_rests_on: Literal["outlook", "climate"]

    @property
    def design(self) -> DesignTemp:
        """Return the design temperature that the planning peak depends on most."""
        return self.design_hot if self.spell == "hot" else self.design_cold

    @property
    def counted_pumps(self) -> int:
        """Return how many pumps its figures are for, typical ones included."""
        return self.pumps + self.unreported_pumps + self.added_pumps

    @property
    def is_flat(self) -> bool:
        """Return whether all of its load is one number for other load."""
        return not (self.counted_pumps or self.meters) and self.week_other_kw is None

    @property
    def year_mwh(self) -> float:
        """Return the mean energy of its twelve months."""
        return sum(month.energy_kwh.mean for month in self.months) / 1000

    @property
    def doubts_text(self) -> str | None:
        """Return its doubts as one text, or None if it has none."""
        return " ".join(self.doubts) or None

    def week_headroom_kw(self) -> list[float | None]:
        """Return the headroom in kW in each hour of the week, at the pumps' p90."""
        if self.capacity_kw is None or self.other_load_kw is None:
            return [None] * len(self.week)
        others_kw = self.week_other_kw or [self.other_load_kw] * len(self.week)
        pairs = zip(self.week, others_kw, strict=True)
        return [round(self.capacity_kw - kw - hour.p90_kw, 3) + 0.0 for hour, kw in pairs]


class Unmatched(Struct):
    """Lists names in the operator's tables that match nothing, and feeders that they lack."""

    feeders_without_pumps: list[str]
    feeders_without_capacity: list[str]
    feeders_without_other_load: list[str]
    other_loads_without_capacity: list[str]
    pumps_without_forecast: list[str]
