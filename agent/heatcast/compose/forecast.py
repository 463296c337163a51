"""Works a forecast message out from its inputs. It reads and writes nothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from heatcast.compose.inputs import Inputs, last_month_days, screened
from heatcast.compose.last_month import last_month
from heatcast.core import message
from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.findings import summarised
from heatcast.core.timestamps import iso
from heatcast.forecast.base.calendar import month_name
from heatcast.forecast.daily.months import Estimated, Months, forecast_months, reasons
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import FittedPump, Model, fit_pump
from heatcast.forecast.daily.whole_feeder import WholeFeederModel
from heatcast.forecast.hourly.extremes import Extremes, extremes
from heatcast.forecast.hourly.features import hourly_days
from heatcast.forecast.hourly.loads import Loads
from heatcast.forecast.hourly.peaks import PEAK_WINDOW_MINUTES, Peaks
from heatcast.forecast.hourly.response import MIN_SHAPE_DAYS, response
from heatcast.forecast.hourly.whole_feeder import whole_feeder_loads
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


def fit(model: Model, inputs: Inputs) -> FittedPump:
    """Fit the pump to its inputs, as of the issue time."""
    site = Site.of(inputs.place)
    history = inputs.past.history
    return fit_pump(
        model, site, history, inputs.climate, inputs.today, inputs.outlook, inputs.known_future
    )


def compose(model: Model, inputs: Inputs) -> message.Forecast:
    """Return the whole forecast message. The same inputs always give the same message."""
    inputs = screened(inputs, model.prior)
    screening = inputs.past.screening
    assert screening is not None
    if inputs.whole_feeder:
        model = WholeFeederModel.of(model, inputs.past.history)
    fitted = at_peak = fit(model, inputs)
    if screening.for_peaks is not None:
        at_peak = fit(
            model, replace(inputs, past=replace(inputs.past, history=screening.for_peaks))
        )
    line = reasons(fitted)
    months = forecast_months(fitted, inputs.place.zone, _estimated(inputs))
    temps = extremes(fitted, months.edge_days, inputs.design_temp_c)
    site = _site_temps(inputs.place.timezone, temps)
    if inputs.whole_feeder:
        loads, own_shape = whole_feeder_loads(at_peak)
        sent = loads.as_whole_feeder_response(own_shape, site)
    else:
        loads = response(at_peak, temps.winter.design.temp_c)
        own_shape = len(hourly_days(at_peak.state, at_peak.history).day) >= MIN_SHAPE_DAYS
        sent = loads.as_response(own_shape, site)
        sent.described_kw = _rounded(min(fitted.state.described_kwh / 24, message.MAX_KW))
    _check_finite(sum(kw.sum() for name, kw in vars(loads).items() if name != "nameplate_kw"))
    planned = loads.with_rebound()
    basis = _basis(inputs, fitted, screening.implausible)
    if sent.whole_feeder:  # It may serve any amount of heating and of cooling.
        basis.harsh_season = _last_season(at_peak, temps, COLD)
        sent.whole_feeder.summer = _last_season(at_peak, temps, HOT)
    else:
        basis.harsh_season = _last_season(at_peak, temps, _peak_side(loads, temps))
    if screening.present_share is not None:
        sent.present_share = _rounded(min(screening.present_share, 1))
    return message.Forecast(
        schema=1,
        gateway_id=inputs.gateway_id,
        pump_id=inputs.pump_id,
        feeder=inputs.feeder,
        sequence=inputs.sequence,
        issued_at=iso(inputs.issued_s),
        model=model.name,
        history_days=int((inputs.past.history.covered_h > 0).sum()),
        status=_status(inputs),
        basis=basis,
        reasons=message.Reasons(
            _rounded(line.base_kwh_per_day),
            _rounded(line.kwh_per_degree_day),
            line.heating_limit_c,
        ),
        last_month=last_month(model, inputs),
        peak_window_minutes=PEAK_WINDOW_MINUTES,
        ladder_percentiles=list(message.LADDER_PERCENTILES),
        months=_months(fitted, months, planned, temps),
        profiles=message.Profiles(
            normal=_profile(fitted, planned, temps.winter.normal_c),
            design_cold=_profile(fitted, planned.on_clear_days(), temps.winter.design.temp_c),
        ),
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
        site_offset_c=_rounded(fitted.weather.offset_c, 1),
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


def _estimated(inputs: Inputs) -> Estimated:
    past = inputs.past
    if inputs.virtual_meter is None or past.estimated is None:
        return Estimated()
    this_month = past.estimated.between(last_month_days(inputs.today)[1], inputs.today + 1)
    this_month_kwh = float(this_month.measured_kwh.sum())
    return Estimated(past.estimated_share, this_month_kwh, inputs.virtual_meter.relative_error)


def _months(
    fitted: FittedPump, months: Months, loads: Loads, temps: Extremes
) -> list[message.Month]:
    mean_kw = months.mean_kwh / (np.diff(months.edges_s) / HOUR_S)
    coldest_day_kw = np.maximum(loads.day_kw(temps.low_c).mean(axis=1), mean_kw)
    peak_kw = Peaks.of(loads).of_months(temps.low_c, temps.high_c, temps.days)
    so_far_kw = fitted.history.hourly_kw[fitted.history.days >= months.edge_days[0]]
    peak_kw[0] = np.fmax.reduce(so_far_kw, axis=None, initial=peak_kw[0])
    peak_kw = np.maximum(peak_kw, coldest_day_kw)
    energies_kwh = _listed(np.column_stack([months.mean_kwh, months.quantiles_kwh]))
    figures = {
        "mean_kw": _listed(mean_kw, 3),
        "peak_kw": _listed(peak_kw, 3),
        "measured_kwh": _listed(months.measured_kwh),
        "assumed_temp_c": _listed(months.temp_c, 1),
        "ladder_kwh": _listed(months.ladder_kwh),
        "own_sd_kwh": _listed(months.own_sd_kwh),
        "estimated_kwh": _listed(months.estimated_kwh),
        "coldest_day_kw": _listed(coldest_day_kw, 3),
    }
    edges = list(map(iso, months.edges_s.tolist()))
    return [
        message.Month(
            month=month_name(months.edge_days[i]),
            start=edges[i],
            end=edges[i + 1],
            energy_kwh=message.Energy(*kwh),
            **{name: values[i] for name, values in figures.items()},
        )
        for i, kwh in enumerate(energies_kwh)
    ]


def _profile(fitted: FittedPump, loads: Loads, temp_c: float) -> message.Profile:
    history = fitted.history
    seen_c = history.temp_c[~np.isnan(history.daily_kwh + history.temp_c)]
    return message.Profile(
        temp_c=_rounded(temp_c, 1),
        kw=_listed(np.maximum(loads.day_kw(np.array([temp_c]))[0], 0), 3),
        beyond_history=bool(temp_c + fitted.weather.sensor_bias_c < seen_c.min(initial=np.inf)),
    )


def _site_temps(timezone: str, temps: Extremes) -> message.SiteTemps:
    cold, hot = temps.winter.design.rounded(), temps.summer.design.rounded()
    by_month_c = np.round([temps.normal_c, temps.sd_c, temps.low_c, temps.high_c], 1)
    return message.SiteTemps(timezone, cold, hot, *by_month_c.tolist())


def _rounded(value: float, decimals: int = 2) -> float:
    _check_finite(value)
    return round(float(value), decimals)


def _listed(values: Floats, decimals: int = 2) -> list[Any]:
    _check_finite(values.sum())
    return list(values.astype(float).round(decimals).tolist())


def _check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ArithmeticError("the model gave a value that is not a number")
