"""Defines what `report` and the API give of pumps and the fleet.

docs/reference/outputs.md describes the fields.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from heatcast.core.message import Audit, Finding, Forecast, Health, IssuedEnergy
from heatcast.operator.views.feeder import Feeder, Unmatched

State = Literal["live", "meter_data", "silent", "stale", "no_readings", "retired"]


class PumpRow(Struct):
    pump_id: str
    feeder: str | None
    gateway_id: str
    source: Literal["gateway", "meter"]
    issued_at: str
    last_reading_at: str | None
    state: State
    year_kwh: float
    design_cold_peak_kw: float
    flagged_month: str | None
    excess_kwh: float | None
    implausible: Literal["too_low", "too_high"] | None
    flagged_since: str | None  # the first month of a lasting excess
    stale_since: str | None  # the last forecast if it is silent, the last reading if it is stale
    finding: str | None  # the cause of the finding that may hide most of its load
    returns_at: str | None  # if it is retired but live: a `live` forecast after this counts again
    whole_feeder: bool  # It is no pump, but a meter of everything on its feeder.


class Claim(Struct):
    """Holds one gateway's latest forecast of an id that several have."""

    gateway_id: str
    feeder: str | None  # that the forecast names
    issued_at: str
    counts: bool


class Conflict(Struct):
    pump_id: str
    gateways: list[str]
    claims: list[Claim]


class RejectedMessage(Struct):
    reason: str
    topic: str
    received_at: str
    detail: str


Refusal = Literal["over", "no_homes_left", "unknown", "in_doubt"]


class Answer(Struct):
    """Says whether a requested pump fits, after those before it that do."""

    request_id: str
    feeder: str | None
    fits: bool
    limited_by: str | None  # the asset on its way up that refuses it, or has the least to spare
    headroom_kw: float | None  # of that asset, with this pump
    unaccounted_kw: float  # of that asset
    reason: Refusal | None
    is_typical: bool  # whether it counts as a typical pump, for want of a description


class PumpLoad(Struct):
    """Holds a pump's share of one hour of its feeder's planning day."""

    pump_id: str
    feeder: str | None
    hour: int  # local
    p_kw: float
    q_kvar: float


class PumpMonth(Struct):
    """Holds one month of a pump's latest forecast."""

    pump_id: str
    feeder: str | None
    state: State
    month: str
    mean_kwh: float
    p10_kwh: float
    p50_kwh: float
    p90_kwh: float
    peak_kw: float | None


class GatewayHealth(Health, omit_defaults=True):
    """Adds to a gateway's message what only the collector knows."""

    offline_since: str | None = None  # when the collector heard of it


class Report(Struct):
    generated_at: str
    newest_issued_at: str | None
    pumps: int
    feeders: list[Feeder]
    stale: Sequence[PumpRow]
    flagged: Sequence[PumpRow]
    implausible: Sequence[PumpRow]
    with_findings: Sequence[PumpRow]  # other than the implausible ones
    retired: Sequence[PumpRow]
    conflicts: list[Conflict]
    unwell_gateways: list[GatewayHealth]
    set_aside: dict[str, int]
    notes: list[str]
    unmatched: Unmatched
    requests: list[Answer] = []
    service_problems: list[str] = []  # of the collector and the recurring jobs


class FeederDetail(Struct):
    feeder: Feeder
    pumps: Sequence[PumpRow]
    above: list[Feeder]  # its way up, the nearest first
    below: list[Feeder]  # at any depth


class PastMonth(Struct):
    month: str
    forecast: IssuedEnergy | None
    measured_kwh: float | None
    estimated_kwh: float
    coverage: float
    audit: Audit | None  # as it was sent, which may have come to expect a lasting fault
    expected_kwh: float | None = None  # for the whole month; see `audit.judged_months`
    excess_kwh: float | None = None
    flagged: bool = False


class PumpProblems(Struct):
    """Holds what a gateway's health says, as it bears on one of its pumps."""

    own: list[str]  # the codes of this pump's problems, and of the whole gateway's
    other_pumps: list[str]  # which have problems
    with_forecasts: list[str]  # those of them that have a page


class UnusedForecast(Struct):
    """Describes a batch's forecast that did not replace a better one."""

    issued_at: str
    reason: str  # completes "The newer readings ..."
    findings: list[Finding]


class PumpDetail(Struct):
    pump: PumpRow
    forecast: Forecast
    unused_forecast: UnusedForecast | None
    past: list[PastMonth]
    health: GatewayHealth | None
    gateways: list[str]
    problems: PumpProblems
    set_aside: RejectedMessage | None  # its latest message, if that was rejected
    accepted_month: str | None
    drop_accepted: bool
    claims: list[Claim]  # empty unless several gateways have its id
    former_ids: list[str]


class GatewayModel(Struct):
    gateway_id: str
    model: str  # that of its newest forecast
    version: str | None  # None while it is offline, or has sent no health
    pumps: int
    issued_at: str


class ModelInUse(Struct):
    model: str
    version: str | None
    gateways: int  # 0 for the forecasts from meter data
    pumps: int


class Models(Struct):
    in_use: list[ModelInUse]
    gateways: list[GatewayModel]
