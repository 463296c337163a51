"""Keeps the summaries of a pump's hours up to date, reads them, and prunes old hours."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.timestamps import DAY_S
from heatcast.gateway.store import estimates, streams
from heatcast.gateway.store.combine import PumpHour, combine
from heatcast.gateway.store.database import Database

_WEEK_HOURS = 168
# This share of a kWh or a °C is far finer than any meter, and exact in binary.
COLUMN_UNIT = 2**-24
NO_TEMP_C = -1000
_IN_RANGE = "FROM hour WHERE pump = ? AND start_s >= ? AND start_s < ?"

# A row is (start_s, energy_kwh, covered_s, marks, temp_c). It is a plain tuple, since a forecast
# reads thousands and naming them is slow.
HourRow = tuple[int, float, int, int, float | None]


def update_summaries(
    database: Database, pump_id: str, starts_s: Iterable[int], max_kw: float
) -> None:
    """Bring these hours' summaries into line with their streams."""
    roles = streams.roles(database, pump_id)
    for start_s in starts_s:
        if not (hours := streams.read_hour(database, pump_id, start_s)):
            database.query("DELETE FROM hour WHERE pump = ? AND start_s = ?", pump_id, start_s)
            continue
        hour = combine(hours, roles, max_kw)
        values = (pump_id, *summary_row(start_s, hour), hour.known_s)
        write_summaries(database, "VALUES (?, ?, ?, ?, ?, ?, ?)", *values)


def write_summaries(database: Database, selection: str, *values: object) -> None:
    """Store the rows that this SQL gives: the pump, a HourRow and its `known_s`."""
    database.query(
        f"INSERT INTO hour {selection} ON CONFLICT (pump, start_s) DO UPDATE "
        "SET energy_kwh = excluded.energy_kwh, covered_s = excluded.covered_s, "
        "marks = excluded.marks, temp_c = excluded.temp_c, known_s = excluded.known_s",
        *values,
    )


def summaries(
    database: Database,
    pump_id: str,
    from_s: float,
    to_s: float,
    max_kw: float,
    as_then: bool = False,
) -> list[HourRow]:
    """Return the hours that start in the range, in time order.

    `as_then` leaves out what readings from `to_s` on revealed.
    """
    rows: list[HourRow] = database.query(
        f"SELECT start_s, energy_kwh, covered_s, marks, temp_c {_IN_RANGE} ORDER BY start_s",
        *(pump_id, from_s, to_s),
    )
    if not as_then:
        return rows
    revised = {row[0]: row for row in as_known_at(database, pump_id, from_s, to_s, max_kw)}
    return [revised.get(row[0], row) for row in rows]


def as_known_at(
    database: Database, pump_id: str, from_s: float, to_s: float, max_kw: float
) -> list[HourRow]:
    """Return the hours in the range that readings from `to_s` on changed, as they were before."""
    roles = streams.roles(database, pump_id)
    return [
        summary_row(
            start_s, combine(streams.read_hour(database, pump_id, start_s), roles, max_kw, to_s)
        )
        for start_s in revised_since(database, pump_id, from_s, to_s)
    ]


def revised_since(database: Database, pump_id: str, from_s: float, to_s: float) -> list[int]:
    """Return the starts of the hours in the range that readings from `to_s` on changed."""
    revised = f"SELECT start_s {_IN_RANGE} AND known_s >= ?3"
    return [start_s for (start_s,) in database.query(revised, pump_id, from_s, to_s)]


def summary_columns(database: Database, pump_id: str, from_s: float, to_s: float) -> list[str]:
    """Return the columns of `summaries`, each as one text of whole numbers, in no set order.

    For a year, that takes half as long as rows do. Energy and temperature are in `COLUMN_UNIT`s.
    """
    columns = (
        "start_s",
        f"CAST(energy_kwh * {1 / COLUMN_UNIT:.0f} + 0.5 AS INTEGER)",
        "covered_s",
        "marks",
        f"CAST(coalesce(temp_c, {NO_TEMP_C}) * {1 / COLUMN_UNIT:.0f} AS INTEGER)",
    )
    joined = ", ".join(f"coalesce(group_concat({column}), '')" for column in columns)
    return list(database.query(f"SELECT {joined} {_IN_RANGE}", pump_id, from_s, to_s)[0])


