"""Forecasts or hindcasts one share of a dataset, and readies the results. Workers run this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heatcast.core.message import Finding
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.readings import rows_in
from heatcast.datasets.spill import Share
from heatcast.operator.batch.device import BatchRun, DeviceResult, forecast_devices
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.batch.hindcast import MonthHindcast, MonthSpan, hindcast_devices
from heatcast.operator.db import stored_forecasts
from heatcast.operator.db.forecasts import forecast_rows
from heatcast.operator.db.metered.measured import Measured

ForecastTask = tuple[Share, list[ListedDevice], list[DeviceWeather]]
# The last list has each month's weather, as it was known at the month's start.
HindcastTask = tuple[
    Share, list[ListedDevice], list[DeviceWeather], list[dict[MonthSpan, DeviceWeather]]
]


@dataclass(frozen=True)
class Outcome:
    """Holds a device's forecast as rows for the database, and what the run needs to judge it."""

    issued_s: int
    reading_s: int  # of the last reading; 0 if there is none
    sound_days: int
    has_temperatures: bool
    findings: list[Finding]
    measured: Measured
    warnings: Sequence[str]
    errors: Sequence[str]
    forecast_row: dict[str, Any]  # in `stored_forecast`
    rows: list[tuple[str, dict[str, Any]]]  # in the other tables, each with its table's name


def forecast_share(run: BatchRun, now_s: float, task: ForecastTask) -> list[Outcome]:
    """Return the outcome of each device of a share."""
    share, devices, weather = task
    results = forecast_devices(run, list(zip(devices, rows_in(share), weather, strict=True)))
    return [_outcome(result, now_s) for result in results]


def _outcome(result: DeviceResult, now_s: float) -> Outcome:
    received = result.received
    return Outcome(
        issued_s=received.issued_s,
        reading_s=received.reading_s,
        sound_days=received.sound_days,
        has_temperatures=bool(received.forecast.basis.outdoor_temp_days),
        findings=received.forecast.basis.findings,
        measured=result.measured,
        warnings=result.warnings,
        errors=result.errors,
        forecast_row=stored_forecasts.row_of(received),
        rows=[(str(table.name), row) for table, row in forecast_rows(received, now_s)],
    )


def hindcast_share(
    run: BatchRun, task: HindcastTask
) -> list[tuple[list[MonthHindcast], list[float]]]:
    """Return each device's hindcasts, and the times of its first and last row if it has any."""
    share, devices, now, then = task
    all_rows = rows_in(share)
    found = hindcast_devices(run, list(zip(devices, all_rows, now, then, strict=True)))
    ends_s: list[list[float]] = [
        rows["time_s"][[0, -1]].tolist() if len(rows) else [] for rows in all_rows
    ]
    return list(zip(found, ends_s, strict=True))
