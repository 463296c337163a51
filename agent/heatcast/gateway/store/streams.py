"""Stores each stream's hours, tally and progress."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from heatcast.config.streams import Stream
from heatcast.core.aggregates import HOUR_S, StreamHour
from heatcast.core.units import ELECTRIC_SIGNALS
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting


class Tally(Struct, array_like=True):
    """Counts what became of a stream's readings, for `check` and `status`.

    It is stored by position.
    """

    accepted: int = 0
    skipped: dict[str, int] = {}  # by reason
    value: float | None = None
    reading_s: float = 0.0
    accepted_s: float = 0.0
    problem: str = ""  # the last rejection that was not routine, for people to read
    problem_s: float = 0.0
    idle_until_s: float = 0.0  # A power source that sends only changes may be silent until then.
    stalled_s: float = 0.0  # when the sensor last woke from a stall
    reason: str = ""  # the `Reason` of `problem`

    def __post_init__(self) -> None:
        # Releases up to 0.2.0 stored the reason only as the start of the problem's text.
        self.reason = self.reason or self.problem.partition(":")[0]


class Role(NamedTuple):
    """Describes a stream's part in its pump's totals; see `Stream`."""

    signal: str
    group: str
    rank: int
    parts: int
    optional: bool
    device: bytes = b""  # The streams of one preset share this, and plain ones have none.

    @property
    def is_configured(self) -> bool:
        """Return whether the stream is neither retired nor an import."""
        return 0 <= self.rank < _RETIRED_RANK


_PRESET = Setting("preset of group {}", str)
_RETIRED_RANK = 500_000  # The ranks of imports lie below 0, or above this.
_COMPRESS_OVER_BYTES = 500  # A counter's open samples would fill two pages of each save.
_decode_tally = msgspec.msgpack.Decoder(Tally).decode
_decode_hour = msgspec.msgpack.Decoder(tuple[bytes, StreamHour]).decode


def register(database: Database, pump_id: str, stream: Stream) -> int:
    """Add the stream or update its rank, and return its id."""
    role = (stream.signal, stream.group, stream.rank, stream.parts, stream.optional)
    ((stream_id,),) = database.query(
        "INSERT INTO stream VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (pump, name) DO UPDATE SET rank = excluded.rank RETURNING id",
        *(pump_id, stream.name, *role),
    )
    if stream.preset and stream.signal in ELECTRIC_SIGNALS:
        _PRESET.of(stream.group).write(database, stream.preset)
    return int(stream_id)


def retire_all(database: Database) -> None:
    """Rank live streams last until they are registered again, so that a correction wins."""
    database.query(
        "UPDATE stream SET rank = rank + ?1 WHERE rank >= 0 AND rank < ?1", _RETIRED_RANK
    )


def find(database: Database, pump_id: str, name: str) -> int | None:
    """Return the stream's id, if it was ever registered."""
    return database.integer("SELECT id FROM stream WHERE pump = ? AND name = ?", pump_id, name)


def roles(database: Database, pump_id: str) -> dict[int, Role]:
    """Return the role of each of the pump's streams, by stream id."""
    rows = database.query(
        "SELECT id, signal, grp, rank, parts, optional, CAST(coalesce(value, '') AS BLOB) "
        "FROM stream LEFT JOIN setting ON key = ? || grp WHERE pump = ?",
        *(_PRESET.of("").key, pump_id),
    )
    return {stream_id: Role(*role) for stream_id, *role in rows}


def read_state(database: Database, stream_id: int) -> tuple[Tally, bytes]:
    """Return the stream's tally, and its recorder's encoded progress."""
    rows = database.query("SELECT tally, progress FROM stream_state WHERE stream = ?", stream_id)
    if not rows:
        return Tally(), b""
    ((tally, progress),) = rows
    # It is too short to be compressed, or it is damaged, which its decoder will find.
    with suppress(zlib.error):
        progress = zlib.decompress(progress)
    return database.decode(_decode_tally, tally), progress


def write_state(database: Database, stream_id: int, tally: Tally, progress: bytes) -> None:
    database.query(
        "INSERT INTO stream_state VALUES (?1, ?2, ?3) "
        "ON CONFLICT (stream) DO UPDATE SET tally = ?2, progress = ?3",
        stream_id,
        msgspec.msgpack.encode(tally),
        zlib.compress(progress) if len(progress) > _COMPRESS_OVER_BYTES else progress,
    )


def tallies(database: Database, pump_id: str) -> dict[str, Tally]:
    """Return the tally of each of the pump's streams, by stream name."""
    rows = database.query(
        "SELECT name, tally FROM stream JOIN stream_state ON stream = id WHERE pump = ?", pump_id
    )
    return {name: database.decode(_decode_tally, tally) for name, tally in rows}


