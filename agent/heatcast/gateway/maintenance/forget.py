"""Removes a span of a pump's history, and all that was worked out from it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream, configured_streams
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.gateway.ingest import checkpoints
from heatcast.gateway.ingest.power import PowerState
from heatcast.gateway.ingest.progress import Progress
from heatcast.gateway.ingest.recorder import Recorder
from heatcast.gateway.store import forecasts, local_view, streams
from heatcast.gateway.store.database import Database
from heatcast.readings.counter import CounterState

_IN_SPAN = "WHERE pump = ? AND start_s >= ? AND start_s < ?"


class PumpSpan(NamedTuple):
    """Names a span of one pump's whole stored hours."""

    pump_id: str
    from_s: int
    to_s: int

    @classmethod
    def touching(cls, pump_id: str, from_s: float, to_s: float) -> "PumpSpan":
        return cls(pump_id, hour_of(from_s), math.ceil(to_s / HOUR_S) * HOUR_S)


class Contents(NamedTuple):
    """Sums up the stored hours in a span."""

    hours: int
    imported_hours: int  # hours whose energy comes from a file
    energy_kwh: float | None
    first_s: int
    last_s: int
    signals: Sequence[str]


def contents(database: Database, span: PumpSpan) -> Contents | None:
    """Return what `forget` would remove, if anything."""
    ((hours, imported, kwh, first_s, last_s),) = database.query(
        f"SELECT count(*), sum(marks & {Mark.IMPORTED:d} > 0), "
        "sum(energy_kwh) FILTER (WHERE covered_s), "
        f"min(start_s), max(start_s) FROM hour {_IN_SPAN}",
        *span,
    )
    roles = streams.roles(database, span.pump_id)
    signals = sorted({roles[stream_id].signal for stream_id in _stream_ids(database, span)})
    return Contents(hours, imported, kwh, first_s, last_s, signals) if hours else None


def forget(database: Database, config: Config, span: PumpSpan) -> None:
    """Remove the span in one transaction.

    No daemon may be running, since it holds streams in memory.
    """
    pump_id, from_s, to_s = span
    database.query("PRAGMA secure_delete = ON")
    with database.transaction(sync=True):
        _close_streams(database, config, span)
        stream_ids = _stream_ids(database, span)
        database.query(f"DELETE FROM stream_hour {_IN_SPAN}", *span)
        database.query(f"DELETE FROM hour {_IN_SPAN}", *span)  # A trigger drops their estimates.
        for stream_id in stream_ids:
            streams.drop_if_unused(database, pump_id, stream_id)
        # An estimate looks back, so those after the span are made again.
        database.query(
            "UPDATE estimate_progress SET done_s = min(done_s, ?2), claimed_s = min(claimed_s, ?2) "
            "WHERE pump = ?1",
            *(pump_id, from_s),
        )
        database.query(
            "DELETE FROM month_forecast WHERE pump = ? AND issued_s > ?", pump_id, from_s
        )
        forecasts.withdraw(database, pump_id)
        local_view.drop(database, pump_id)
        checkpoints.drop_snapshots(database, streams.roles(database, pump_id).keys(), before_s=to_s)


def _stream_ids(database: Database, span: PumpSpan) -> list[int]:
    rows = database.query(f"SELECT DISTINCT stream FROM stream_hour {_IN_SPAN}", *span)
    return [stream_id for (stream_id,) in rows]


def _close_streams(database: Database, config: Config, span: PumpSpan) -> None:
    """Close the pump's open samples that reach into the span.

    Otherwise they would be booked into the span again with the next reading.
    """
    configured = {
        streams.find(database, pump.id, stream.name): (pump, stream)
        for pump in config.pump
        if pump.id == span.pump_id
        for stream in configured_streams(config)[pump.id]
    }
    for stream_id in streams.roles(database, span.pump_id):
        tally, saved = streams.read_state(database, stream_id)
        if not saved:
            continue
        try:
            progress = msgspec.msgpack.decode(saved, type=Progress)
        except msgspec.DecodeError:
            progress = Progress()
        if progress.open_since_s < span.to_s:
            streams.make_firm(database, span.pump_id, stream_id)
            source = configured.get(stream_id)
            progress = _closed(progress, *source, span.to_s) if source else Progress()
        if span.from_s <= tally.reading_s < span.to_s:
            tally.value = None
        streams.write_state(database, stream_id, tally, msgspec.msgpack.encode(progress))


def _closed(progress: Progress, pump: Pump, stream: Stream, to_s: int) -> Progress:
    """Return the progress with nothing open, and no sample from before `to_s`.

    The next sample could join such a one.
    """
    # What this books is in the stored hours already, as their preview.
    Recorder(stream, pump, progress, load=lambda _: None).finish(progress.saved_s)
    progress.previewed = []
    progress.waiting = [sample for sample in progress.waiting if sample[0] >= to_s]
    if isinstance(state := progress.state, CounterState):
        state.accepted = [sample for sample in state.accepted if sample[0] >= to_s]
    elif isinstance(state, PowerState) and state.last_s < to_s:
        progress.state = None
    return progress
