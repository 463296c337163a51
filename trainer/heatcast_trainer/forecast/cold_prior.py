"""Fits how a fleet behaves in the cold: its loss of efficiency, its heaters and its shared error.

Few fleets have seen hard cold, so each figure starts from a judgement, and moves as far as the
fleets bear out. The loss and the shared error come from hindcasts. Each pump's cold weeks are
hidden, and its coldest days are then forecast from the rest.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.datasets.reader import Device
from heatcast.forecast.daily.features import pump_state
from heatcast.forecast.daily.prior import ColdPrior, FleetPrior
from heatcast.forecast.hourly.features import hourly_days
from heatcast.forecast.hourly.own_hours import OwnHours
from heatcast_trainer.forecast.fleet_prior import fit_prior, weather_of

_START = ColdPrior(in_signature=True)
_LOSS_SD_PER_C = 0.008  # how far the truth may lie from the starting losses
_START_PUMPS = 20  # what each other starting figure is worth
_START_REGIONS = 2
# One cold spell says this little of a fleet, since all its pumps have had the same sun and wind.
_SPELL_RELATIVE_SD = 0.06
_PUMP_RELATIVE_SD = 0.25
_MAX_DEVICES = 1000  # which bounds the time that the fit takes
_HIDDEN_SPAN_C = 5  # Weeks with a day this near to the pump's coldest are hidden.
_COLDEST_DAYS = 3
_LEAST_DAYS, _LEAST_HEATING_DAYS = 60, 10  # that are left, and of those below 12 °C
# A pump whose day has averaged this share of its compressor's top has had cause to use a heater.
_HARD_DAY_SHARE = 0.6


class _Hindcast(NamedTuple):
    region: int
    ground_share: float
    degrees: float  # by which its coldest days lay beyond those that it had seen
    real_kwh: float
    forecast_kwh: float


def fit_priors(devices: Sequence[Device]) -> FleetPrior:
    """Return the fleet's prior, with its behaviour in the cold."""
    first = fit_prior(devices, _START)
    some = devices[:: math.ceil(len(devices) / _MAX_DEVICES)]
    cold = replace(
        _with_equipment(first, some),
        losses_per_c=_losses_per_c(_hindcasts(first, some, left_out=False)),
        shared_sd_per_c=_shared_sd_per_c(_hindcasts(first, some, left_out=True)),
    )
    return fit_prior(devices, cold)


def _hindcasts(prior: FleetPrior, devices: Sequence[Device], left_out: bool) -> list[_Hindcast]:
    """Forecast each pump's coldest days. With `left_out`, its region is taken out of the prior."""
    found = []
    for device in devices if prior.regions or not left_out else ():
        history, weather = device.history, weather_of(device)
        felt_c = weather.felt_c[history.days - weather.first_day]
        known = np.flatnonzero(np.isfinite(history.daily_kwh + history.temp_c))
        coldest = known[np.argsort(felt_c[known])[:_COLDEST_DAYS]]
        weeks = history.days // 7
        hidden = np.isin(weeks, weeks[felt_c < felt_c[coldest].min(initial=0) + _HIDDEN_SPAN_C])
        seen_c = np.sort(felt_c[known[~hidden[known]]])
        if len(seen_c) < _LEAST_DAYS or seen_c[_LEAST_HEATING_DAYS] > 12:
            continue
        distances_c = [math.dist(weather.seasons, each.seasons_c) for each in prior.regions]
        region = int(np.argmin(distances_c or [0]))
        others = [each for number, each in enumerate(prior.regions) if number != region]
        given = replace(prior, regions=others) if left_out else prior
        state = pump_state(
            device.site, history.without_energy(hidden), weather, given, history.end_day
        )
        terms = state.terms(felt_c[coldest], 0, history.days[coldest])
        kwh = history.daily_kwh[coldest].sum(), state.signature.steady_kwh(terms).sum()
        degrees = seen_c[_COLDEST_DAYS - 1] - felt_c[coldest].mean()
        found.append(_Hindcast(region, prior.cold.ground_share(device.site), degrees, *kwh))
    return found


def _by_region(hindcasts: Sequence[_Hindcast]) -> tuple[Floats, Floats, Floats]:
    """Return each region's log of real over forecast energy, its variance, and its degrees."""
    rows = []
    for region in sorted({each.region for each in hindcasts}):
        *_, degrees, real_kwh, kwh = np.array([h for h in hindcasts if h.region == region]).T
        variance = _SPELL_RELATIVE_SD**2 + _PUMP_RELATIVE_SD**2 / len(kwh)
        rows.append((np.log((real_kwh.sum() + 1) / (kwh.sum() + 1)), variance, degrees.mean()))
    error, variance, degrees = np.reshape(rows, (-1, 3)).T
    return error, variance, degrees


def _losses_per_c(hindcasts: Sequence[_Hindcast]) -> tuple[float, float]:
    """Return the likeliest losses. One that is off by x gives an error of about x a degree."""
    losses = []
    for ground_share, start in enumerate(_START.losses_per_c):
        error, variance, degrees = _by_region(
            [h for h in hindcasts if h.ground_share == ground_share]
        )
        precision = _LOSS_SD_PER_C**-2 + np.sum(degrees**2 / variance)
        losses.append(max(start + float(np.sum(degrees * error / variance) / precision), 0.0))
    return losses[0], losses[1]


def _shared_sd_per_c(hindcasts: Sequence[_Hindcast]) -> float:
    """Return the root mean square error for each degree, of regions that the prior has not seen."""
    error, _, degrees = _by_region(hindcasts)
    squares = _START_REGIONS * _START.shared_sd_per_c**2 + np.sum(
        (error / np.maximum(degrees, 1)) ** 2
    )
    return float(np.sqrt(squares / (_START_REGIONS + len(error))))


def _with_equipment(prior: FleetPrior, devices: Sequence[Device]) -> ColdPrior:
    """Return the start, with what the pumps' hours show of their heaters and nameplates."""
    shown: tuple[list[float], list[float]] = [], []  # of air-source and of ground-source pumps
    heater_ratios, nameplate_ratios = [], []
    for device in devices:
        history, site = device.history, device.site
        state = pump_state(site, history, weather_of(device), prior, history.end_day)
        own = OwnHours.of(days := hourly_days(state, history))
        top_kw = days.peak_kw[~own.with_heater].max(initial=0)
        if len(days.day) < _LEAST_DAYS or not top_kw:
            continue
        if site.heat_kw:
            nameplate_ratios.append(top_kw / site.heat_kw)
        if own.heater_kw:
            heater_ratios.append(own.heater_kw / top_kw)
        if site.pump_type and (own.heater_kw or days.level_kw.max() > _HARD_DAY_SHARE * top_kw):
            shown[site.pump_type == "ground"].append(bool(own.heater_kw))
    air, ground = map(_mean_with_start, shown, _START.heater_shares)
    types = [device.site.pump_type == "ground" for device in devices if device.site.pump_type]
    return replace(
        _START,
        heater_shares=(air, ground),
        heater_per_compressor=_mean_with_start(heater_ratios, _START.heater_per_compressor),
        electric_per_heat=_mean_with_start(nameplate_ratios, _START.electric_per_heat),
        unknown_ground_share=_mean_with_start(types, _START.unknown_ground_share),
    )


def _mean_with_start(values: Sequence[float], start: float) -> float:
    """Return the mean, leaning on `start`. No value counts for more than four times as much."""
    total = np.minimum(values, max(4 * start, 1)).sum() + _START_PUMPS * start
    return float(total / (len(values) + _START_PUMPS))
