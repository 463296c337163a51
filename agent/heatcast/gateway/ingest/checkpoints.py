"""Undoes what was booked by a wrong clock, and stores the clock's state."""

from collections.abc import Collection, Mapping

import msgspec

from heatcast.core.aggregates import hour_of
from heatcast.gateway.ingest.clock import Checkpoint, ClockState, Leap
from heatcast.gateway.ingest.progress import Progress
from heatcast.gateway.ingest.recorder import Recorder
from heatcast.gateway.store import streams
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

_STATE = Setting("clock", ClockState, "msgpack")
_LEAPS = Setting("clock leaps", list[Leap], "msgpack")
# In between, the streams' saved progress gives the time, which spares the SD card a page.
_STORE_EVERY_S = 900


class _Snapshot(msgspec.Struct, array_like=True):
    """Holds where a stream stood at a checkpoint."""

    progress: Progress
    unfinished_hour: bytes
    oldest_s: int  # Nothing was booked before this hour.


def take(recorders: Mapping[int, Recorder], database: Database, time_s: float) -> Checkpoint:
    """Return a checkpoint of the recorders, which are by stream id.

    Nothing after `time_s` may be booked yet.
    """
    hour_s = hour_of(time_s)
    snapshots = {}
    for stream_id, recorder in recorders.items():
        oldest_s = min([streams.oldest_s(database, recorder.pump.id) or hour_s, *recorder.hours])
        snapshots[stream_id] = _Snapshot(
            recorder.progress, streams.pack(recorder.peek(hour_s)), oldest_s
        )
    return Checkpoint(time_s, msgspec.msgpack.encode(snapshots))


def wind_back(
    recorders: Mapping[int, Recorder], database: Database, checkpoint: Checkpoint, wrong_s: float
) -> None:
    """Wind the streams that have used arrival times since the checkpoint back to it.

    The next save stores the result.

    `wrong_s` is the first wrong time, which lies before the checkpoint if the clock went back.
    """
    hour_s = hour_of(checkpoint.time_s)
    from_s = min(hour_s, hour_of(wrong_s))
    snapshots = _snapshots(checkpoint)
    for stream_id, recorder in recorders.items():
        snapshot = snapshots.get(stream_id)
        if snapshot and recorder.progress.arrival_s != snapshot.progress.arrival_s:
            stored_s = streams.hours_from(database, recorder.pump.id, stream_id, from_s)
            recorder.clear(
                start_s
                for start_s in {*stored_s, *recorder.hours}
                if start_s > hour_s or from_s <= start_s < snapshot.oldest_s
            )
            recorder.hours[hour_s] = streams.unpack(snapshot.unfinished_hour)
            snapshot.progress.previewed = recorder.progress.previewed
            recorder.progress = snapshot.progress
        recorder.lost_contact(checkpoint.time_s, device_said_so=False)


def drop_snapshots(database: Database, stream_ids: Collection[int], before_s: float) -> None:
    """Drop the snapshots by which winding back could book these streams before this time."""
    state, leaps = read_clock(database)
    for leap in leaps:
        hour_s = hour_of(leap.before.time_s)
        kept = {
            stream_id: snapshot
            for stream_id, snapshot in _snapshots(leap.before).items()
            if stream_id not in stream_ids
            or min(hour_s, snapshot.progress.open_since_s) >= before_s
        }
        leap.before.streams = msgspec.msgpack.encode(kept)
    if leaps:
        write_clock(database, state, leaps)


def _snapshots(checkpoint: Checkpoint) -> dict[int, _Snapshot]:
    try:
        return msgspec.msgpack.decode(checkpoint.streams, type=dict[int, _Snapshot])
    except msgspec.DecodeError:  # The stored checkpoint is damaged.
        return {}


def read_clock(database: Database) -> tuple[ClockState, list[Leap]]:
    """Return the clock's state and its leaps as they were last stored, or empty ones."""
    if (state := _STATE.read(database)) is None:
        return ClockState(), []
    return state, _LEAPS.read(database) or []


def latest_known_s(stored: ClockState, progresses: Collection[Progress]) -> float:
    """Return the time of the last save, with which the clock may not have been stored."""
    saves_s = [each.saved_s for each in progresses if each.saved_s < stored.now_s + _STORE_EVERY_S]
    return max([stored.now_s, *saves_s, *(each.arrival_s for each in progresses)])


def needs_storing(state: ClockState, stored: ClockState) -> bool:
    """Return whether `latest_known_s` would no longer lead from `stored` to `state`."""
    only_ran_on = msgspec.structs.replace(stored, now_s=state.now_s) == state
    return not (only_ran_on and 0 <= state.now_s - stored.now_s < _STORE_EVERY_S)


def write_clock(database: Database, state: ClockState, leaps: list[Leap] | None) -> None:
    """Store the clock's state, and its leaps unless they are None, which means unchanged."""
    _STATE.write(database, state)
    if leaps is not None:
        _LEAPS.write(database, leaps)
