"""Defines a gateway's messages. docs/forecast.schema.json is generated from these types."""

from calendar import monthrange
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

Amount = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]
UtcTime = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]
MonthName = Annotated[str, Meta(pattern=r"^\d{4}-\d\d$")]
LocalDate = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\d$")]
Status = Literal["live", "stale", "no_readings"]

STALE_AFTER_S = 3 * 86400
LONGEST_WAIT_S = 366 * 86400  # for the next forecast, so that no setting hides a dead gateway
EARLIER_MONTHS = 11  # With last month, a forecast tells of a whole year.
# The rungs are these percentiles of a month's mean temperature, from cold to mild.
LADDER_PERCENTILES = (2, 10, 30, 50, 70, 90, 98)
# The knots are these daily means. They lie closest where most days do, and reach past any inhabited
# climate.
RESPONSE_TEMPS_C = (-60, -40, -28, -20, -14, -10, -6, -2, 2, 6, 10, 13, 16, 19, 23, 28, 34, 45)

Temperature = Annotated[float, Meta(ge=-150, le=150)]
MAX_KW = 60_000  # The collector can store up to this in 16 bits.
Power = Annotated[float, Meta(ge=0, le=MAX_KW)]
_EACH_KNOT = Meta(min_length=len(RESPONSE_TEMPS_C), max_length=len(RESPONSE_TEMPS_C))
ByKnot = Annotated[list[Power], _EACH_KNOT]
ByKnotAndHour = Annotated[
    list[Annotated[list[Power], Meta(min_length=24, max_length=24)]], _EACH_KNOT
]
ByMonth = Annotated[list[Temperature], Meta(min_length=12, max_length=12)]


class Energy(Struct):
    """Gives a month's electricity in kWh. Means add up across pumps; percentiles do not."""

    mean: Amount
    p10: Amount
    p50: Amount
    p90: Amount


class Month(Struct):
    """Gives the forecast for one local calendar month."""

    month: MonthName
    start: UtcTime
    end: UtcTime
    energy_kwh: Energy
    mean_kw: Amount
    peak_kw: Amount
    measured_kwh: Amount
    assumed_temp_c: float
    ladder_kwh: list[Amount]
    own_sd_kwh: Amount
    estimated_kwh: Amount = 0.0
    coldest_day_kw: Amount = 0.0


class VirtualMeter(Struct):
    """Says that some of the pump's past is estimated from its temperatures."""

    model: str
    trained_on_simulation: bool
    estimated_share: Annotated[float, Meta(ge=0, le=1)]
    relative_error: Amount


class Implausible(Struct):
    """Counts the days that the pump cannot really have had, as with a wrong unit. They are gaps."""

    days: Count
    reads: Literal["too_low", "too_high"]  # on the latest of them
    ongoing: bool  # no sound day has followed


class Finding(Struct, frozen=True, omit_defaults=True):
    """Gives a span of a pump's readings in which something was set aside or corrected, and why."""

    cause: Annotated[str, Meta(max_length=40)]  # a key of `core.findings.CAUSES`
    first_day: LocalDate
    last_day: LocalDate
    hours: Count  # how many of the span's hours it concerns
    ongoing: bool = False  # no sound reading has followed


class Basis(Struct):
    """Says what the forecast rests on."""

    rests_on: Literal["fleet_prior", "part_of_a_year", "all_seasons"]
    last_reading_at: UtcTime | None
    metadata: list[str]
    climate: Literal["file", "built-in"]
    outdoor_temp_days: Count
    site_offset_c: float
    outlook_days: Count
    virtual_meter: VirtualMeter | None = None
    held_back_from: UtcTime | None = None
    implausible: Implausible | None = None
    findings: list[Finding] = []
    harsh_season: MonthName | None = None


class Reasons(Struct):
    """Sums the forecast up as a straight line of daily kWh against temperature."""

    base_kwh_per_day: Amount
    kwh_per_degree_day: Amount
    heating_limit_c: float


class Profile(Struct):
    """Gives the mean kW in each local hour of a winter day. Profiles add up across pumps."""

    temp_c: float
    kw: Annotated[list[Amount], Meta(min_length=24, max_length=24)]
    beyond_history: bool


class Profiles(Struct):
    """Gives the profiles of a normal winter day and of a design-cold one."""

    normal: Profile
    design_cold: Profile


class DesignTemp(Struct, frozen=True):
    """Gives the mean of a site's coldest or hottest day in ten years, with its uncertainty."""

    temp_c: Temperature
    sd_c: Annotated[float, Meta(ge=0, le=100)]
    source: Literal["configured", "record", "guess"]

    def rounded(self) -> "DesignTemp":
        """Return it to a tenth of a degree, in Python's floats, as NumPy's cannot be encoded."""
        return DesignTemp(round(float(self.temp_c), 1), round(float(self.sd_c), 1), self.source)


class SiteTemps(Struct):
    """Gives a site's daily mean °C in the open air. The lists follow the forecast's months."""

    timezone: Annotated[str, Meta(max_length=64)]
    design_cold: DesignTemp
    design_hot: DesignTemp
    normal_c: ByMonth
    sd_c: ByMonth
    low_c: ByMonth
    high_c: ByMonth


