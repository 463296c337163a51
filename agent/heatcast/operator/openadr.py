"""A report as the body of an OpenADR 3.1 report. heatcast claims no conformance."""

import zlib
from typing import Any

from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import parse_time
from heatcast.operator.formats import NO_FEEDER
from heatcast.operator.views import FeederMonth, Report

_PAYLOAD_TYPE = "USAGE_FORECAST"
_MAX_NAME = 128  # characters; OpenADR's limit for names and ids


def report_body(report: Report, event_id: str, client_name: str) -> dict[str, Any]:
    """A resource for each feeder, with each month's mean energy."""
    try:
        from openadr3.entities.raw import RawReport
    except ImportError as error:
        raise HeatcastError("OpenADR needs heatcast's `operator` extra") from error
    names = [_shortened(feeder.feeder or NO_FEEDER) for feeder in report.feeders]
    for name in (event_id, client_name):
        if not 1 <= len(name) <= _MAX_NAME:
            raise HeatcastError(f"OpenADR takes names of 1 to {_MAX_NAME} characters, not {name!r}")
    descriptor = {"objectType": "REPORT_PAYLOAD_DESCRIPTOR", "payloadType": _PAYLOAD_TYPE}
    body = {
        "eventID": event_id,
        "clientName": client_name,
        "reportName": "Heat pump load by feeder",
        "payloadDescriptors": [descriptor | {"readingType": "FORECAST", "units": "KWH"}],
        "resources": [
            {"resourceName": name, "intervals": list(map(_interval, range(12), feeder.months))}
            for name, feeder in zip(names, report.feeders, strict=True)
        ],
    }
    RawReport.model_validate(body, strict=True, extra="forbid")
    return body


def _shortened(name: str) -> str:
    """One gateway's long name must not hold up the report. The hash keeps two such apart."""
    digest = f"~{zlib.crc32(name.encode()):08x}"
    return name if len(name) <= _MAX_NAME else name[: _MAX_NAME - len(digest)] + digest


def _interval(number: int, month: FeederMonth) -> dict[str, Any]:
    # A local month does not start on the first in UTC, so "P1M" would end on the wrong day.
    length_s = parse_time(month.end)[0] - parse_time(month.start)[0]
    hours, minutes = divmod(round(length_s / 60), 60)
    duration = f"PT{hours}H{minutes}M" if minutes else f"PT{hours}H"
    return {
        "id": number,
        "intervalPeriod": {"start": month.start, "duration": duration},
        "payloads": [{"type": _PAYLOAD_TYPE, "values": [month.energy_kwh.mean]}],
    }
