"""The model's inputs. Trainer and agent both get them here, and nowhere else.

Energies are relative to the pump's own baseline or size, so that a model learns how pumps depart
from their signatures, not how big the pumps in its training fleet were.
"""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, known_mean, ratio
from heatcast.forecast.calendar import winter_angle
from heatcast.forecast.history import History
from heatcast.forecast.periods import Periods
from heatcast.forecast.prior import FleetPrior, Site, size_hints
from heatcast.forecast.signature import Days, Signature, fit_signature, signature_terms, usable_days
from heatcast.forecast.weather import Weather

FEATURE_GROUPS = {
    "signature": (
        "baseline",
        "baseline_sd",
        "baseline_vs_steady",
        "baseline_vs_fleet",
        "base_load",
        "size_sd",
        "noisiness",
        "change_odds",
        "step_odds",
    ),
    "period": ("felt_temp_c", "heating_on", "darkness", "late_winter", "lead_days", "period_days"),
    "own past": (
        "last_day",
        "mean_day",
        "history_days",
        "gap_days",
        "cold_days",
        "warm_days",
        "idle_share",
        "temp_known_share",
    ),
    "recent": ("last_7_days", "last_30_days", "last_90_days", "colder_than_lately_c"),
    "like days": ("last_year", "like_days", "like_days_seen", "like_days_idle"),
    "site": ("ground_source", "size_vs_rated", "size_vs_area", "modernity", "size_vs_running_kw"),
}
FEATURE_NAMES = tuple(name for group in FEATURE_GROUPS.values() for name in group)

# Changes are measured against baseline + this share of size, which stays sane near zero load.
UNIT_FLOOR = 0.15
_LIKE_WIDTH_C = 2.0
_IDLE_SHARE_OF_SIZE = 0.01


@dataclass(frozen=True)
class Rows:
    """One row for each period. A model's output y means `baseline_kwh + y * unit_kwh` a day."""

    features: Floats  # NaN where unknown
    baseline_kwh: Floats
    unit_kwh: Floats


@dataclass(frozen=True)
class PumpState:
    """All that is known about a pump on the morning of `today`."""

    site: Site
    today: int
    days: Days
    hints: Floats
    signature: Signature


def pump_state(
    site: Site, history: History, weather: Weather, prior: FleetPrior, today: int
) -> PumpState:
    days = usable_days(history, weather, site.latitude, today)
    hints = size_hints(site, history.between(history.first_day, today))
    return PumpState(site, today, days, hints, fit_signature(days, prior, hints))


def build_rows(state: PumpState, periods: Periods) -> Rows:
    latitude, signature = state.site.latitude, state.signature
    terms = periods.mean(signature_terms(periods.felt_c, periods.felt_sd_c, periods.days, latitude))
    day, felt_c = periods.mean(periods.days), periods.mean(periods.felt_c)
    estimate = signature.estimate(terms, day)
    unit_kwh = estimate.kwh + UNIT_FLOOR * signature.size_kwh
    angle = winter_angle(day, latitude)

    columns: dict[str, Floats | float] = {
        "baseline": np.sqrt(estimate.kwh / signature.size_kwh),
        "baseline_sd": estimate.sd_kwh / unit_kwh,
        "baseline_vs_steady": (estimate.kwh - estimate.steady_kwh) / unit_kwh,
        "baseline_vs_fleet": (estimate.kwh - estimate.fleet_kwh) / unit_kwh,
        "base_load": signature.shape[0],
        "size_sd": signature.size_sd,
        "noisiness": np.log(signature.noisiness),
        "change_odds": signature.change_odds,
        "step_odds": signature.step_odds,
        "felt_temp_c": felt_c,
        "heating_on": terms[:, 3],
        "darkness": np.cos(angle),
        "late_winter": np.sin(angle),
        "lead_days": np.log1p(np.maximum(day - state.today, 0)),
        "period_days": np.log1p(periods.weight.sum(axis=1)),
        **_own_past(state),
        **_against_signature(state, day, felt_c),
        **_site(state),
    }
    features = np.empty((len(day), len(FEATURE_NAMES)))
    for index, name in enumerate(FEATURE_NAMES):
        features[:, index] = columns[name]
    return Rows(features, estimate.kwh, unit_kwh)


def _own_past(state: PumpState) -> dict[str, float]:
    days = state.days
    load = days.kwh / state.signature.size_kwh
    return {
        "last_day": known_mean(np.sqrt(load[-1:])),
        "mean_day": np.sqrt(known_mean(load)),
        "history_days": np.log1p(min(len(load), 365)),
        "gap_days": known_mean(np.log(state.today - days.day[-1:])),
        "cold_days": np.log1p(min(int(np.sum(days.felt_c < 8)), 60)),
        "warm_days": np.log1p(min(int(np.sum(days.felt_c > 17)), 60)),
        "idle_share": known_mean(1.0 * (load[-30:] < _IDLE_SHARE_OF_SIZE)),
        "temp_known_share": known_mean(1.0 * days.temp_measured),
    }


def _against_signature(state: PumpState, day: Floats, felt_c: Floats) -> dict[str, Floats | float]:
    """How far chosen past days lay from the pump's lasting signature."""
    days, size_kwh = state.days, state.signature.size_kwh
    steady_kwh = state.signature.steady_kwh(days.terms)

    def departure(weight: Floats) -> Floats:
        unit_kwh = weight @ (steady_kwh + UNIT_FLOOR * size_kwh)
        return ratio(weight @ (days.kwh - steady_kwh), unit_kwh * (weight.sum(axis=-1) >= 1))

    age = state.today - days.day
    last_year = 1.0 * (np.abs(day[:, None] - 365 - days.day) <= 15)
    like = np.exp(-0.5 * ((felt_c[:, None] - days.felt_c) / _LIKE_WIDTH_C) ** 2 - age / 365)
    like_count = like.sum(axis=1)
    idle = days.kwh < _IDLE_SHARE_OF_SIZE * size_kwh
    return {
        **{f"last_{span}_days": departure(1.0 * (age <= span)) for span in (7, 30, 90)},
        "colder_than_lately_c": known_mean(days.felt_c[-21:]) - felt_c,
        "last_year": departure(last_year * (last_year.sum(axis=1, keepdims=True) >= 10)),
        "like_days": departure(like),
        "like_days_seen": np.log1p(np.minimum(like_count, 30)),
        "like_days_idle": ratio(like @ idle, like_count * (like_count >= 1)),
    }


def _site(state: PumpState) -> dict[str, float]:
    ground_source, log_rated, log_area, modernity, log_running = state.hints
    log_size = np.log(state.signature.size_kwh)
    return {
        "ground_source": ground_source,
        "size_vs_rated": log_size - log_rated,
        "size_vs_area": log_size - log_area,
        "modernity": modernity,
        "size_vs_running_kw": log_size - log_running,
    }
