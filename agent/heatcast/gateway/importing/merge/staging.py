"""Holds an import in SQLite's temporary tables, which live in a file and lock nobody out.

All that is slow happens there. The database itself is then changed by a few statements.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Self

from heatcast.core.aggregates import Mark, StreamHour
from heatcast.gateway.store import hours, streams
from heatcast.gateway.store.combine import PumpHour
from heatcast.gateway.store.database import Database

_TABLES = {
    # This holds the file's hours, by the number of their series.
    "booked": "(start_s INTEGER, part INTEGER, data, PRIMARY KEY (start_s, part))",
    # This holds what was stored for those hours when they were planned.
    "seen": "(start_s INTEGER, stream INTEGER, data, PRIMARY KEY (start_s, stream))",
    # This holds what is to be stored. A row without data is to be deleted.
    "planned": "(start_s INTEGER, stream INTEGER, data, PRIMARY KEY (start_s, stream))",
    "summary": "(start_s INTEGER PRIMARY KEY, energy_kwh, covered_s, marks, temp_c, known_s,"
    " has_energy)",
}
_STORED = (
    "SELECT start_s, stream, data FROM stream_hour "
    "WHERE pump = ?1 AND start_s IN (SELECT start_s FROM booked)"
)
_HOURS_AT_ONCE = 1000

Hour = dict[int, StreamHour]


class Staging:
    """Keeps one import's temporary tables while its context lasts."""

    def __init__(self, database: Database, pump_id: str) -> None:
        self.database = database
        self._pump_id = pump_id

    def __enter__(self) -> Self:
        for name, columns in _TABLES.items():
            self.database.query(f"CREATE TEMP TABLE {name} {columns} WITHOUT ROWID")
        return self

    def __exit__(self, *_: object) -> None:
        for name in _TABLES:
            self.database.query(f"DROP TABLE temp.{name}")

    def book(self, part: int, start_s: int, hour: StreamHour) -> None:
        """Keep an hour of one of the file's series."""
        self.database.query(
            "REPLACE INTO booked VALUES (?, ?, ?)", start_s, part, streams.pack(hour)
        )

    def booked(self, part: int, start_s: int) -> StreamHour | None:
        """Return the hour that `book` kept, if any."""
        return self._read("booked", start_s, start_s)[start_s].get(part)

    def note_stored(self) -> list[int]:
        """Note what is stored for the booked hours, and return their starts."""
        self.database.query(f"INSERT INTO seen {_STORED}", self._pump_id)
        return self._starts_s("SELECT DISTINCT start_s FROM booked ORDER BY start_s")

    def recheck_stored(self) -> list[int]:
        """Drop the plans for hours that changed since `note_stored`, and return their starts."""
        stale_s = self._starts_s(
            f"SELECT start_s FROM ({_STORED} EXCEPT SELECT * FROM seen) "
            f"UNION SELECT start_s FROM (SELECT * FROM seen EXCEPT {_STORED})",
            self._pump_id,
        )
        for start_s in stale_s:
            for name in ("seen", "planned", "summary"):
                self.database.query(f"DELETE FROM {name} WHERE start_s = ?", start_s)
            self.database.query(
                "INSERT INTO seen SELECT start_s, stream, data FROM stream_hour "
                "WHERE pump = ? AND start_s = ?",
                *(self._pump_id, start_s),
            )
        return stale_s

    def hours(self, starts_s: list[int]) -> Iterator[tuple[int, Hour, Hour]]:
        """Yield each of these ascending hours, with what is stored and what is booked for it.

        The first is by stream id, and the second by the number of the series.
        """
        for first in range(0, len(starts_s), _HOURS_AT_ONCE):
            some_s = starts_s[first : first + _HOURS_AT_ONCE]
            seen, booked = (self._read(name, some_s[0], some_s[-1]) for name in ("seen", "booked"))
            yield from ((start_s, seen[start_s], booked[start_s]) for start_s in some_s)

    def plan(
        self,
        start_s: int,
        changes: Mapping[int, StreamHour | None],
        summary: PumpHour,
        has_energy: bool,
    ) -> None:
        """Keep an hour's changes by stream, and its summary after them."""
        for stream_id, hour in changes.items():
            data = hour and streams.pack(hour)
            self.database.query("INSERT INTO planned VALUES (?, ?, ?)", start_s, stream_id, data)
        self.database.query(
            "INSERT INTO summary VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(*hours.summary_row(start_s, summary), summary.known_s, has_energy),
        )

    def store(self, true_ids: Mapping[int, int]) -> None:
        """Carry out the plans, with each of these streams under its true id."""
        query, pump_id = self.database.query, self._pump_id
        query(
            "DELETE FROM stream_hour WHERE pump = ? AND (start_s, stream) IN "
            "(SELECT start_s, stream FROM planned WHERE data IS NULL)",
            pump_id,
        )
        cases = " ".join(f"WHEN {planned} THEN {true}" for planned, true in true_ids.items())
        query(
            f"REPLACE INTO stream_hour SELECT ?, start_s, CASE stream {cases} END, data, NULL "
            "FROM planned WHERE data IS NOT NULL",
            pump_id,
        )
        columns = "start_s, energy_kwh, covered_s, marks, temp_c, known_s"
        hours.write_summaries(
            self.database, f"SELECT ?, {columns} FROM summary WHERE true", pump_id
        )

    def totals(self) -> tuple[int, float, int]:
        """Return how many changed hours are stored, their new kWh, and how many lack a column."""
        ((count, kwh, lacking),) = self.database.query(
            "SELECT count(*), total(energy_kwh * (has_energy AND marks & ?)), "
            "total(has_energy AND NOT covered_s) FROM summary "
            "WHERE start_s >= (SELECT min(start_s) FROM hour WHERE pump = ?)",
            *(int(Mark.IMPORTED), self._pump_id),
        )
        return count, kwh, int(lacking)

    def _starts_s(self, sql: str, *values: object) -> list[int]:
        return [start_s for (start_s,) in self.database.query(sql, *values)]

    def _read(self, table: str, first_s: int, last_s: int) -> dict[int, Hour]:
        found: dict[int, Hour] = defaultdict(dict)
        selecting = f"SELECT * FROM {table} WHERE start_s BETWEEN ? AND ?"
        for start_s, key, data in self.database.query(selecting, first_s, last_s):
            found[start_s][key] = self.database.decode(streams.unpack, data)
        return found
