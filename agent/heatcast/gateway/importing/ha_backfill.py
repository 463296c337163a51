"""Fills what entity sources have missed from Home Assistant's statistics: at first, all of it.

The daemon runs this as a short-lived process. It reads the configuration as JSON on standard input,
and writes what it has to say as a JSON list.
"""

import math
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Container, Iterator

import msgspec
import numpy as np

from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream, configured_streams
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.arrays import Floats
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.plural import counted
from heatcast.gateway.home_assistant import statistics
from heatcast.gateway.home_assistant.connection import Connection, HomeAssistantError, connected
from heatcast.gateway.importing.ha_statistics import as_series, hourly_spans
from heatcast.gateway.importing.run import import_series
from heatcast.gateway.store import hours, streams
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.locks import sole_importer
from heatcast.gateway.store.settings import Setting
from heatcast.readings.counter import MAX_BRIDGE_S
from heatcast.readings.hours.build import ImportOptions

_READ_UNTIL_S = Setting("statistics until {}", int)  # by stream id
_WHOLE_S = 0.98 * HOUR_S
_FILLED = (*units.ELECTRIC_SIGNALS, units.OUTDOOR_TEMP)


def backfill(config: Config, database: Database, now_s: float) -> Iterator[str]:
    """Fill each pump's missed hours, and yield lines for the log.

    Raise HeatcastError if another try may do better.
    """
    keep_s = units.parse_duration_s(config.storage.keep)
    all_streams = configured_streams(config)
    with connected(config.home_assistant) as connection:
        known = statistics.catalogue(connection)
        for pump in config.pump:
            groups: dict[str, list[Stream]] = defaultdict(list)
            for stream in sorted(all_streams[pump.id], key=lambda each: each.rank):
                groups[stream.group].append(stream)
            # The best source comes first, and the others fill what it leaves.
            former = _former_sources(database, pump, groups)
            for group in groups.values():
                replaced = former.pop(units.kind_of(group[0].signal), [])
                if all(each.entity for each in group) and group[0].signal in _FILLED:
                    yield from _fill(
                        connection, known, database, pump, group, replaced, now_s, keep_s
                    )


def _former_sources(database: Database, pump: Pump, groups: Container[str]) -> dict[str, list[int]]:
    """Return the ids of streams that were backfilled and are no longer configured, by kind."""
    found = defaultdict(list)
    for stream_id, role in streams.roles(database, pump.id).items():
        if role.group not in groups and _READ_UNTIL_S.of(stream_id).read(database):
            found[units.kind_of(role.signal)].append(stream_id)
    return found


def _fill(
    connection: Connection,
    known: dict[str, statistics.Statistic],
    database: Database,
    pump: Pump,
    group: list[Stream],
    replaced: list[int],
    now_s: float,
    keep_s: float,
) -> Iterator[str]:
    """Import the missed hours of one group, whose entities add up, and yield lines for the log.

    Each hour is looked at once, so what is forgotten stays so.

    A group that takes the place of other entities is a correction, and reads its whole history.
    """
    signal, ids = group[0].signal, [stream.entity for stream in group]
    try:
        for entity in ids:
            statistics.check(connection, known, entity, signal)
    except HomeAssistantError as error:
        yield f"{pump.id}: no history, and outages stay gaps: {error}"
        return
    read_until_s = _READ_UNTIL_S.of(streams.register(database, pump.id, group[0]))
    oldest_s = hour_of(now_s - keep_s)
    done_s = oldest_s if replaced else max(read_until_s.read(database) or 0, oldest_s)
    # A counter's last row before that time may lie far back.
    from_s = max(done_s - MAX_BRIDGE_S * (signal == units.COUNTER), oldest_s)
    rows = statistics.hourly_rows(connection, ids, from_s, hour_of(now_s))
    all_spans = [hourly_spans(rows[entity], signal, pump.max_kw) for entity in ids]
    if not all(spans.size for spans in all_spans):
        return
    known_s = np.zeros(0) if replaced else _known_hours_s(database, pump, signal, from_s, all_spans)
    series = []
    for stream, spans in zip(group, all_spans, strict=True):
        start_s, end_s, _ = spans
        known_hours = np.searchsorted(known_s, end_s) - np.searchsorted(known_s, start_s)
        wanted = spans[:, (end_s > done_s) & (known_hours * HOUR_S < end_s - start_s)]
        wanted[2] *= stream.conversion.factor
        series.append(as_series(stream.entity, signal, wanted) if wanted.size else None)
    if all(series):
        options = ImportOptions(overwrite=True, keep_s=keep_s, trust_units=True, attended=False)
        try:
            outcome = import_series(database, pump, list(filter(None, series)), options, now_s)
        except InputFileError as error:
            yield f"{pump.id}: the statistics cannot be used: {error}"
            return
        yield f"{pump.id}: {counted(outcome.hours_stored, 'hour')} from {' + '.join(ids)}"
    read_until_s.write(database, int(min(spans[1, -1] for spans in all_spans)))
    for stream_id in replaced:
        _READ_UNTIL_S.of(stream_id).delete(database)


def _known_hours_s(
    database: Database, pump: Pump, signal: str, from_s: float, all_spans: list[Floats]
) -> Floats:
    """Return the starts of the hours that statistics would not improve.

    An hour's share of a longer span is only a guess, so they may improve that.
    """
    rows = hours.summaries(database, pump.id, from_s, math.inf, pump.max_kw)
    if signal == units.OUTDOOR_TEMP:
        return np.array([start_s for start_s, *_, temp_c in rows if temp_c is not None])
    # Power has gaps where a counter has none, so it does not replace the counter's shares.
    vague = Mark.SPREAD if signal == units.COUNTER else 0
    shares_s = np.array([start_s for start_s, _, _, marks, _ in rows if marks & vague])
    rises_s = np.concatenate([spans[0, spans[2] > 0] for spans in all_spans])
    whole_s = [start_s for start_s, _, covered_s, *_ in rows if covered_s >= _WHOLE_S]
    return np.setdiff1d(whole_s, [*_counted_hours_s(shares_s, rises_s)])


def _counted_hours_s(shares_s: Floats, rises_s: Floats) -> Iterator[float]:
    """Yield the hours of those gaps in which Home Assistant went on counting.

    After an outage of its own, it compiles the missed hours from the last state. They show a
    counter that stands still and then leaps, which is further from the truth than equal shares.
    """
    for gap_s in np.split(shares_s, np.flatnonzero(np.diff(shares_s) > HOUR_S) + 1):
        inner_s = gap_s[1:-1]
        if not inner_s.size or np.isin(inner_s, rises_s).any():
            yield from gap_s


def main() -> None:
    config = msgspec.json.decode(sys.stdin.buffer.read(), type=Config)
    try:
        with sole_importer(config.state_dir), Database(config.state_dir) as database:
            lines = list(backfill(config, database, time.time()))
    except (HeatcastError, sqlite3.Error, OSError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(lines))


if __name__ == "__main__":
    main()
