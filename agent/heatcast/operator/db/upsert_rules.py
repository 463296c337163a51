"""Decides which of two rows with the same key the database keeps, and which pumps are retired."""

from typing import Any

from sqlalchemy import ColumnElement, Table, Tuple, and_, case, or_, tuple_

from heatcast.core.blocks import LONGEST_BLOCK_S
from heatcast.core.message import STALE_AFTER_S
from heatcast.operator.db.schema import (
    NO_GATEWAY,
    claim,
    first_forecast,
    gateway,
    past_month,
    pump,
    renamed,
)

Row = Any  # a table's columns, or those of the row that is being inserted
Condition = ColumnElement[bool]


def replaces(table: Table, new: Row, now_s: int) -> Condition | None:
    """Return the condition under which a new row replaces the stored one. None means always."""
    old = table.c
    if table is pump:
        return case(
            (
                and_(new.source == "gateway", old.source == "gateway"),
                # A gateway that has lost its history must not turn a known pump into a typical one.
                _issue(new, new.reading_s > 0) > _issue(old, old.reading_s > 0),
            ),
            (new.source == "gateway", _outranks(new, old, now_s)),
            (old.source == "gateway", ~_outranks(old, new, now_s)),
            else_=True,  # a batch replaces a batch, whatever their times
        )
    if table is first_forecast:
        return _issue(new, ~_from_gateway(new)) < _issue(old, ~_from_gateway(old))
    if table is past_month:
        return _fullness(new) > _fullness(old)
    if table is gateway:  # A repeated message keeps its first time.
        differs: Condition = new.health != old.health
        return differs
    if table is renamed:
        return tuple_(new.at_s, new.new) > tuple_(old.at_s, old.new)
    if table is claim:  # A batch replaces a batch, whatever their times, if it had readings.
        return case(
            (_from_gateway(new), new.issued_s > old.issued_s), else_=new.peak_kw.is_not(None)
        )
    return None


def is_retired(row: Row) -> Condition:
    """Return the condition that a pump was retired, and has had no reading since.

    A message holds its latest readings back, but the status `live` shows that there was one in the
    days before its issue.
    """
    has_later_reading = and_(row.status == "live", row.issued_s > row.returns_s)
    return and_(row.retired_s.is_not(None), row.reading_s <= row.retired_s, ~has_later_reading)


def _outranks(gateway: Row, meter: Row, now_s: int) -> Condition:
    """Return the condition that a gateway's forecast goes before one from meter data.

    It does if it alone has sound readings. Otherwise a silent gateway's never does, and another's
    does if it is current, or rests on the later data. A live gateway is not current until its
    first block has finished, nor with implausible readings.
    """
    current_s = gateway.issued_s - LONGEST_BLOCK_S - STALE_AFTER_S
    return and_(gateway.sound_days > 0, meter.sound_days == 0) | and_(
        gateway.silent_s >= now_s,
        or_(
            and_(gateway.status == "live", _sound_reading_s(gateway) >= current_s),
            _sound_reading_s(gateway) >= _sound_reading_s(meter),
        ),
    )


def _sound_reading_s(row: Row) -> ColumnElement[int]:
    """Return the time of the last reading, or 0 while the readings are implausible."""
    return case((row.implausible.is_(None), row.reading_s), else_=0)


def _fullness(row: Row) -> Tuple:
    """Return a sort key for accounts of a past month: by coverage, then source, then issue."""
    return _issue(row, row.covered_tenths, _from_gateway(row))


def _from_gateway(row: Row) -> Condition:
    differs: Condition = row.gateway_id != NO_GATEWAY
    return differs


def _issue(row: Row, *first: ColumnElement[Any]) -> Tuple:
    """Return a sort key that orders rows by `first`, and then by which forecast they came from."""
    return tuple_(*first, row.issued_s, row.sequence, row.gateway_id)
