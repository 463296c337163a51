"""Works forecast messages out from their inputs. It reads and writes nothing."""

from collections.abc import Sequence

import numpy as np

from heatcast.compose import figures
from heatcast.compose.figures import rounded
from heatcast.compose.inputs import Inputs
from heatcast.compose.last_month import last_months
from heatcast.compose.prediction import Prediction, predict
from heatcast.core import message
from heatcast.core.findings import summarised
from heatcast.core.timestamps import iso
from heatcast.forecast.base.calendar import month_name
from heatcast.forecast.daily.pump import FittedPump, Model
from heatcast.forecast.hourly.extremes import Extremes
from heatcast.forecast.hourly.loads import Loads
from heatcast.forecast.hourly.peaks import PEAK_WINDOW_MINUTES
from heatcast.forecast.weather.climate import COLD, HOT

_METADATA = (
    "pump_type",
    "rated_kw",
    "floor_area_m2",
    "building_year",
    "heat_kw",
    "electric_kw",
    "heater_kw",
)
# A pump has seen all seasons with this many different days of the year. That leaves room for gaps,
# but not for a missing season.
_ALL_SEASONS_DAYS = 300
# A pump has seen its harsh season with this many days that come this near to that season's normal.
_HARSH_DAYS, _HARSH_WITHIN_C = 14, 5


def compose(model: Model, inputs: Inputs) -> message.Forecast:
    """Return one pump's whole forecast message. The same inputs always give the same message."""
    return compose_all(model, [inputs])[0]


def compose_all(model: Model, all_inputs: Sequence[Inputs]) -> list[message.Forecast]:
    """Return the message of each of one or more pumps. None depends on the others."""
    pumps = predict(model, all_inputs)
    accounts = last_months([each.fitted.model for each in pumps], [each.inputs for each in pumps])
    sent = list(map(figures.response, pumps))
    planned = figures.planned_loads(pumps)
    months, profiles = figures.months(pumps, planned), figures.profiles(pumps, planned)
    return list(map(_message, pumps, accounts, months, profiles, sent))


def _message(
    pump: Prediction,
    account: message.LastMonth,
    months: list[message.Month],
    profiles: message.Profiles,
    sent: message.Response,
) -> message.Forecast:
    inputs, temps, line = pump.inputs, pump.temps, pump.months.reasons
    screening = inputs.past.screening
    assert screening is not None
    basis = _basis(inputs, pump.fitted, screening.implausible)
    if sent.whole_feeder:  # It may serve any amount of heating and of cooling.
        basis.harsh_season = _last_season(pump.at_peak, temps, COLD)
        sent.whole_feeder.summer = _last_season(pump.at_peak, temps, HOT)
    else:
        basis.harsh_season = _last_season(pump.at_peak, temps, _peak_side(pump.loads, temps))
        sent.described_kw = rounded(min(pump.fitted.state.described_kwh / 24, message.MAX_KW))
    if screening.present_share is not None:
        sent.present_share = rounded(min(screening.present_share, 1))
    return message.Forecast(
        schema=1,
        gateway_id=inputs.gateway_id,
        pump_id=inputs.pump_id,
        feeder=inputs.feeder,
        sequence=inputs.sequence,
        issued_at=iso(inputs.issued_s),
        model=pump.fitted.model.name,
        history_days=int((inputs.past.history.covered_h > 0).sum()),
        status=_status(inputs),
        basis=basis,
        reasons=message.Reasons(
            rounded(line.base_kwh_per_day),
            rounded(line.kwh_per_degree_day),
            line.heating_limit_c,
        ),
        last_month=account,
        peak_window_minutes=PEAK_WINDOW_MINUTES,
        ladder_percentiles=list(message.LADDER_PERCENTILES),
        months=months,
        profiles=profiles,
        response=sent,
        next_due_at=iso(inputs.next_due_s) if inputs.next_due_s else None,
        timetabled_at=iso(inputs.timetabled_s) if inputs.timetabled_s else None,
    )


def _status(inputs: Inputs) -> message.Status:
    last_reading_s = (inputs.held_back or inputs.past).last_reading_s
    if last_reading_s is None:
        return "no_readings"
    return "stale" if inputs.issued_s - last_reading_s > message.STALE_AFTER_S else "live"


def _basis(
    inputs: Inputs, fitted: FittedPump, implausible: message.Implausible | None
) -> message.Basis:
    last_reading_s = inputs.past.last_reading_s
    known_days = fitted.state.days.day
    # `np.unique` would load `numpy.ma`.
    days_of_year = np.count_nonzero(np.bincount(known_days % 365))
    seasons = "all_seasons" if days_of_year >= _ALL_SEASONS_DAYS else "part_of_a_year"
    return message.Basis(
        rests_on=seasons if days_of_year else "fleet_prior",  # type: ignore[arg-type]
        last_reading_at=None if last_reading_s is None else iso(last_reading_s),
        metadata=[key for key in _METADATA if getattr(inputs.place, key) is not None],
        climate=fitted.climate.source,
        outdoor_temp_days=int((~np.isnan(fitted.history.temp_c)).sum()),
        site_offset_c=rounded(fitted.weather.offset_c, 1),
        outlook_days=fitted.weather.outlook_days,
        virtual_meter=inputs.virtual_meter,
        held_back_from=iso(inputs.held_back.from_s) if inputs.held_back else None,
        implausible=implausible,
        findings=summarised(inputs.past.findings, by_month=bool(inputs.gateway_id)),
    )


def _peak_side(loads: Loads, temps: Extremes) -> int:
    """Return whether the cold or the heat sets the peak."""
    cold_kw, hot_kw = loads.day_kw(
        np.array([temps.winter.design.temp_c, temps.summer.design.temp_c])
    ).max(axis=1)
    return COLD if cold_kw >= hot_kw else HOT


def _last_season(fitted: FittedPump, temps: Extremes, side: int) -> str | None:
    """Return the last month up to which the pump was read in a winter, or in a summer."""
    season = temps.winter if side == COLD else temps.summer
    days = fitted.state.days
    milder_c = side * (season.normal_c + fitted.weather.sensor_bias_c - days.felt_c)
    harsh = days.day[milder_c < _HARSH_WITHIN_C]
    return month_name(int(harsh[-_HARSH_DAYS])) if len(harsh) >= _HARSH_DAYS else None
