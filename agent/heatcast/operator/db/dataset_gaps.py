"""Keeps what the latest batch of each dataset could not count: unlisted meters and unread files.

A dataset is known by its devices, since each export may come in a new folder.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from heatcast.operator.db.erased import Erased
from heatcast.operator.db.schema import dataset_gap, meter, pump
from heatcast.operator.db.upsert_rules import is_retired


class UnlistedMeter(msgspec.Struct, frozen=True):
    """Describes a meter that has readings, but is not in devices.csv."""

    id: str
    # The highest sound mean of an hour, or of its own interval if that is longer.
    peak_kw: float | None = None
    reading_s: int | None = None  # of the last sound reading


class DatasetGaps(NamedTuple):
    """Holds what one dataset's latest batch could not count."""

    folder: str
    pump_ids: set[str]  # its listed devices, less the retired ones
    unlisted: list[UnlistedMeter]
    unreadable_files: list[str]  # each is a sentence with the file's name and the cause


def read(connection: Connection) -> list[DatasetGaps]:
    """Return the gaps of the datasets that have any, and that have a pump that is not retired.

    An unlisted meter is left out if a pump has its id, unless it was read after that was retired.
    """
    rows = connection.execute(dataset_gap.select().order_by(dataset_gap.c.id)).all()
    if not rows:
        return []
    retired = select(pump.c.id, pump.c.retired_s).where(is_retired(pump.c))
    retired_s = dict(connection.execute(retired).all())
    counted = set(connection.scalars(select(pump.c.id))) - retired_s.keys()
    found = []
    for row in rows:
        listed = connection.scalars(select(meter.c.pump).filter_by(dataset_gap=row.id))
        unlisted = [
            each
            for each in msgspec.json.decode(row.unlisted, type=list[UnlistedMeter])
            if each.id not in counted and (each.reading_s or 0) > retired_s.get(each.id, -1)
        ]
        files = msgspec.json.decode(row.unreadable_files, type=list[str])
        if (pump_ids := counted.intersection(listed)) and (unlisted or files):
            found.append(DatasetGaps(row.folder, pump_ids, unlisted, files))
    return found


def replace(connection: Connection, gaps: DatasetGaps) -> int | None:
    """Store a batch's gaps in place of its dataset's earlier ones. Return their id, if it has any.

    The caller then stores that id with each of the batch's meters.
    """
    erased = Erased(connection)
    last_id = connection.scalar(select(func.max(dataset_gap.c.id))) or 0
    for earlier in _superseded(connection, erased.redacted(gaps.folder), gaps.pump_ids):
        connection.execute(dataset_gap.delete().filter_by(id=earlier))
        connection.execute(meter.update().filter_by(dataset_gap=earlier).values(dataset_gap=None))
    if not (gaps.unlisted or gaps.unreadable_files):
        return None
    connection.execute(dataset_gap.insert(), _row(gaps, erased) | {"id": last_id + 1})
    return last_id + 1


def screen_stored(connection: Connection, erased: Erased) -> None:
    """Take the erased ids out of the stored gaps."""
    for row in connection.execute(dataset_gap.select()).all():
        unlisted = msgspec.json.decode(row.unlisted, type=list[UnlistedMeter])
        gaps = DatasetGaps(row.folder, set(), unlisted, msgspec.json.decode(row.unreadable_files))
        connection.execute(dataset_gap.update().filter_by(id=row.id).values(_row(gaps, erased)))


def _row(gaps: DatasetGaps, erased: Erased) -> dict[str, object]:
    files = [_storable(erased.redacted(text)) for text in gaps.unreadable_files]
    return {
        "folder": _storable(erased.redacted(gaps.folder)),
        "unlisted": msgspec.json.encode([each for each in gaps.unlisted if each.id not in erased]),
        "unreadable_files": msgspec.json.encode(files),
    }


def _superseded(connection: Connection, folder: str, pump_ids: Collection[str]) -> list[int]:
    """Return the earlier runs that listed mostly these pumps, or any of them in this folder.

    So a small run that mends one meter leaves the gaps of the whole dataset as they are.
    """
    shared: Counter[int] = Counter()
    listed: Counter[int] = Counter()
    owners = select(meter.c.dataset_gap, meter.c.pump).where(meter.c.dataset_gap.is_not(None))
    for run, pump_id in connection.execute(owners):
        listed[run] += 1
        shared[run] += pump_id in pump_ids
    return [
        run
        for run, earlier in connection.execute(select(dataset_gap.c.id, dataset_gap.c.folder))
        if 2 * shared[run] > listed[run] or (shared[run] and earlier == _storable(folder))
    ]


def _storable(text: str) -> str:
    """Return the text with escapes for the bytes of a file's name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
