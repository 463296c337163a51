"""Defines what `report` and the API give of the track record.

docs/reference/outputs.md describes the fields.
"""

from typing import Literal

from msgspec import Struct

# This names what a forecast's model was trained on that it could not have known at the time.
TrainedOn = Literal["these_readings", "later_data"]


class TrackRecordPeak(Struct):
    """Holds a month's highest hour, hindcast and measured, of the pumps with hourly readings."""

    pumps: int
    forecast_kw: float
    measured_kw: float
    measured_at: str
    error_percent: float | None


class TrackRecordMonth(Struct):
    """Holds one month of the same pumps, as forecast at its start and as measured."""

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
    peak: TrackRecordPeak | None

    @property
    def made(self) -> str:
        """Return in words when the month's energy was forecast."""
        if not self.hindsight_pumps:
            return "at the time"
        return "in hindsight" if self.hindsight_pumps == self.pumps else "partly in hindsight"


class Score(Struct):
    """Holds the errors summed over the months, as percentages of all that was measured."""

    months: int
    error_percent: float | None
    bias_percent: float | None
    months_inside: int
    inside_percent: float | None
    peak_months: int
    peak_error_percent: float | None
    peak_bias_percent: float | None


class FeederTrackRecord(Struct):
    feeder: str | None
    pumps: int  # on the feeder now, whether or not they could be compared
    score: Score
    months: list[TrackRecordMonth]


class TrackRecord(Struct):
    score: Score
    feeders: list[FeederTrackRecord]
    notes: list[str]
