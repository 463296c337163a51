"""Stores the local view, which `status` and Home Assistant show between forecasts.

Unlike a message, it holds no readings back.
"""

from msgspec import Struct

from heatcast.core.message import Energy, Finding, Implausible, LastMonth
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting


class Week(Struct):
    """Holds the forecast's 168 hours, as one list for each quantity."""

    time: list[str]
    temp_c: list[float]
    mean_kw: list[float]
    p10_kw: list[float]
    p90_kw: list[float]


class Excess(Struct):
    """Describes use beyond what the weather explains."""

    since: str
    month: str  # the latest month that was audited
    kwh: float  # the excess in that month


class Audited(Struct):
    """Holds one month's audit, with the stored energy that it rested on."""

    account: LastMonth
    stored_kwh: float  # This covers that month and the one before. If it changes, so may the audit.


class LocalView(Struct, omit_defaults=True):
    """Holds what is shown of one pump in the building."""

    implausible: Implausible | None = None
    findings: list[Finding] = []
    # The rest is only for Home Assistant.
    months: dict[str, Energy] = {}  # by name, in order of time
    week: Week | None = None
    audits: list[Audited] = []  # in order of time
    excess: Excess | None = None
    attribution: str = ""  # the credit that the weather's providers ask for


_VIEW = Setting("own view {}", LocalView)  # by pump id


def read(database: Database, pump_id: str) -> LocalView:
    return _VIEW.of(pump_id).read(database) or LocalView()


def write(database: Database, pump_id: str, view: LocalView) -> None:
    if view != read(database, pump_id):
        _VIEW.of(pump_id).write(database, view)


def drop(database: Database, pump_id: str) -> None:
    _VIEW.of(pump_id).delete(database)
