"""Sets what was forecast for each feeder's past months beside what was measured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from heatcast.core.timestamps import iso
from heatcast.operator.db.packed import TRACK_RECORD_MONTHS
from heatcast.operator.planning import energy
from heatcast.operator.report import past_months
from heatcast.operator.report.meters.coverage import counted_for
from heatcast.operator.report.past_months import PastMonths, PumpMonth
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.track_record import (
    FeederTrackRecord,
    Score,
    TrackRecord,
    TrackRecordMonth,
    TrackRecordPeak,
    TrainedOn,
)

_SLACK_KWH = 0.5  # so that a pump which is off can lie inside its range
_LEAST_MEASURED = 0.01  # kWh or kW; below this, an error in percent means nothing
_HINDCAST_NOTE = (
    "Peaks, and the months so marked, were forecast in hindsight, from the data before each month."
)
_TRAINED_ON: dict[TrainedOn, str] = {  # the more serious one first
    "these_readings": "The model was trained on these very pumps and months, "
    "which flatters the figures from hindsight.",
    "later_data": "The model was trained on data from these months or later ones. "
    "If that had these pumps or their weather, it flatters the figures from hindsight.",
}


def track_record(connection: Connection, roster: Roster, keys: Iterable[str]) -> TrackRecord:
    """Return the track record of the feeders with these keys, for the pumps now below them.

    The overall score leaves out a parent whose children are there too.
    """
    former_ids = defaultdict(list)
    for old, present in roster.successors.items():
        former_ids[present].append(old)

    feeders, keys, tree = [], sorted(set(keys)), roster.grid.tree
    for key in keys:
        counted = counted_for(roster, key)
        indices = counted.indices
        # A pump that is a thousand times too large would hide the others in the track record.
        ids = roster.pumps.id[roster.sized(indices)].tolist()
        past = PastMonths(connection, {own: id for id in ids for own in (id, *former_ids[id])})
        compared = (_month(name, pumps) for name in past.names() if (pumps := past.pumps(name)))
        months = list(islice(compared, TRACK_RECORD_MONTHS))[::-1]
        name = roster.names[key] if key else None
        count = len(indices) + len(counted.unreported)
        feeders.append(FeederTrackRecord(name, count, _score(months), months))
    parents = set(tree.with_ancestors(tree.parents[key] for key in keys if key in tree.parents))
    lowest = (feeder for key, feeder in zip(keys, feeders, strict=True) if key not in parents)
    months = [month for feeder in lowest for month in feeder.months]
    return TrackRecord(_score(months), feeders, _notes(months))


def _month(name: str, pumps: Sequence[PumpMonth]) -> TrackRecordMonth:
    forecasts = np.concatenate([pump.forecast for pump in pumps])
    total = energy.month_energies(energy.total(forecasts))
    p10_kwh, p50_kwh, p90_kwh = total["quantiles_kwh"][0].tolist()
    measured_kwh = round(sum(pump.measured_kwh for pump in pumps), 2)
    own_ranges_kwh = forecasts["quantiles_kwh"].tolist()
    return TrackRecordMonth(
        month=name,
        pumps=len(pumps),
        hindsight_pumps=sum(pump.is_hindcast for pump in pumps),
        trained_on=_most_serious(
            pump.hindcast_row.trained_on for pump in pumps if pump.hindcast_row
        ),
        p10_kwh=p10_kwh,
        p50_kwh=p50_kwh,
        p90_kwh=p90_kwh,
        measured_kwh=measured_kwh,
        error_percent=_percent(p50_kwh - measured_kwh, measured_kwh),
        inside=_is_inside(measured_kwh, p10_kwh, p90_kwh),
        pumps_inside=sum(
            _is_inside(pump.measured_kwh, low_kwh, high_kwh)
            for pump, (low_kwh, _, high_kwh) in zip(pumps, own_ranges_kwh, strict=True)
        ),
        peak=_peak(pumps),
    )


def _peak(pumps: Sequence[PumpMonth]) -> TrackRecordPeak | None:
    rows = [
        pump.hindcast_row for pump in pumps if pump.hindcast_row and pump.hindcast_row.hourly_kw
    ]
    if not rows or (measured := past_months.measured_peak(rows)) is None:
        return None
    measured_kw, at_s = measured
    forecast_kw = past_months.forecast_peak_kw(rows)
    error = _percent(forecast_kw - measured_kw, measured_kw)
    return TrackRecordPeak(
        len(rows), round(forecast_kw, 2), round(measured_kw, 2), iso(at_s), error
    )


def _score(months: Sequence[TrackRecordMonth]) -> Score:
    peaks = [month.peak for month in months if month.peak]
    inside = sum(month.inside for month in months)
    return Score(
        len(months),
        *_error_and_bias([(month.p50_kwh, month.measured_kwh) for month in months]),
        inside,
        _percent(inside, len(months)),
        len(peaks),
        *_error_and_bias([(peak.forecast_kw, peak.measured_kw) for peak in peaks]),
    )


def _error_and_bias(pairs: Sequence[tuple[float, float]]) -> tuple[float | None, float | None]:
    """Return the absolute and the signed error of (forecast, measured) pairs, in percent."""
    misses = [forecast - measured for forecast, measured in pairs]
    total = sum(measured for _, measured in pairs)
    return _percent(sum(map(abs, misses)), total), _percent(sum(misses), total)


def _notes(months: Sequence[TrackRecordMonth]) -> list[str]:
    notes = [_HINDCAST_NOTE] if any(month.hindsight_pumps or month.peak for month in months) else []
    if trained_on := _most_serious(month.trained_on for month in months):
        notes.append(_TRAINED_ON[trained_on])
    return notes


def _most_serious(kinds: Iterable[TrainedOn | None]) -> TrainedOn | None:
    found = set(kinds)
    return next((kind for kind in _TRAINED_ON if kind in found), None)


def _is_inside(kwh: float, low_kwh: float, high_kwh: float) -> bool:
    return low_kwh - _SLACK_KWH <= kwh <= high_kwh + _SLACK_KWH


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) + 0.0 if whole >= _LEAST_MEASURED else None
