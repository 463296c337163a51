"""Reads what was forecast and what was measured of some pumps' past months.

It also works out those pumps' joint peak in a month, both as hindcast and as measured.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Connection, Row, Select, Table, bindparam, select

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.batching import in_parts
from heatcast.core.message import LastMonth, Month
from heatcast.core.timestamps import parse_time
from heatcast.forecast.base.calendar import utc_start_s
from heatcast.forecast.hourly.loads import Groups, add_up
from heatcast.forecast.hourly.peaks import Peaks
from heatcast.operator.db.packed import (
    HINDCAST,
    HOURLY_KW,
    MIN_COVERAGE,
    Packed,
    loads_of,
    pack_issued,
    pack_month,
)
from heatcast.operator.db.schema import first_forecast, hindcast, past_month

# A forecast from later in its month has seen part of it, and would flatter the track record.
_MONTH_START_S = 2 * 86400
# An hour counts if pumps with this share of the load were read, and a month if this share of its
# hours count. With less, scaling up would make false peaks, or the real one may well be missed.
_MIN_SHARE = 0.8
_MONTH_DAYS = 30.0  # as the feeder's own months have

_OF_MONTH = {
    table: table.select().where(
        table.c.month == bindparam("month"), table.c.pump.in_(bindparam("ids"))
    )
    for table in (first_forecast, hindcast, past_month)
}
_HINDCAST_MONTHS, _MEASURED_MONTHS = (
    select(table.c.month).distinct().where(table.c.pump.in_(bindparam("ids")), *more)
    for table, more in (
        (hindcast, ()),
        (past_month, [past_month.c.covered_tenths >= 10 * MIN_COVERAGE]),
    )
)

Accounts = Sequence[tuple[str, LastMonth]]  # of one month, each with its pump's present id


@dataclass(frozen=True)
class PumpMonth:
    """Holds a pump's month that was both forecast from its start, and measured."""

    forecast: Packed  # one packed.MONTH
    measured_kwh: float  # scaled up to the whole month
    is_hindcast: bool
    hindcast_row: Row[Any] | None  # its row in `schema.hindcast`, which has the hours


class _Months(msgspec.Struct):
    """Decodes only a forecast's months, and skips the rest, which is most of the message."""

    months: list[msgspec.Raw]


class PastMonths:
    """Reads the past months of some pumps, under their present and former ids.

    `present_ids` gives the present id for each id that the pumps have had, that one included.
    """

    def __init__(self, connection: Connection, present_ids: Mapping[str, str]) -> None:
        self._connection = connection
        self._present_ids = present_ids
        self._ids = list(in_parts(sorted(present_ids)))

    def names(self) -> list[str]:
        """Return the names of the months that may be measured well enough, the newest first."""
        rows = [*self._rows(_MEASURED_MONTHS), *self._rows(_HINDCAST_MONTHS)]
        return sorted({row.month for row in rows}, reverse=True)

    def pumps(self, month: str) -> list[PumpMonth]:
        """Return the month of each pump that has both a forecast and a measurement for it.

        A forecast that was really made at the time goes before a hindcast.
        """
        hindcasts = {self._present_ids[row.pump]: row for row in self._of_month(hindcast, month)}
        accounts = [
            (self._present_ids[row.pump], msgspec.json.decode(row.account, type=LastMonth))
            for row in self._of_month(past_month, month)
        ]
        issued = self._issued(month, accounts)
        found = []
        for pump_id, kwh in sorted(_measured_kwh(accounts, hindcasts).items()):
            row = hindcasts.get(pump_id)
            forecast, is_hindcast = issued.get(pump_id, (None, True))
            if row is not None and is_hindcast:
                forecast = np.frombuffer(row.forecast, HINDCAST)["month"]
                found.append(PumpMonth(forecast, kwh, True, row))
            elif forecast is not None:
                found.append(PumpMonth(forecast, kwh, is_hindcast, row))
        return found

    def _issued(self, month: str, accounts: Accounts) -> dict[str, tuple[Packed, bool]]:
        """Return each pump's first forecast from the month's start, and if it is a hindcast."""
        rows = self._of_month(first_forecast, month)
        found = {}
        for row in sorted(rows, key=lambda row: (row.in_hindsight, row.issued_s), reverse=True):
            text = msgspec.json.decode(row.message, type=_Months).months[0]
            first = msgspec.json.decode(text, type=Month)
            if row.issued_s - parse_time(first.start)[0] < _MONTH_START_S:
                found[self._present_ids[row.pump]] = pack_month(first), bool(row.in_hindsight)
        # After an outage, only the gateway's later account tells of that forecast.
        for pump_id, account in accounts:
            if (sent := account.forecast) and sent.ladder_kwh:
                is_early = parse_time(sent.issued_at)[0] - utc_start_s(month) < _MONTH_START_S
                if is_early and (pump_id not in found or found[pump_id][1]):
                    found[pump_id] = pack_issued(sent), False
        return found

    def _of_month(self, table: Table, month: str) -> Iterator[Row[Any]]:
        return self._rows(_OF_MONTH[table], month=month)

    def _rows(self, query: Select[Any], **values: object) -> Iterator[Row[Any]]:
        for ids in self._ids:
            yield from self._connection.execute(query, values | {"ids": ids})


