"""Books a file's series as streams of their own, beside the live ones, in one transaction."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from heatcast import units
from heatcast.aggregates import HOUR_S, EnergyHour, Mark, StreamHour
from heatcast.config.schema import Pump
from heatcast.config.streams import Stream
from heatcast.errors import InputFileError
from heatcast.importing.intervals import row_spans_s
from heatcast.importing.series import Series
from heatcast.ingest.counter import MAX_BRIDGE_S
from heatcast.ingest.decode import MAX_AHEAD_S, Reason, Rejected
from heatcast.ingest.recorder import Progress, Recorder
from heatcast.store import hours, streams
from heatcast.store.database import Database
from heatcast.timestamps import iso

_PREFIX = "import:"
_AFTER_LIVE_RANK, _BEFORE_LIVE_RANK = 10**6, -(10**6)
ALREADY_IMPORTED = "their time is already imported"


@dataclass(frozen=True)
class Options:
    stamps_end: bool = False
    interval_s: float | None = None
    overwrite: bool = False


@dataclass
class Outcome:
    """`skipped` and `notes` of each series are completed in place."""

    readings: list[int]  # taken from each series
    hours_stored: int = 0
    energy_kwh: float = 0.0  # in those hours
    hours_kept: int = 0  # that had energy from elsewhere
    hours_incomplete: int = 0  # that lack one of the summed columns
    hours_pruned: int = 0


def import_series(
    database: Database,
    pump: Pump,
    all_series: Sequence[Series],
    options: Options,
    keep_s: float,
    now_s: float,
) -> Outcome:
    # The slow part comes before the transaction, so that a running daemon hardly waits.
    recorders = []
    for stream in _streams(all_series, options.overwrite):
        stream_id = None if options.overwrite else streams.find(database, pump.id, stream.name)
        load = partial(streams.read_firm_hour, database, pump.id, stream_id or -1)
        recorders.append(Recorder(stream, pump, Progress(), load))
    outcome = Outcome(
        [
            _record(r, s, options, pump.max_kw, now_s)
            for r, s in zip(recorders, all_series, strict=True)
        ]
    )

    with database.transaction():
        ids = [streams.register(database, pump.id, recorder.stream) for recorder in recorders]
        roles = streams.roles(database, pump.id)
        changed, with_energy = set(), set()
        for start_s in sorted({start_s for recorder in recorders for start_s in recorder.hours}):
            stored = streams.read_hour(database, pump.id, start_s)
            new = {
                i: r.hours[start_s]
                for i, r in zip(ids, recorders, strict=True)
                if r.hours.get(start_s)
            }
            if options.overwrite:
                _drop_earlier_imports(database, pump.id, start_s, stored, new, roles)
            elif _energy_ids(new) and _energy_ids(stored) - set(ids):
                new = {i: hour for i, hour in new.items() if not isinstance(hour, EnergyHour)}
                outcome.hours_kept += 1
            for stream_id, hour in new.items():
                if isinstance(hour, EnergyHour):
                    hour.marks |= int(Mark.IMPORTED)
                if hour != stored.get(stream_id):
                    streams.write_hours(database, pump.id, stream_id, {start_s: hour}, {})
                    changed.add(start_s)
                    if isinstance(hour, EnergyHour) and hour.seconds:
                        with_energy.add(start_s)
        hours.settle(database, pump.id, changed, pump.max_kw)
        outcome.hours_pruned = hours.prune(database, pump.id, keep_s)
        rows = hours.summaries(database, pump.id, min(changed, default=0), math.inf, pump.max_kw)
    outcome.hours_stored = sum(row[0] in changed for row in rows)
    for start_s, kwh, covered_s, marks, _ in rows:
        if start_s in with_energy:
            outcome.energy_kwh += kwh * bool(marks & Mark.IMPORTED)
            outcome.hours_incomplete += not covered_s
    return outcome


def _streams(all_series: Sequence[Series], overwrite: bool) -> list[Stream]:
    """Named by role, not by file, so that a second import finds what the first has booked."""
    signals = [series.mapping.signal for series in all_series]
    found = []
    for number, signal in enumerate(signals):
        electric, part = signal in units.ELECTRIC_SIGNALS, signals[:number].count(signal)
        group = (
            f"{_PREFIX}{'over:' * overwrite}{signal}:{signals.count(signal) if electric else part}"
        )
        rank = units.ELECTRIC_SIGNALS.index(signal) if electric else part
        found.append(
            Stream(
                signal=signal,
                topic="",
                conversion=units.Conversion(1),
                group=group,
                name=f"{group}:{part}",
                rank=rank + (_BEFORE_LIVE_RANK if overwrite else _AFTER_LIVE_RANK),
                parts=signals.count(signal),
            )
        )
    return found


def _record(
    recorder: Recorder, series: Series, options: Options, max_kw: float, now_s: float
) -> int:
    signal, taken = series.mapping.signal, 0
    if series.time_s[len(series.time_s) // 2] > now_s + MAX_AHEAD_S:
        raise InputFileError(f"most rows are dated in the future, up to {iso(series.time_s[-1])}")
    starts_s = ends_s = series.time_s
    if signal != units.COUNTER:
        starts_s, ends_s = row_spans_s(series, options.stamps_end, options.interval_s)
    refused: Counter[str] = Counter()
    first_refusal = ""
    for start_s, end_s, value in zip(
        map(float, starts_s), map(float, ends_s), map(float, series.values), strict=True
    ):
        try:
            if start_s > now_s + MAX_AHEAD_S:
                raise Rejected(Reason.BAD_TIME, "it is in the future")
            if not math.isnan(value):
                _add(recorder, start_s, end_s, value)
                taken += 1
        except Rejected as rejection:
            if rejection.reason == Reason.REPEATED:
                series.skipped[ALREADY_IMPORTED] += 1
            elif not math.isnan(value):
                refused[rejection.reason.value] += 1
                first_refusal = first_refusal or str(rejection)
    recorder.finish(now_s)
    series.skipped += refused
    if signal == units.COUNTER and (np.diff(series.time_s) > MAX_BRIDGE_S).any():
        series.notes.append(f"readings over {MAX_BRIDGE_S // 86400} days apart leave a gap")
    if signal not in (*units.ELECTRIC_SIGNALS, units.OUTDOOR_TEMP):
        series.notes.append(f"{signal} is only stored; forecasts use outdoor_temp")
    stuck = signal == units.COUNTER and _is_no_counter(series, max_kw)
    if stuck or refused.total() > max(
        0.2 * (taken + series.skipped[ALREADY_IMPORTED]), min(taken, 3)
    ):
        cause = (
            "it does not count up as a meter could"
            if stuck
            else f"{refused.total():,} rows are refused ({first_refusal})"
        )
        raise InputFileError(
            f"column {series.mapping.column!r} cannot be {signal} in that unit: {cause}. "
            "Check the signal, the unit and the pump's max_kw"
        )
    return taken


def _add(recorder: Recorder, start_s: float, end_s: float, value: float) -> None:
    signal = recorder.stream.signal
    if signal in (units.POWER, units.ENERGY):
        recorder.add_interval(
            start_s, end_s, value * ((end_s - start_s) / HOUR_S if signal == units.POWER else 1)
        )
        return
    recorder.add(value, start_s, start_s)
    for later in range(1, round((end_s - start_s) / HOUR_S)):  # a daily mean stands for each hour
        recorder.add(value, start_s + later * HOUR_S, start_s)


def _is_no_counter(series: Series, max_kw: float) -> bool:
    """A column that often falls or mostly leaps is something else, or in another unit."""
    known = ~np.isnan(series.values)
    rises_kwh, hours_apart = np.diff(series.values[known]), np.diff(series.time_s[known]) / HOUR_S
    moves = np.count_nonzero(rises_kwh)
    leaps = rises_kwh > max_kw * np.maximum(hours_apart, 0.25)
    falls = (rises_kwh < 0).sum()
    return bool((moves >= 8 and falls > moves / 4) or (moves >= 3 and leaps.sum() > moves / 2))


def _energy_ids(hour: dict[int, StreamHour]) -> set[int]:
    return {i for i, part in hour.items() if isinstance(part, EnergyHour) and part.seconds}


def _drop_earlier_imports(
    database: Database,
    pump_id: str,
    start_s: int,
    stored: dict[int, StreamHour],
    new: dict[int, StreamHour],
    roles: dict[int, streams.Role],
) -> None:
    """Live data stays, outranked."""

    def kind(stream_id: int) -> str:
        signal = roles[stream_id].signal
        return units.ENERGY if signal in units.ELECTRIC_SIGNALS else signal

    for stream_id in stored.keys() - new.keys():
        if roles[stream_id].group.startswith(_PREFIX) and kind(stream_id) in map(kind, new):
            streams.write_hours(database, pump_id, stream_id, {start_s: EnergyHour()}, {})
