"""Writes a report as the body of an OpenADR 3.1 report. heatcast claims no conformance."""

import re
import zlib
from typing import Any

from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import parse_time
from heatcast.operator.render.wording import NO_FEEDER
from heatcast.operator.views.feeder import Feeder, FeederMonth
from heatcast.operator.views.fleet import Report

_MEAN = "USAGE_FORECAST"
# OpenADR names no percentiles, but allows private payload types.
_P10, _P90 = f"{_MEAN}_P10", f"{_MEAN}_P90"
_MAX_NAME = 128  # characters; OpenADR's limit for names and ids


def report_body(report: Report, event_id: str, client_name: str, week: bool) -> dict[str, Any]:
    """Return a body with a resource for each feeder: its kWh by month, or by hour for `week`."""
    from openadr3.entities.raw import RawReport  # only this format needs it

    for name in (event_id, client_name):
        if not 1 <= len(name) <= _MAX_NAME:
            raise HeatcastError(f"OpenADR takes names of 1 to {_MAX_NAME} characters, not {name!r}")
    if not re.fullmatch(r"[A-Za-z0-9_-]+", event_id):
        raise HeatcastError(
            f"OpenADR's event ids have only A-Z, a-z, 0-9, _ and -, not {event_id!r}"
        )
    descriptor = {
        "objectType": "REPORT_PAYLOAD_DESCRIPTOR",
        "readingType": "FORECAST",
        "units": "KWH",
    }
    types, intervals = ([_MEAN, _P10, _P90], _hours) if week else ([_MEAN], _months)
    body = {
        "eventID": event_id,
        "clientName": client_name,
        "reportName": "Heat pump load by feeder",
        "payloadDescriptors": [descriptor | {"payloadType": name} for name in types],
        "resources": [
            {"resourceName": _shortened(feeder.feeder or NO_FEEDER), "intervals": intervals(feeder)}
            for feeder in report.feeders
            if feeder.counted_pumps  # To know of no pump is not to forecast a load of zero.
        ],
    }
    RawReport.model_validate(body, strict=True, extra="forbid")
    return body


def _shortened(name: str) -> str:
    """Return the name, cut to OpenADR's limit if need be.

    One gateway's long feeder name must not hold up the report. A hash keeps two such names apart.
    """
    digest = f"~{zlib.crc32(name.encode()):08x}"
    return name if len(name) <= _MAX_NAME else name[: _MAX_NAME - len(digest)] + digest


def _months(feeder: Feeder) -> list[dict[str, Any]]:
    return [
        _interval(number, month.start, _duration(month), {_MEAN: month.energy_kwh.mean})
        for number, month in enumerate(feeder.months)
    ]


def _hours(feeder: Feeder) -> list[dict[str, Any]]:
    """Return an interval for each hour of the week. An hour's mean kW is also its kWh."""
    return [
        _interval(
            number, hour.time, "PT1H", {_MEAN: hour.mean_kw, _P10: hour.p10_kw, _P90: hour.p90_kw}
        )
        for number, hour in enumerate(feeder.week)
    ]


def _duration(month: FeederMonth) -> str:
    # A local month does not start on the first in UTC, so "P1M" would end on the wrong day.
    length_s = parse_time(month.end)[0] - parse_time(month.start)[0]
    hours, minutes = divmod(round(length_s / 60), 60)
    return f"PT{hours}H{minutes}M" if minutes else f"PT{hours}H"


def _interval(number: int, start: str, duration: str, kwh: dict[str, float]) -> dict[str, Any]:
    return {
        "id": number,
        "intervalPeriod": {"start": start, "duration": duration},
        "payloads": [{"type": name, "values": [value]} for name, value in kwh.items()],
    }
