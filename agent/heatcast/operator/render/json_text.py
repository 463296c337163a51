"""Writes a report as JSON, a feeder at a time, since a large fleet's would not fit in memory."""

from collections.abc import Iterator

from msgspec.structs import replace

from heatcast.operator.views.fleet import Report
from heatcast.operator.views.lazy import as_json

_START = b'"feeders":['  # Only times and a number come before it.


def report_parts(report: Report) -> Iterator[bytes]:
    """Yield the parts of the report's JSON."""
    before, after = as_json(replace(report, feeders=[])).split(_START, 1)
    yield before + _START
    for number, feeder in enumerate(report.feeders):
        yield b"," * bool(number) + as_json(feeder)
    yield after