def read_firm_hour(
    database: Database, pump_id: str, stream_id: int, start_s: int
) -> StreamHour | None:
    """Return the firm part of an hour, which later readings cannot revise, if it is stored."""
    rows = database.query(
        "SELECT coalesce(firm, data) FROM stream_hour "
        "WHERE pump = ? AND start_s = ? AND stream = ?",
        *(pump_id, start_s, stream_id),
    )
    return database.decode(unpack, rows[0][0]) if rows else None


def read_hour(database: Database, pump_id: str, start_s: int) -> dict[int, StreamHour]:
    """Return one hour of each of the pump's streams, by stream id."""
    rows = database.query(
        "SELECT stream, data FROM stream_hour WHERE pump = ? AND start_s = ?", pump_id, start_s
    )
    return {stream_id: database.decode(unpack, data) for stream_id, data in rows}


def oldest_s(database: Database, pump_id: str) -> int | None:
    """Return the start of the pump's first stored hour."""
    return database.integer("SELECT min(start_s) FROM stream_hour WHERE pump = ?", pump_id)


def hours_from(database: Database, pump_id: str, stream_id: int, from_s: int) -> list[int]:
    """Return the starts of the stream's stored hours, from this one on."""
    rows = database.query(
        "SELECT start_s FROM stream_hour WHERE pump = ? AND start_s >= ? AND stream = ?",
        *(pump_id, from_s, stream_id),
    )
    return [start_s for (start_s,) in rows]


def write_hours(
    database: Database,
    pump_id: str,
    stream_id: int,
    firm: Mapping[int, StreamHour],
    preview: Mapping[int, StreamHour],
) -> None:
    """Store each firm hour, with its preview if it has one. An empty hour is deleted."""
    for start_s, hour in firm.items():
        key = (pump_id, start_s, stream_id)
        previewed = preview.get(start_s)
        if previewed or hour:
            data = (pack(previewed), pack(hour)) if previewed else (pack(hour), None)
            database.query("REPLACE INTO stream_hour VALUES (?, ?, ?, ?, ?)", *key, *data)
        else:
            database.query(
                "DELETE FROM stream_hour WHERE pump = ? AND start_s = ? AND stream = ?", *key
            )


def make_firm(database: Database, pump_id: str, stream_id: int) -> None:
    """Take the stream's previews as final. Its progress must then have nothing open."""
    database.query(
        "UPDATE stream_hour SET firm = NULL WHERE pump = ? AND stream = ? AND firm IS NOT NULL",
        *(pump_id, stream_id),
    )


def drop_if_unused(database: Database, pump_id: str, stream_id: int) -> None:
    """Remove a stream that has neither hours nor state, as after its import was undone."""
    if not (hours_from(database, pump_id, stream_id, 0) or read_state(database, stream_id)[1]):
        database.query("DELETE FROM stream WHERE id = ?", stream_id)


def drop_unreadable(database: Database) -> int:
    """Delete the streams' damaged rows, and return how many of their hours were lost."""
    counting = "SELECT count(*) FROM stream_hour"
    before = database.integer(counting) or 0
    for table in ("stream_hour", "stream_state"):
        database.query(f"DELETE FROM {table} WHERE stream NOT IN (SELECT id FROM stream)")
    database.drop_unreadable("stream_hour", "data", unpack)
    database.drop_unreadable("stream_hour", "firm", unpack)
    database.drop_unreadable("stream_state", "tally", _decode_tally)
    return before - (database.integer(counting) or 0)


def pack(hour: StreamHour) -> bytes:
    """Return an hour as it is stored."""
    bits = _compressed(hour.seconds) if hour.seconds else b""
    return msgspec.msgpack.encode((bits, msgspec.structs.replace(hour, seconds=0)))


@lru_cache(maxsize=4)  # Most hours have the same seconds as the one before.
def _compressed(seconds: int) -> bytes:
    """Return an hour's bitmap of seconds, compressed.

    MessagePack has no 3600-bit integers, and the bits are mostly long runs.
    """
    return zlib.compress(seconds.to_bytes(HOUR_S // 8), 1, wbits=-9)


def unpack(packed: bytes) -> StreamHour:
    """Return the hour that `pack` encoded."""
    bits, hour = _decode_hour(packed)
    if bits:
        hour.seconds = _expanded(bits)
    return hour


@lru_cache(maxsize=4)
def _expanded(bits: bytes) -> int:
    """Return the bitmap of seconds that `_compressed` was given."""
    return int.from_bytes(zlib.decompress(bits, wbits=-9))