def newest_energy_s(database: Database, pump: Pump, before_s: float) -> int | None:
    """Return the start of the last hour with an energy reading, or any that a virtual meter has."""
    return database.integer(
        "SELECT start_s FROM hour WHERE pump = ? AND start_s < ? AND (covered_s OR ?) "
        "ORDER BY start_s DESC LIMIT 1",
        *(pump.id, before_s, pump.virtual_meter is not None),
    )


def details(
    database: Database,
    pump_id: str,
    max_kw: float,
    from_s: float = 0,
    to_s: float = math.inf,
    before_s: float = math.inf,
) -> Iterator[tuple[int, PumpHour]]:
    """Yield each hour that starts in the range, with its peak and all of its channels.

    `before_s` leaves out what readings from then on revealed.
    """
    roles = streams.roles(database, pump_id)
    in_order = f"SELECT start_s {_IN_RANGE} ORDER BY start_s"
    for (start_s,) in database.query(in_order, pump_id, from_s, to_s):
        stored = streams.read_hour(database, pump_id, start_s)
        yield start_s, combine(stored, roles, max_kw, before_s)


class Use(NamedTuple):
    """Holds what a pump used between two times, and how much of that time is known."""

    kwh: float | None  # the energy in the time that is known, or None if no time is
    coverage: float
    estimated_kwh: float  # the virtual meter's part of `kwh`


def use_between(
    database: Database, pump: Pump, from_s: float, to_s: float, *, until_now: bool = False
) -> Use:
    """Return what the pump used between two times.

    An hour that an edge divides counts in proportion, and one that is suspect is a gap.

    `until_now` says that the last hour is still running, so all that it holds is before `to_s`.
    """
    first_s = hour_of(from_s)
    estimated = estimates.between(database, pump.id, first_s, to_s + HOUR_S)
    total_kwh = estimated_kwh = known_s = 0.0
    for start_s, kwh, covered_s, marks, _ in summaries(
        database, pump.id, first_s, to_s, pump.max_kw
    ):
        length_s = min(HOUR_S, to_s - start_s) if until_now else HOUR_S
        share = (min(start_s + HOUR_S, to_s) - max(start_s, from_s)) / length_s
        if not estimates.lacks_measurement(covered_s, marks):
            total_kwh += share * kwh
            known_s += share * covered_s
        elif pump.virtual_meter and start_s in estimated:
            estimated_kwh += share * estimated[start_s]
            known_s += share * HOUR_S
    if known_s <= 0:
        return Use(None, 0.0, 0.0)
    return Use(total_kwh + estimated_kwh, min(known_s / (to_s - from_s), 1), estimated_kwh)


def prune(database: Database, pump_id: str, keep_s: float) -> int:
    """Drop hours from more than `keep_s` before the newest one, and return how many."""
    # A wrong clock must not wipe the past, so hours after a break count once they fill a week.
    # Hours that one reading was spread over do not count.
    newest = database.query(
        "SELECT start_s FROM hour WHERE pump = ? AND NOT marks & ? ORDER BY start_s DESC LIMIT ?",
        *(pump_id, int(Mark.SPREAD_OVER_DAYS), _WEEK_HOURS),
    )
    if len(newest) < _WEEK_HOURS:
        return 0
    (newest_s,) = newest.pop()
    while newest and newest[-1][0] - newest_s <= DAY_S:
        (newest_s,) = newest.pop()
    cutoff_s = newest_s + HOUR_S - keep_s
    database.query("DELETE FROM stream_hour WHERE pump = ? AND start_s < ?", pump_id, cutoff_s)
    database.query("DELETE FROM month_forecast WHERE pump = ? AND issued_s < ?", pump_id, cutoff_s)
    dropping = "DELETE FROM hour WHERE pump = ? AND start_s < ? RETURNING 1"
    return len(database.query(dropping, pump_id, cutoff_s))


def summary_row(start_s: int, hour: PumpHour) -> HourRow:
    """Return an hour as the summary table holds it."""
    return start_s, hour.energy_kwh, hour.covered_s, int(hour.marks), hour.temp_c
