"""Turns Home Assistant's long-term statistics into series."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from heatcast.config.schema import HomeAssistant
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import HeatcastError
from heatcast.core.terminal import progress_bar, table
from heatcast.gateway.home_assistant import statistics
from heatcast.gateway.home_assistant.connection import connected
from heatcast.readings.counter import MAX_BRIDGE_S
from heatcast.readings.series import ColumnSpec, Series, SeriesChunk

_LISTED = 15  # The table lists this many sensors for each signal.
# If this share of a counter's rises follow a still hour, it is updated only now and then.
_RARELY_SHARE = 0.9


def likely_sensors(settings: HomeAssistant) -> str:
    """Return a table of the sensors that could be imported, for a user who has named none."""
    with connected(settings) as connection:
        found = statistics.likely(statistics.catalogue(connection))
    if not found:
        return "Home Assistant has no statistics of energy, power or temperature."
    counts: Counter[str] = Counter()
    rows = []
    for signal, each in found:
        counts[signal] += 1
        if counts[signal] <= _LISTED:
            unit = each.statistics_unit_of_measurement or ""
            rows.append([f"--column {each.statistic_id}={signal}", unit, each.name or ""])
    more = [f"and {n - _LISTED} more for {signal}" for signal, n in counts.items() if n > _LISTED]
    return "\n".join(["Choose the pump's among these, the likeliest first:", table(rows), *more])


def read_statistics(
    settings: HomeAssistant, specs: Sequence[ColumnSpec], keep_s: float, max_kw: float
) -> list[Series]:
    """Return a series for each spec, whose column is an entity, or raise HeatcastError."""
    if len({(m.column.lower(), m.signal) for m in specs}) < len(specs):
        raise HeatcastError("the same --column is given twice, which would count it twice")
    ids = [spec.column.lower() for spec in specs]
    to_s = hour_of(time.time())
    from_s = hour_of(to_s - keep_s)
    with connected(settings) as connection:
        known = statistics.catalogue(connection)
        for entity, spec in zip(ids, specs, strict=True):
            statistics.check(connection, known, entity, spec.signal)
        with progress_bar("Reading statistics", to_s - from_s) as advance:
            rows = statistics.hourly_rows(connection, ids, from_s, to_s, advance)
    found = []
    for entity, spec in zip(ids, specs, strict=True):
        spans = hourly_spans(rows[entity], spec.signal, max_kw)
        if not spans.size:
            raise HeatcastError(f"{entity} has no whole hour of statistics yet")
        # Only the factor applies, since Home Assistant knows the unit itself.
        spans[2] *= units.split_factor(spec.unit)[0] or 1
        found.append(as_series(entity, spec.signal, spans))
    return found


def hourly_spans(rows: list[statistics.Row], signal: str, max_kw: float) -> Floats:
    """Return an array of three rows: the starts, the ends, and the kWh, kW or °C between them."""
    start_s, mean, total, change = (
        np.array([getattr(row, name) for row in rows], dtype=float)
        for name in ("start", "mean", "sum", "change")
    )
    start_s /= 1000
    if signal not in (units.COUNTER, units.ENERGY):
        return np.array([start_s, start_s + HOUR_S, mean])[:, ~np.isnan(mean)]
    end_s, total_kwh = np.array([start_s + HOUR_S, total])[:, ~np.isnan(total)]
    # Nothing came before the first row, so its hour began at zero.
    if len(end_s) and change[0] == total[0]:
        end_s, total_kwh = np.append(start_s[0], end_s), np.append(0, total_kwh)
    timely = ~_are_delayed(end_s, total_kwh, max_kw)
    end_s, total_kwh = end_s[timely], total_kwh[timely]
    # A row after a gap carries the whole gap.
    return np.array([end_s[:-1], end_s[1:], np.diff(total_kwh)])[:, np.diff(end_s) <= MAX_BRIDGE_S]


def as_series(entity: str, signal: str, spans: Floats) -> Series:
    """Return the spans as a series.

    Each span becomes a row at its end, after a row without a value where a gap ends.
    """
    start_s, end_s, values = spans
    time_s = np.union1d(start_s, end_s)
    chunk = SeriesChunk(time_s, np.full(len(time_s), np.nan))
    chunk.values[np.searchsorted(time_s, end_s)] = values
    signal = units.ENERGY if signal == units.COUNTER else signal
    spec = ColumnSpec(entity, signal, {units.ENERGY: "kWh", units.POWER: "kW"}.get(signal))
    return Series(spec, lambda: iter([chunk]), since_previous_row=True)


def _are_delayed(end_s: Floats, total_kwh: Floats, max_kw: float) -> Flags:
    """Flag the hours in which a counter only seemed to stand still, as behind a vendor's cloud."""
    kw = np.diff(total_kwh, prepend=np.nan) * HOUR_S / np.diff(end_s, prepend=np.nan)
    still: Flags = kw == 0
    moves = np.flatnonzero(~still)
    if len(moves) > 3 and still[moves[1:] - 1].mean() > _RARELY_SHARE:
        return still
    next_kw = np.append(kw[moves], 0)[np.searchsorted(moves, np.arange(len(kw)))]
    return np.asarray(still & (next_kw > max_kw))