def _measured_kwh(accounts: Accounts, hindcasts: Mapping[str, Row[Any]]) -> dict[str, float]:
    """Return each pump's kWh in a month, from its fullest account.

    Gaps count at the mean of the other hours.
    """
    found = [(row.coverage, row.measured_kwh, id) for id, row in hindcasts.items()]
    found += [(a.coverage, a.measured_kwh, id) for id, a in accounts if a.measured_kwh is not None]
    return {id: kwh / share for share, kwh, id in sorted(found) if share >= MIN_COVERAGE}


def forecast_peak_kw(rows: Sequence[Row[Any]]) -> float:
    """Return the month's likely peak in kW, worked out as a feeder's is, from hindcast rows."""
    forecasts = np.frombuffer(b"".join(row.forecast for row in rows), HINDCAST)
    group = Groups.of([[1] * len(rows)])
    peaks = Peaks.of(add_up(loads_of(forecasts), group).with_rebound())
    low_c, high_c = (group.mean(forecasts["month"][name])[:, None] for name in ("low_c", "high_c"))
    return float(peaks.of_months(low_c, high_c, np.array([[_MONTH_DAYS]])).item())


def measured_peak(rows: Sequence[Row[Any]]) -> tuple[float, int] | None:
    """Return the highest hour's kW and its start, or None if the pumps share too few hours.

    A pump that was not read in an hour counts with its usual share of the others' load.
    """
    first_s = min(row.first_hour_s for row in rows)
    kw = _side_by_side(rows, first_s)
    weights = np.nanmean(kw, axis=1) + 1e-6  # so that pumps which are all off still have shares
    read_share = weights @ np.isfinite(kw) / weights.sum()
    counts = read_share >= _MIN_SHARE
    if counts.mean() < _MIN_SHARE:
        return None
    total_kw = np.where(counts, np.nansum(kw, axis=0) / np.maximum(read_share, _MIN_SHARE), -1)
    return float(total_kw.max()), first_s + HOUR_S * int(total_kw.argmax())


def _side_by_side(rows: Sequence[Row[Any]], first_s: int) -> Floats:
    """Return the measured kW as [pump, hour from `first_s`].

    Pumps in other time zones start their month at other hours.
    """
    hours = [np.frombuffer(row.hourly_kw, HOURLY_KW) for row in rows]
    starts = [(row.first_hour_s - first_s) // HOUR_S for row in rows]
    length = max(start + len(own) for start, own in zip(starts, hours, strict=True))
    kw = np.full((len(rows), length), np.nan)
    for line, start, own in zip(kw, starts, hours, strict=True):
        line[start : start + len(own)] = own
    return kw
