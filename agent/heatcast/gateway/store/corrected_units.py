"""Repairs the hours that a source recorded before its unit was corrected.

A source with another unit is a new stream, and the old one keeps its hours. They may be right: the
device itself may have changed its unit. So they are touched only if none of them can be right.
"""

import logging
from collections.abc import Mapping
from typing import cast

from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream, is_in_other_unit
from heatcast.core.aggregates import HOUR_S, EnergyHour, Mark
from heatcast.core.plural import counted
from heatcast.core.units import ELECTRIC_SIGNALS
from heatcast.gateway.store import hours, streams
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting
from heatcast.readings.limits import FALSE_STANDBY_KW, NO_POWER_KW

log = logging.getLogger(__name__)

_CHECKED = Setting("unit checked {}", bool)  # by stream id
_FACTOR = 1000  # from W to kW, and from Wh to kWh


def repair_history(
    database: Database, config: Config, configured: Mapping[str, list[Stream]]
) -> None:
    """Repair the hours of each stream that a configured one with another unit has replaced.

    Each stream is checked once.

    `configured` is by pump id. Call this once a `Pipeline` has registered those streams, since the
    hours' summaries follow the streams' ranks.
    """
    with database.transaction():
        for pump in config.pump:
            _repair_pump(database, pump, configured[pump.id])


def _repair_pump(database: Database, pump: Pump, configured: list[Stream]) -> None:
    electric = [stream for stream in configured if stream.signal in ELECTRIC_SIGNALS]
    for stream_id, name in database.query("SELECT id, name FROM stream WHERE pump = ?", pump.id):
        was_lower = any(is_in_other_unit(name, stream, 1 / _FACTOR) for stream in electric)
        was_higher = any(is_in_other_unit(name, stream, _FACTOR) for stream in electric)
        if (was_lower or was_higher) and not _CHECKED.of(stream_id).read(database):
            _repair_stream(database, pump, stream_id, was_lower)
            _CHECKED.of(stream_id).write(database, True)


def _repair_stream(database: Database, pump: Pump, stream_id: int, was_lower: bool) -> None:
    old = _energy_hours(database, pump.id, stream_id)
    means_kw = [
        sum(hour.quarters_kwh) * HOUR_S / hour.seconds.bit_count()
        for hour in old.values()
        if hour.seconds and any(hour.quarters_kwh)
    ]
    if not means_kw:
        return
    if was_lower and min(means_kw) < NO_POWER_KW and _FACTOR * max(means_kw) <= pump.max_kw:
        for hour in old.values():
            hour.quarters_kwh = [_FACTOR * kwh for kwh in hour.quarters_kwh]
            hour.tail_kwh *= _FACTOR
        log.info("%s: converted %s to the corrected unit", pump.id, counted(len(old), "hour"))
    elif not was_lower and min(means_kw) >= FALSE_STANDBY_KW:
        # The running pump's readings were refused as too high, so dividing would leave standby.
        for hour in old.values():
            hour.marks |= int(Mark.SUSPECT)
        log.info(
            "%s: %s suspect, from before the unit was corrected",
            pump.id,
            counted(len(old), "hour is", "hours are"),
        )
    else:
        return
    streams.write_hours(database, pump.id, stream_id, old, {})
    hours.update_summaries(database, pump.id, old, pump.max_kw)


def _energy_hours(database: Database, pump_id: str, stream_id: int) -> dict[int, EnergyHour]:
    rows = database.query(
        "SELECT start_s FROM stream_hour WHERE pump = ? AND stream = ?", pump_id, stream_id
    )
    return {
        start_s: cast(EnergyHour, streams.read_hour(database, pump_id, start_s)[stream_id])
        for (start_s,) in rows
    }
