"""Books a file's series as streams of their own, beside the live ones, in one transaction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from heatcast.config.schema import Pump
from heatcast.config.streams import Stream
from heatcast.core import units
from heatcast.core.aggregates import EnergyHour, Mark, StreamHour
from heatcast.importing.booking import Options, book
from heatcast.importing.series import Series
from heatcast.ingest.recorder import Progress, Recorder
from heatcast.store import hours, streams
from heatcast.store.database import Database

_PREFIX = "import:"
_AFTER_LIVE_RANK, _BEFORE_LIVE_RANK = 10**6, -(10**6)  # beyond the rank of any live stream


@dataclass
class Outcome:
    readings: list[int] = field(default_factory=list)  # taken from each series
    hours_stored: int = 0
    energy_kwh: float = 0.0  # in those hours
    hours_kept: int = 0  # that had energy from elsewhere
    hours_incomplete: int = 0  # that lack one of the summed columns
    hours_pruned: int = 0


def import_series(
    database: Database, pump: Pump, all_series: Sequence[Series], options: Options, now_s: float
) -> Outcome:
    """Store all of the series or none, prune old hours, and say what changed."""
    # The slow part comes before the transaction, so that a running daemon hardly waits.
    recorders = []
    outcome = Outcome()
    for stream, series in zip(_streams(all_series, options.overwrite), all_series, strict=True):
        stream_id = None if options.overwrite else streams.find(database, pump.id, stream.name)
        load = partial(streams.read_firm_hour, database, pump.id, stream_id or -1)
        recorders.append(Recorder(stream, pump, Progress(), load))
        outcome.readings.append(book(recorders[-1], series, options, pump.max_kw, now_s))

    with database.transaction(sync=True):
        by_hour: dict[int, dict[int, StreamHour]] = defaultdict(dict)
        ids = [streams.register(database, pump.id, recorder.stream) for recorder in recorders]
        for stream_id, recorder in zip(ids, recorders, strict=True):
            for start_s, hour in recorder.hours.items():
                if hour:
                    by_hour[start_s][stream_id] = hour
                if isinstance(hour, EnergyHour):
                    hour.marks |= int(Mark.IMPORTED)
        roles = streams.roles(database, pump.id)
        changed = set()
        with_energy = set()
        for start_s, new in by_hour.items():
            stored = streams.read_hour(database, pump.id, start_s)
            if options.overwrite:
                for stream_id in _replaced_imports(stored, new, roles):
                    streams.write_hours(database, pump.id, stream_id, {start_s: EnergyHour()}, {})
            elif _energy_ids(new) and _energy_ids(stored) - set(ids):
                new = {i: hour for i, hour in new.items() if not isinstance(hour, EnergyHour)}
                outcome.hours_kept += 1
            written = {i: hour for i, hour in new.items() if hour != stored.get(i)}
            for stream_id, hour in written.items():
                streams.write_hours(database, pump.id, stream_id, {start_s: hour}, {})
                changed.add(start_s)
            if _energy_ids(written):
                with_energy.add(start_s)
        hours.update_summaries(database, pump.id, changed, pump.max_kw)
        outcome.hours_pruned = hours.prune(database, pump.id, options.keep_s)
        rows = hours.summaries(database, pump.id, min(changed, default=0), math.inf, pump.max_kw)
    outcome.hours_stored = sum(row[0] in changed for row in rows)
    for start_s, kwh, covered_s, marks, _ in rows:
        if start_s in with_energy:
            if marks & Mark.IMPORTED:
                outcome.energy_kwh += kwh
            if not covered_s:
                outcome.hours_incomplete += 1
    return outcome


def _streams(all_series: Sequence[Series], overwrite: bool) -> list[Stream]:
    """Named by role, not by file, so that a second import finds what the first has booked."""
    signals = [series.mapping.signal for series in all_series]
    prefix = f"{_PREFIX}over:" if overwrite else _PREFIX
    found = []
    for number, signal in enumerate(signals):
        electric = signal in units.ELECTRIC_SIGNALS
        part = signals[:number].count(signal)
        group = f"{prefix}{signal}:{signals.count(signal) if electric else part}"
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


def _energy_ids(hour: dict[int, StreamHour]) -> set[int]:
    return {i for i, part in hour.items() if isinstance(part, EnergyHour) and part.seconds}


def _replaced_imports(
    stored: dict[int, StreamHour], new: dict[int, StreamHour], roles: dict[int, streams.Role]
) -> list[int]:
    """The streams of earlier imports that `new` replaces in an hour. Live data stays, outranked."""

    def kind(stream_id: int) -> str:
        signal = roles[stream_id].signal
        return units.ENERGY if signal in units.ELECTRIC_SIGNALS else signal

    earlier = [i for i in stored.keys() - new.keys() if roles[i].group.startswith(_PREFIX)]
    return [stream_id for stream_id in earlier if kind(stream_id) in map(kind, new)]
