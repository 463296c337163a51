"""A forecast's account of the month before: what was measured, and its audit."""

import sqlite3
from contextlib import suppress

import msgspec

from heatcast import __version__
from heatcast.bundles.bundle import sha256
from heatcast.bundles.runtime import BundledModel
from heatcast.config.schema import Pump
from heatcast.core import message
from heatcast.core.aggregates import HOUR_S
from heatcast.files.temperatures import ClimateSource
from heatcast.forecast.audit import Audit, audit_month
from heatcast.forecast.calendar import day_start_s, month_edges, month_name
from heatcast.forecast.history import HISTORY_DAYS, History
from heatcast.forecast.prior import Site
from heatcast.issuing.past import Past
from heatcast.store import forecasts
from heatcast.store.database import Database

# Beside what was measured. With more, a flag could be the virtual meter's error.
_MOST_ESTIMATED = 0.1
_EARLIER_DAYS = HISTORY_DAYS - 63  # as many as every forecast of a month has
_decode_kept = msgspec.json.Decoder(tuple[str, Audit]).decode


def last_month(
    database: Database,
    model: BundledModel,
    climates: ClimateSource,
    pump: Pump,
    past: Past,
    today: int,
) -> message.LastMonth:
    first_day, end_day = month_edges(today, -1, 1).tolist()
    from_s, to_s = day_start_s(first_day, pump.zone), day_start_s(end_day, pump.zone)
    totals, name = past.totals(from_s, to_s), month_name(first_day)
    coverage = min(totals.measured_h * HOUR_S / (to_s - from_s), 1)
    last = message.LastMonth(
        month=name,
        measured_kwh=round(totals.measured_kwh, 2) if coverage else None,
        coverage=round(coverage, 3),
        forecast=forecasts.first_of_month(database, pump.id, name),
        estimated_kwh=round(totals.estimated_kwh, 2),
    )
    history = past.history.between(first_day - _EARLIER_DAYS, end_day)
    if totals.estimated_kwh <= _MOST_ESTIMATED * totals.measured_kwh and (
        found := _audit(database, model, climates, pump, history, first_day, end_day)
    ):
        excess_kwh = round(found.used_kwh - found.expected_kwh, 2)
        last.audit = message.Audit(
            found.days, round(found.expected_kwh, 2), excess_kwh, found.flagged
        )
    return last


def _audit(
    database: Database,
    model: BundledModel,
    climates: ClimateSource,
    pump: Pump,
    history: History,
    first_day: int,
    end_day: int,
) -> Audit | None:
    """It takes a third of a forecast's time, so it is kept while its inputs stay the same."""
    site, climate = Site.of(pump), climates.on(first_day, pump.latitude, pump.longitude)
    arrays = history.daily_kwh, history.temp_c, history.hourly_kw, climate.mean_terms_c
    inputs = repr((__version__, model.checksum, site, first_day)).encode()
    fingerprint, key = (
        sha256(inputs + b"".join(each.tobytes() for each in arrays)),
        f"audit {pump.id}",
    )
    if stored := database.value(key):
        with suppress(msgspec.DecodeError):
            kept_fingerprint, kept = _decode_kept(stored)
            if kept_fingerprint == fingerprint:
                return kept
    found = audit_month(model, site, history, climate, first_day, end_day)
    if found is not None:
        with suppress(sqlite3.Error):  # a full disk is no reason to go without a forecast
            database.set_value(key, msgspec.json.encode((fingerprint, found)))
    return found
