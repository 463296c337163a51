"""Holds a few facts of every pump as columns, and reads again only the pumps that have changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, Text, bindparam, cast, func, select

from heatcast.core.arrays import Flags, Floats, Ints, rows_of
from heatcast.core.batching import in_parts
from heatcast.operator.db import stored_forecasts
from heatcast.operator.db.packed import (
    implausible_sizes,
    is_accepted,
    joined,
    with_accepted_drops,
)
from heatcast.operator.db.schema import meter, pump, stored_forecast
from heatcast.operator.db.upsert_rules import is_retired
from heatcast.operator.planning import sizes, typical
from heatcast.operator.planning.feeder_inputs import Clock

Objects = NDArray[np.object_]

_AT_A_TIME = 250  # Their forecasts then stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class PumpTable:
    """Holds an array for each fact, with the pumps in the order of their ids."""

    # These are the columns of `schema.pump`. A null number is NaN.
    id: Objects
    stamp: Ints
    gateway_id: Objects
    feeder: Objects
    status: Objects
    model: Objects
    first_month: Objects
    issued_s: Ints
    reading_s: Ints
    silent_s: Ints
    sound_days: Ints
    implausible: Objects
    flagged_kwh: Floats
    flagged_since: Objects
    flagged_month: Objects
    accepted_drop_s: Floats
    returns_s: Floats
    retired: Flags
    from_meter: Flags
    has_meter: Flags  # A batch has listed it, so it may have a measured load.
    whole_house: Flags  # Its forecast is from a meter of the whole house.
    # These are fields of its packed forecast, after any drop that was accepted.
    whole_feeder: Flags
    own_shape: Flags
    rests_on_prior: Flags
    design_cold_peak_kw: Floats
    drop_s: Floats
    harsh_season_s: Floats
    summer_s: Floats
    hidden_share: Floats
    # These are worked out from that forecast.
    fault: Objects
    drop_is_accepted: Flags
    clock: Objects
    year_kwh: Floats
    implausible_size: Objects
    has_implausible_size: Flags
    is_too_small: Flags
    is_off_in_frost: Flags
    nameplate_kw: Floats
    busiest_kw: Floats
    most_added_kw: Floats
    described_kw: Floats

    def __len__(self) -> int:
        return len(self.id)

    def index_of(self, pump_id: str) -> int | None:
        """Return a pump's place, or None if it is not there."""
        index = int(self.id.searchsorted(np.array([pump_id], object))[0])
        return index if index < len(self) and self.id[index] == pump_id else None


_KINDS = {Objects: object, Ints: np.int64, Floats: float, Flags: bool}
_DTYPES: dict[str, Any] = {field.name: _KINDS[field.type] for field in fields(PumpTable)}  # type: ignore[index]
_STORED = [
    *(column for column in pump.c if column.name in _DTYPES),
    is_retired(pump.c).label("retired"),
    (pump.c.source == "meter").label("from_meter"),
    meter.c.pump.is_not(None).label("has_meter"),
    ((pump.c.source == "meter") & (meter.c.whole_house == 1)).label("whole_house"),
]
_QUERY = (
    stored_forecasts.latest(*_STORED, stored_forecast.c.numbers)
    .outerjoin(meter, meter.c.pump == pump.c.id)
    .where(pump.c.id.in_(bindparam("ids")))
)
_FIELDS = [name for name in _DTYPES if name in (joined([]).dtype.names or ())]

NO_PUMPS = PumpTable(**{name: np.zeros(0, kind) for name, kind in _DTYPES.items()})


def refreshed(connection: Connection, table: PumpTable) -> PumpTable:
    """Return the database's pumps. Those that `table` has as they are now come from there."""
    # One long text is several times as quick to fetch as a row for each pump.
    listed = connection.scalar(select(func.aggregate_strings(cast(pump.c.stamp, Text), " ")))
    stamps = np.fromstring(listed or "", np.int64, sep=" ")
    unchanged = np.isin(table.stamp, stamps, assume_unique=True)
    if unchanged.all() and len(table) == len(stamps):
        return table
    changed = np.setdiff1d(stamps, table.stamp[unchanged], assume_unique=True)
    if len(changed) > len(stamps) / 2:  # That spares looking each stamp up.
        ids = connection.scalars(select(pump.c.id)).all()
        return read(connection, sorted(ids))
    ids = [
        id
        for some in in_parts(changed.tolist())
        for id in connection.scalars(select(pump.c.id).where(pump.c.stamp.in_(some)))
    ]
    new = read(connection, ids)
    rows = np.append(np.flatnonzero(unchanged), len(table) + np.arange(len(new)))
    return _in_order([table, new], rows)


def read(connection: Connection, pump_ids: Iterable[str]) -> PumpTable:
    """Return those of the pumps that have a forecast."""
    shared: dict[object, object] = {}
    parts = [
        _table(rows, shared)
        for some in in_parts(pump_ids, _AT_A_TIME)
        if (rows := connection.execute(_QUERY, {"ids": some}).all())
    ]
    return _in_order([NO_PUMPS, *parts], np.arange(sum(map(len, parts))))


def _in_order(parts: Sequence[PumpTable], rows: Ints) -> PumpTable:
    """Return some rows of the joined tables, sorted here since PostgreSQL would go by a locale."""
    rows = rows[np.concatenate([part.id for part in parts])[rows].argsort(kind="stable")]
    return PumpTable(
        **{
            name: np.concatenate([vars(part)[name] for part in parts]).take(rows)
            for name in _DTYPES
        }
    )


def _table(rows: Sequence[Row[Any]], shared: dict[Any, Any]) -> PumpTable:
    """Return the rows as a table. Equal values become one object, which `shared` holds."""
    *stored, numbers = zip(*rows, strict=True)
    columns: dict[str, Any] = dict(zip((each.name for each in _STORED), stored, strict=True))
    packed = with_accepted_drops(joined(numbers), columns["accepted_drop_s"])
    columns |= {name: packed[name] for name in _FIELDS}
    columns["implausible_size"] = size = implausible_sizes(packed)
    columns |= {
        "fault": list(map(bytes.decode, packed["fault"].tolist())),
        "drop_is_accepted": is_accepted(packed, columns["accepted_drop_s"]),
        "clock": Clock.of_pumps(packed),
        "year_kwh": packed["months"]["mean_kwh"].sum(axis=1).round(2),
        "has_implausible_size": size,
        "is_too_small": typical.is_too_small(packed),
        "is_off_in_frost": typical.is_off_in_frost(packed),
        "nameplate_kw": packed["loads"]["nameplate_kw"][:, 0],
        "busiest_kw": sizes.busiest_kw(packed),
        "most_added_kw": sizes.most_added_kw(packed),
        "described_kw": sizes.described_kw(packed),
    }
    for name, kind in _DTYPES.items():
        values = columns[name]
        if kind is not object:
            columns[name] = np.array(values, kind)
            continue
        if name not in ("id", "gateway_id"):
            values = map(shared.setdefault, values, values)
        columns[name] = np.fromiter(values, object, len(rows))
    return PumpTable(**columns)


def without(table: PumpTable, pump_ids: Iterable[str]) -> PumpTable:
    """Return the table without these pumps."""
    gone = [index for index in map(table.index_of, pump_ids) if index is not None]
    return rows_of(table, np.delete(np.arange(len(table)), gone)) if gone else table