class WholeFeeder(Struct):
    """Fits a whole feeder's loads, which may be negative or very large, into a response.

    Each value is in units of `unit_kw`, and the means and tops are `export_kw` too high.
    """

    unit_kw: Annotated[float, Meta(ge=1)]
    export_kw: Amount
    summer: MonthName | None = None  # like `harsh_season`, which for a feeder is its winter


class Response(Struct):
    """Gives the load in kW at each of `temps_c`, by local hour. Every peak follows from it."""

    temps_c: list[int]
    weekday_kw: ByKnotAndHour
    weekend_kw: ByKnotAndHour
    hour_sd_kw: ByKnotAndHour
    day_sd_kw: ByKnot
    beyond_sd_kw: ByKnot
    top_kw: ByKnot
    rebound_kw: ByKnot
    own_shape: bool
    site: SiteTemps
    top_p90_kw: ByKnot | None = None
    nameplate_kw: Power | None = None
    described_kw: Power | None = None
    present_share: Annotated[float, Meta(ge=0, le=1)] | None = None
    whole_feeder: WholeFeeder | msgspec.UnsetType = msgspec.UNSET  # Only `heatcast batch` gives it.


class IssuedEnergy(Struct, omit_defaults=True):
    """Gives a month's energy as an earlier forecast had it."""

    issued_at: UtcTime
    energy_kwh: Energy
    # These are as in `Month`. They let the operator add it up, if that forecast never arrived.
    ladder_kwh: list[Amount] = []
    own_sd_kwh: Amount = 0.0
    measured_kwh: Amount = 0.0


class Audit(Struct, omit_defaults=True):
    """Compares a month with what the pump's earlier days explain, for its real weather."""

    days: Count
    expected_kwh: Amount
    excess_kwh: float
    flagged: bool
    # These let the operator compare later months with the use before a fault.
    temps_c: Annotated[list[Temperature], Meta(max_length=31)] | None = None
    usual_daily_kwh: Annotated[list[Amount], _EACH_KNOT] | None = None


class LastMonth(Struct):
    """Gives what was measured in a past month, beside the first forecast issued in that month."""

    month: MonthName
    measured_kwh: Amount | None
    coverage: Annotated[float, Meta(ge=0, le=1)]
    forecast: IssuedEnergy | None
    estimated_kwh: Amount = 0.0
    audit: Audit | None = None

    @property
    def days(self) -> int:
        """Return how many days the month has."""
        return monthrange(int(self.month[:4]), int(self.month[5:]))[1]

    @property
    def excess_kwh(self) -> float | None:
        """Return the audit's excess kWh, scaled from the days it covers to the whole month."""
        if self.audit is None or not self.audit.days:
            return None
        return round(self.audit.excess_kwh * self.days / self.audit.days, 2)


class Forecast(Struct):
    """Gives one heat pump's electricity use in this month and the next eleven."""

    schema: Literal[1]
    gateway_id: str
    pump_id: str
    feeder: str | None
    sequence: Count
    issued_at: UtcTime
    model: str
    history_days: Count
    status: Status
    basis: Basis
    reasons: Reasons
    last_month: LastMonth
    peak_window_minutes: Count
    ladder_percentiles: list[int]
    months: Annotated[list[Month], Meta(min_length=12, max_length=12)]
    profiles: Profiles
    response: Response | None = None
    next_due_at: UtcTime | None = None
    timetabled_at: UtcTime | None = None  # the time of `forecast.at` that it was issued for
    earlier_months: Annotated[list[LastMonth], Meta(max_length=EARLIER_MONTHS)] = []

    @property
    def past_months(self) -> list[LastMonth]:
        return [*self.earlier_months, self.last_month]


class HealthProblem(Struct, omit_defaults=True):
    code: str
    pump_id: str | None
    reason: str | None = None  # why an update was refused; see `core.updates.Reason`
    version: int | None = None  # of that update

    @property
    def label(self) -> str:
        """Return the code, with any version and reason."""
        version = f"version {self.version}: " if self.version else ""
        return f"{self.code} ({version}{self.reason})" if self.reason else self.code


class Renamed(Struct):
    """Says that the gateway's forecasts for `old`, up to the time `at`, were for the pump `new`."""

    old: str
    new: str
    at: UtcTime


class Health(Struct, omit_defaults=True):
    """Gives a gateway's own account of itself. An offline gateway says only that it is offline."""

    schema: Literal[1]
    gateway_id: str
    online: bool
    version: str | None = None
    level: Literal["ok", "warning", "critical"] | None = None
    pumps: Count | None = None
    problems: list[HealthProblem] | None = None
    renamed: list[Renamed] | None = None


# `heatcast check` offers this on a gateway's topics, and some brokers pass it on.
ACCESS_TEST = b'{"access_test":true}'


def forecast_topic(pump_id: str) -> str:
    return f"heatcast/v1/{pump_id}/forecast"


def pump_of(topic_of_forecast: str) -> str:
    """Return the pump's id in a forecast's topic."""
    return topic_of_forecast.split("/")[2]


def health_topic(gateway_id: str) -> str:
    return f"heatcast/v1/gateways/{gateway_id}/health"


def gateway_of(topic: str) -> str | None:
    """Return the gateway's id in a health topic, or None for any other topic."""
    gateway_id = topic.removesuffix("/health").rpartition("/")[2]
    return gateway_id if topic == health_topic(gateway_id) else None


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of the forecast message."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Forecast),
    }
