"""Takes many devices from their rows to their results together, and keeps each fault to its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from heatcast.compose.inputs import Inputs, Past, screened
from heatcast.core.aggregates import HOUR_S
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.hours import DeviceHours, device_hours, refusal_findings
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.base.calendar import local_day
from heatcast.forecast.base.history import HISTORY_DAYS, Hours, daily_history
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.hourly.from_messages import daily_outlook
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.db.schema import NO_GATEWAY

Result = TypeVar("Result")
DEVICE_FAULTS = InputFileError, ArithmeticError, ValueError
_AT_A_TIME = 32  # More are no quicker, and take more memory.


@dataclass(frozen=True)
class Case:
    """Holds a device and an issue time, with the rows and the weather to forecast it from."""

    at_s: int
    device: ListedDevice
    rows: ReadingRows
    weather: DeviceWeather
    refusal: str | None = None  # why its rows are not used
    described: bool = True  # If not, only its location is used.

    def without(self, fault: Exception) -> "Case":
        """Return the case without its rows, or else without its metadata too."""
        if self.refusal is None:
            return replace(self, refusal=str(fault))
        if self.described:
            return replace(self, described=False)
        raise HeatcastError(f"device {self.device.id!r} cannot be forecast: {self.refusal}")


class Prepared(NamedTuple):
    """Holds a case with its hours and its screened inputs."""

    case: Case
    read: DeviceHours
    inputs: Inputs


def results_of(
    cases: Sequence[Case], prior: FleetPrior, work: Callable[[list[Prepared]], list[Result]]
) -> list[Result]:
    """Return what `work` makes of each case.

    A faulty case falls back on the metadata alone, and then on the location, so that a feeder loses
    no pump.
    """
    found = []
    for first in range(0, len(cases), _AT_A_TIME):
        some, reads = zip(*map(_read, cases[first : first + _AT_A_TIME]), strict=True)
        try:
            found += work(prepared(some, reads, prior))
        except DEVICE_FAULTS as fault:
            # Only a case that fails alone is known to be the faulty one.
            for case in some if len(some) > 1 else [some[0].without(fault)]:
                found += results_of([case], prior, work)
    return found


def _read(case: Case) -> tuple[Case, DeviceHours]:
    """Return the case, without its rows if they are refused, and its hours."""
    if case.refusal is not None:
        return case, device_hours(case.rows[:0], case.device, case.at_s)._replace(
            findings=refusal_findings(case.rows, case.device.place, case.at_s),
            errors=[f"{case.refusal}. It is forecast without its readings"],
        )
    try:
        return case, device_hours(case.rows, case.device, case.at_s)
    except DEVICE_FAULTS as fault:
        return _read(case.without(fault))


def prepared(
    cases: Sequence[Case], reads: Sequence[DeviceHours], prior: FleetPrior
) -> list[Prepared]:
    """Return the cases with the screened inputs that their hours give."""
    all_inputs = list(map(_inputs, cases, reads))
    return list(map(Prepared, cases, reads, [screened(inputs, prior) for inputs in all_inputs]))


def _inputs(case: Case, read: DeviceHours) -> Inputs:
    """Return the inputs of a device's forecast.

    All weather enters here: the past days' temperatures, the climate and the outlook.
    """
    device, weather = case.device, case.weather
    place = device.place if case.described else device.place.location_only()
    today = local_day(case.at_s, place.zone)
    past = replace(_past(read.hours, place.zone, case.at_s), findings=read.findings)
    return Inputs(
        pump_id=device.id,
        place=place,
        issued_s=case.at_s,
        past=past.with_temps_from(weather.record, today),
        climate=weather.climate,
        audit_climate=weather.audit_climate,
        outlook=daily_outlook(weather.outlook, place.zone) if weather.outlook else None,
        design_temp_c=place.design_temp_c,
        gateway_id=NO_GATEWAY,
        feeder=device.feeder,
        whole_feeder=device.whole_feeder,
    )


def _past(hours: Hours, zone: ZoneInfo, at_s: int) -> Past:
    """Return the device's days as far back as a gateway reads them.

    That is `HISTORY_DAYS` before the last reading.
    """
    today = local_day(at_s, zone)
    measured_s = hours.start_s[hours.coverage > 0][-1:].tolist()
    last_reading_s = min(measured_s[-1] + HOUR_S, at_s) if measured_s else None
    oldest_day = (local_day(measured_s[-1], zone) if measured_s else today) - HISTORY_DAYS
    first_day = local_day(int(hours.start_s[0]), zone) if len(hours.start_s) else today
    return Past(daily_history(hours, zone, max(first_day, oldest_day), today + 1), last_reading_s)
