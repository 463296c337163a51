"""Forecast messages with round numbers, and ways to get them into a collector's database."""

import json
import time
from calendar import monthrange
from functools import cache
from statistics import NormalDist

import msgspec
from click.testing import CliRunner

from heatcast.cli.main import main
from heatcast.config.schema import Config, Pump
from heatcast.core.message import (
    LADDER_PERCENTILES,
    RESPONSE_TEMPS_C,
    Forecast,
    forecast_topic,
    health_topic,
)
from heatcast.core.timestamps import iso
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store.database import Database
from heatcast.operator.db import forecasts
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.packed import pack
from heatcast.operator.db.upgrade_v1 import estimated_response
from heatcast.operator.db.validate import classify
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.planning.feeder_figures import work_out, work_out_spell
from heatcast.operator.planning.feeder_inputs import Clock, FeederInputs, twelve_months
from heatcast.operator.planning.sums import Sums
from heatcast.operator.report.feeder import FeederFacts, judged
from support.gateway import PUMP

NOW_S = int(time.time())
_RUNGS_Z = [NormalDist().inv_cdf(1 - percentile / 100) for percentile in LADDER_PERCENTILES]


@cache
def _issued(at_s, timezone):
    config = Config(pump=[Pump(**PUMP | {"timezone": timezone})], gateway_id="gw-1")
    with Database(None) as database:
        return msgspec.json.encode(Issuer(config, database).issue(config.pump[0], at_s))


def real_forecast(pump_id, feeder="T1", at_s=NOW_S, timezone="Europe/Zurich", **changes):
    """As the agent issues it for a typical pump."""
    return (
        json.loads(_issued(at_s, timezone))
        | {"pump_id": pump_id, "feeder": feeder, "status": "live"}
        | changes
    )


def forecast(
    pump_id, feeder="T1", at_s=NOW_S, kwh=1000, weather_sd=100, own_sd=50, peak_hour=7, **changes
):
    """Every month alike. A normal day draws 1 kW and a cold one 2, with 2 more in the peak hour."""
    found = real_forecast(pump_id, feeder, at_s, **changes)
    spread = 1.2816 * (weather_sd**2 + own_sd**2) ** 0.5
    for month in found["months"]:
        month["energy_kwh"] = {"mean": kwh, "p10": kwh - spread, "p50": kwh, "p90": kwh + spread}
        month["ladder_kwh"] = [kwh + z * weather_sd for z in _RUNGS_Z]
        month |= {"own_sd_kwh": own_sd, "mean_kw": 0.1, "coldest_day_kw": 0.1, "peak_kw": 1}
    for name, kw in (("normal", 1), ("design_cold", 2)):
        found["profiles"][name]["kw"] = [kw + 2 * (hour == peak_hour) for hour in range(24)]
    found["profiles"]["normal"]["temp_c"] = 2
    found["response"] = response(peak_hour, found["response"]["site"]["timezone"])
    return with_readings(found, at_s) if found["status"] == "live" else found


def with_readings(message, at_s=NOW_S):
    """The message then says that it rests on sound readings of a whole year."""
    seen = {"last_reading_at": iso(at_s), "rests_on": "all_seasons", "harsh_season": iso(at_s)[:7]}
    message["basis"] |= seen
    return message


def response(peak_hour, timezone):
    """It has no uncertainty. Every ordinary day is at 2 °C, and the design day at -10 °C."""
    kw = [
        [round(max(1 + (2 - temp_c) / 12, 0) + 2 * (hour == peak_hour), 2) for hour in range(24)]
        for temp_c in RESPONSE_TEMPS_C
    ]
    none = [0] * len(kw)
    return {
        "temps_c": RESPONSE_TEMPS_C,
        "weekday_kw": kw,
        "weekend_kw": kw,
        "hour_sd_kw": [[0] * 24] * len(kw),
        "day_sd_kw": none,
        "beyond_sd_kw": none,
        "rebound_kw": none,
        "top_kw": list(map(max, kw)),
        "own_shape": True,
        "site": {
            "timezone": timezone,
            "design_cold": {"temp_c": -10, "sd_c": 0, "source": "record"},
            "design_hot": {"temp_c": 28, "sd_c": 0, "source": "record"},
            "sd_c": [0] * 12,
            **{name: [2] * 12 for name in ("normal_c", "low_c", "high_c")},
        },
    }


def flagged(message, excess_kwh):
    _, days = monthrange(*map(int, message["last_month"]["month"].split("-")))
    audit = {"days": days, "expected_kwh": 500, "excess_kwh": excess_kwh, "flagged": True}
    message["last_month"] |= {"measured_kwh": 500 + excess_kwh, "coverage": 1, "audit": audit}
    return message


def announcing(*renames, gateway_id="gw-1"):
    renamed = [{"old": old, "new": new, "at": iso(at_s)} for old, new, at_s in renames]
    health = {"schema": 1, "gateway_id": gateway_id, "online": True, "renamed": renamed}
    return health_topic(gateway_id), health


def deliver(db, *messages):
    """Each is a forecast, or a topic and a payload."""
    items = []
    for message in messages:
        topic, payload = (
            message if isinstance(message, tuple) else (forecast_topic(message["pump_id"]), message)
        )
        payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        items.append(classify(topic, payload, NOW_S))
    with FleetDatabase(db, create=True) as database:
        forecasts.save(database, items, NOW_S)


def heatcast(*arguments, exit_code=0, notes=True):
    """What it prints. Formats for programs have their `notes` on stderr."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output if notes else result.stdout


def report(db, *options):
    return json.loads(heatcast("report", "--db", db, "--json", *options)) | {"generated_at": iso(0)}


def inputs_of(packed, first_month, issued_s, **others):
    clock = Clock.of_most(Clock.of_pumps(packed))
    calendar = twelve_months(first_month, clock.offsets_s, 0)
    return FeederInputs((Sums.of(packed),), clock, calendar, issued_s, **others)


def assessed(inputs, typical, now_s, temp_c=None, **facts):
    """One feeder's figures and verdict."""
    what_if, given = WhatIf(temp_c), ([inputs], typical, int(now_s) // 3600 * 3600 + 3600)
    (figures,) = work_out(*given)
    asked = work_out_spell(*given, what_if)[0] if what_if.has_spell else None
    return judged(FeederFacts(name="T1", **facts), inputs, figures, asked, what_if, now_s)


def store_as_from_0_1(db, message):
    """As if the forecast had been stored before its gateway's version was turned away."""
    payload = json.dumps(message | {"response": None}).encode()
    old = msgspec.json.decode(payload, type=Forecast)
    received = classify(forecast_topic(old.pump_id), json.dumps(message).encode(), NOW_S)
    packed = pack(old, estimated_response(old)).tobytes()
    with FleetDatabase(db, create=True) as database:
        forecasts.save(database, [received._replace(packed=packed, payload=payload)], NOW_S)
