"""What the householder is shown between forecasts. Unlike a message, it holds no readings back."""

from msgspec import Struct

from heatcast.core.message import Energy, Implausible, LastMonth
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting


class Week(Struct):
    """The forecast's 168 hours, as one list for each quantity."""

    time: list[str]
    temp_c: list[float]
    mean_kw: list[float]
    p10_kw: list[float]
    p90_kw: list[float]


class Excess(Struct):
    """Use beyond what the weather explains."""

    since: str
    month: str  # the latest that was audited
    kwh: float  # in that month


class Audited(Struct):
    account: LastMonth
    stored_kwh: float  # in that month and the one before; if it changes, so may the audit


class LocalView(Struct, omit_defaults=True):
    implausible: Implausible | None = None
    # The rest is only for Home Assistant.
    months: dict[str, Energy] = {}  # by name, in order of time
    week: Week | None = None
    audits: list[Audited] = []  # in order of time
    excess: Excess | None = None


_VIEW = Setting("own view {}", LocalView)  # by pump id


def read(database: Database, pump_id: str) -> LocalView:
    return _VIEW.of(pump_id).read(database) or LocalView()


def write(database: Database, pump_id: str, view: LocalView) -> None:
    if view != read(database, pump_id):
        _VIEW.of(pump_id).write(database, view)


def drop(database: Database, pump_id: str) -> None:
    _VIEW.of(pump_id).delete(database)
