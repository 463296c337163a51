"""What `report` and the API give of the track record. docs/track-record.md describes the fields."""

from typing import Literal

from msgspec import Struct

# What a forecast's model had learned from, that it could not have known at the time.
TrainedOn = Literal["these_readings", "later_data"]


class RecordPeak(Struct):
    """The highest hour of the pumps that have hourly readings. It is always from hindsight."""

    pumps: int
    forecast_kw: float
    measured_kw: float
    measured_at: str
    error_percent: float | None


class RecordMonth(Struct):
    """The same pumps, as forecast at the month's start and as measured."""

    month: str
    pumps: int
    hindsight_pumps: int
    trained_on: TrainedOn | None
    p10_kwh: float
    p50_kwh: float
    p90_kwh: float
    measured_kwh: float
    error_percent: float | None
    inside: bool
    pumps_inside: int
    peak: RecordPeak | None

    @property
    def made(self) -> str:
        """When its energy was forecast, in words."""
        if not self.hindsight_pumps:
            return "at the time"
        return "in hindsight" if self.hindsight_pumps == self.pumps else "partly in hindsight"


class Score(Struct):
    """Errors are summed over the months, as a share of all that was measured."""

    months: int
    error_percent: float | None
    bias_percent: float | None
    months_inside: int
    inside_percent: float | None
    peak_months: int
    peak_error_percent: float | None
    peak_bias_percent: float | None


class FeederRecord(Struct):
    feeder: str | None
    pumps: int  # on the feeder now, whether or not they could be compared
    score: Score
    months: list[RecordMonth]


class TrackRecord(Struct):
    score: Score
    feeders: list[FeederRecord]
    notes: list[str]
