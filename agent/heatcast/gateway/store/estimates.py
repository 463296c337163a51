"""Stores the virtual meter's estimates apart, so that none can pass for a measurement."""

from collections.abc import Mapping

from heatcast.core.aggregates import HOUR_S, Mark
from heatcast.gateway.store.database import Database


def claim(database: Database, pump_id: str, basis: bytes, until_s: int, hours: int) -> range | None:
    """Claim the next hours to estimate, and return their span in seconds, if there are any.

    A new `basis`, such as another model, starts afresh.
    """
    with database.transaction():
        progress = "SELECT done_s FROM estimate_progress WHERE pump = ? AND basis = ?"
        if (done_s := database.integer(progress, pump_id, basis)) is None:
            done_s = 0
            database.query("DELETE FROM estimate WHERE pump = ?", pump_id)
        first_s = database.integer(
            "SELECT min(start_s) FROM hour WHERE pump = ? AND start_s >= ?", pump_id, done_s
        )
        if first_s is None or first_s >= until_s:
            return None
        span = range(first_s, min(first_s + hours * HOUR_S, until_s))
        database.query(
            "REPLACE INTO estimate_progress VALUES (?, ?, ?, ?)", pump_id, basis, done_s, span.stop
        )
    return span


def save(
    database: Database, pump_id: str, basis: bytes, span: range, kwh_by_hour: Mapping[int, float]
) -> None:
    """Store the estimates of a claimed span.

    Hours that changed since the claim have lowered `claimed_s`, and so come up again.
    """
    with database.transaction():
        if not database.query(
            "UPDATE estimate_progress SET done_s = min(claimed_s, ?) "
            "WHERE pump = ? AND basis = ? RETURNING 1",
            *(span.stop, pump_id, basis),
        ):
            return
        database.query(
            "DELETE FROM estimate WHERE pump = ? AND start_s >= ? AND start_s < ?",
            *(pump_id, span.start, span.stop),
        )
        for start_s, kwh in kwh_by_hour.items():
            if start_s in span:
                database.query("INSERT INTO estimate VALUES (?, ?, ?)", pump_id, start_s, kwh)


def between(database: Database, pump_id: str, from_s: float, to_s: float) -> dict[int, float]:
    """Return the estimated kWh of each whole hour in the range, by its start.

    The hours may also have been measured.
    """
    return dict(
        database.query(
            "SELECT start_s, energy_kwh FROM estimate WHERE pump = ? AND start_s BETWEEN ? AND ?",
            *(pump_id, from_s, to_s - HOUR_S),
        )
    )


def newest_s(database: Database, pump_id: str, before_s: float) -> int | None:
    """Return the start of the last estimated hour that has ended by then."""
    return database.integer(
        "SELECT max(start_s) FROM estimate WHERE pump = ? AND start_s <= ?",
        *(pump_id, before_s - HOUR_S),
    )


def lacks_measurement(covered_s: int, marks: int) -> bool:
    """Return whether an estimate should stand in for this hour."""
    return not covered_s or bool(marks & Mark.SUSPECT)
