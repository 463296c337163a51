"""Issues a pump's forecast from the store. The daemon's worker and `heatcast forecast` use this."""

import math
from functools import cache
from pathlib import Path

import numpy as np

from heatcast.bundles.runtime import BundledModel
from heatcast.config.schema import Config, Pump
from heatcast.core import message
from heatcast.core.aggregates import HOUR_S
from heatcast.core.timestamps import iso
from heatcast.files.temperatures import ClimateSource
from heatcast.forecast import days
from heatcast.forecast.calendar import day_of, day_start_s, local_day, month_edges, month_name
from heatcast.forecast.months import Estimated, forecast_months
from heatcast.forecast.prior import Site
from heatcast.forecast.pump import FittedPump, fit_pump
from heatcast.forecast.weather import Outlook
from heatcast.issuing.estimator import Estimator
from heatcast.issuing.last_month import last_month
from heatcast.issuing.past import Past, read_past
from heatcast.store import forecasts, outlooks
from heatcast.store.database import Database
from heatcast.store.installed import bundle_dir

_METADATA = ("pump_type", "rated_kw", "floor_area_m2", "building_year")
_ALL_SEASONS_DAYS = 300


class Issuer:
    def __init__(self, config: Config, database: Database, model_dir: Path | None = None) -> None:
        self._database = database
        self._model = BundledModel(model_dir or bundle_dir(config))
        self._estimator = Estimator(database)
        self._gateway_id = forecasts.gateway_id(database, config)
        self._climate_source = cache(lambda path: ClimateSource(path and Path(path)))

    def issue(self, pump: Pump, issued_s: float, in_hindsight: bool = False) -> message.Forecast:
        """`in_hindsight` uses only whole hours, as readings before `issued_s` showed them."""
        today = local_day(issued_s, pump.zone)
        self._estimator.refresh(pump, issued_s)
        past = read_past(self._database, pump, issued_s, in_hindsight)
        history = past.history
        climates = self._climate_source(pump.climate)
        climate = climates.on(today, pump.latitude, pump.longitude)
        fitted = fit_pump(
            self._model, Site.of(pump), history, climate, today, self._outlook(pump, issued_s)
        )

        known_s = past.hours.start_s[past.hours.coverage > 0]
        last_reading_s = min(known_s[-1] + HOUR_S, issued_s) if len(known_s) else None
        meter = self._virtual_meter(pump, past)
        month_start_s = day_start_s(int(month_edges(today, 0, 0)[0]), pump.zone)
        estimated = Estimated(
            past.estimated_share,
            past.totals(month_start_s, issued_s).estimated_kwh,
            meter.relative_error if meter else 0.0,
        )
        reasons = days.reasons(fitted)
        return message.Forecast(
            schema=1,
            gateway_id=self._gateway_id,
            pump_id=pump.id,
            feeder=pump.feeder,
            sequence=forecasts.next_sequence(self._database, pump.id),
            issued_at=iso(issued_s),
            model=self._model.name,
            history_days=int((history.covered_h > 0).sum()),
            status=_status(last_reading_s, issued_s),
            basis=_basis(pump, fitted, last_reading_s, meter),
            reasons=message.Reasons(
                _rounded(reasons.base_kwh_per_day),
                _rounded(reasons.kwh_per_degree_day),
                reasons.heating_limit_c,
            ),
            last_month=last_month(self._database, self._model, climates, pump, past, today),
            peak_window_minutes=days.PEAK_WINDOW_MINUTES,
            ladder_percentiles=list(message.LADDER_PERCENTILES),
            months=_months(pump, fitted, estimated),
            profiles=message.Profiles(
                *map(_profile, days.winter_profiles(fitted, pump.design_temp_c))
            ),
        )

    def _outlook(self, pump: Pump, issued_s: float) -> Outlook | None:
        found = (
            outlooks.stored(self._database, pump.outlook_topic, issued_s)
            if pump.outlook_topic
            else None
        )
        if found is None:
            return None
        by_day = dict(sorted((day_of(day.date), day.outdoor_temp_c) for day in found.days))
        issued_day = local_day(found.issued_at.timestamp(), pump.zone)
        return Outlook(issued_day, np.array(list(by_day)), np.array(list(by_day.values())))

    def _virtual_meter(self, pump: Pump, past: Past) -> message.VirtualMeter | None:
        if pump.virtual_meter is None:
            return None
        manifest = self._estimator.model(pump.virtual_meter).manifest
        return message.VirtualMeter(
            model=manifest.name,
            trained_on_simulation=manifest.simulated,
            estimated_share=_rounded(past.estimated_share, 3),
            relative_error=manifest.error(pump.virtual_meter.device_id or pump.id),
        )


def _status(last_reading_s: float | None, issued_s: float) -> message.Status:
    if last_reading_s is None:
        return "no_readings"
    return "stale" if issued_s - last_reading_s > message.STALE_AFTER_S else "live"


def _basis(
    pump: Pump, fitted: FittedPump, last_reading_s: float | None, meter: message.VirtualMeter | None
) -> message.Basis:
    known_days = fitted.state.days.day
    days_of_year = len(np.unique(known_days % 365))
    seasons = "all_seasons" if days_of_year >= _ALL_SEASONS_DAYS else "part_of_a_year"
    return message.Basis(
        rests_on=seasons if days_of_year else "fleet_prior",  # type: ignore[arg-type]
        last_reading_at=None if last_reading_s is None else iso(last_reading_s),
        metadata=[key for key in _METADATA if getattr(pump, key) is not None],
        climate=fitted.climate.source,
        outdoor_temp_days=int((~np.isnan(fitted.history.temp_c)).sum()),
        site_offset_c=_rounded(fitted.weather.offset_c, 1),
        outlook_days=fitted.weather.outlook_days,
        virtual_meter=meter,
    )


def _months(pump: Pump, fitted: FittedPump, estimated: Estimated) -> list[message.Month]:
    months = forecast_months(fitted, pump.zone, estimated)
    mean_kw = months.mean_kwh / (np.diff(months.edges_s) / HOUR_S)
    cold_kwh = days.coldest_days_kwh(fitted, months.edge_days)
    peak_kw = np.maximum(days.month_peaks_kw(fitted, months.edge_days, cold_kwh), mean_kw)
    return [
        message.Month(
            month=month_name(months.edge_days[i]),
            start=iso(months.edges_s[i]),
            end=iso(months.edges_s[i + 1]),
            energy_kwh=message.Energy(
                *map(_rounded, [months.mean_kwh[i], *months.quantiles_kwh[i]])
            ),
            mean_kw=_rounded(mean_kw[i], 3),
            peak_kw=_rounded(peak_kw[i], 3),
            measured_kwh=_rounded(months.measured_kwh[i]),
            assumed_temp_c=_rounded(months.temp_c[i], 1),
            ladder_kwh=list(map(_rounded, months.ladder_kwh[i])),
            own_sd_kwh=_rounded(months.own_sd_kwh[i]),
            estimated_kwh=_rounded(months.estimated_kwh[i]),
            coldest_day_kw=_rounded(max(cold_kwh[i] / 24, mean_kw[i]), 3),
        )
        for i in range(len(mean_kw))
    ]


def _profile(day: days.DayProfile) -> message.Profile:
    return message.Profile(
        _rounded(day.temp_c, 1), [_rounded(kw, 3) for kw in day.hourly_kw], day.beyond_history
    )


def _rounded(value: float, decimals: int = 2) -> float:
    if not math.isfinite(value):
        raise ArithmeticError("the model gave a value that is not a number")
    return round(float(value), decimals)
