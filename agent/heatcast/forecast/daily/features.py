"""Computes the daily model's features. Trainer and agent both get them here, and nowhere else.

Energies are relative to the pump's own baseline or size, so that a model learns how pumps depart
from their signatures, not how big the pumps in its training fleet were.

The spans and thresholds here are round numbers that were not fitted; the model learns what each
feature is worth. They are part of what a bundle was trained on, so retrain after changing one.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, bell_exponents
from heatcast.forecast.base.calendar import winter_angle
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.climate_transfer import ClimateTransfer
from heatcast.forecast.daily.prior import ColdPrior, FleetPrior, Site, size_hints
from heatcast.forecast.daily.signature import (
    Days,
    Signature,
    Term,
    fit_signature,
    signature_terms,
    usable_days,
)
from heatcast.forecast.weather.expected import Weather
from heatcast.forecast.weather.periods import Periods

FEATURE_GROUPS = {
    "signature": (
        "baseline",
        "baseline_sd",
        "baseline_vs_steady",
        "baseline_vs_fleet",
        "base_load",
        "size_sd",
        "noisiness",
        "drift_probability",
        "step_probability",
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
_ROW_OF = {name: row for row, name in enumerate(FEATURE_NAMES)}

# Changes are measured against baseline + this share of size, which stays sane near zero load.
UNIT_FLOOR = 0.15
# Days this near in felt temperature are alike. A wider range finds more days, but less alike.
_LIKE_WIDTH_C = 2.0
# Below this a pump did not run. Hot water alone takes about ten times as much.
_IDLE_SHARE_OF_SIZE = 0.01
# Days colder than the first clearly show the heating. Those warmer than the second show the load
# without it.
_COLD_C, _WARM_C = 8, 17


@dataclass(frozen=True)
class FeatureRows:
    """Holds a row for each period. A model's output y means `baseline_kwh + y * unit_kwh` a day."""

    features: Floats  # NaN where unknown
    baseline_kwh: Floats
    unit_kwh: Floats
    terms: Floats  # of the signature


@dataclass(frozen=True)
class PumpState:
    """Holds all that is known about a pump on the morning of `today`."""

    site: Site
    today: int
    days: Days
    hints: Floats
    signature: Signature
    cold: ColdPrior
    prior: FleetPrior  # for this site's climate

    @property
    def described_kwh(self) -> float:
        """Return the size to expect from the site's description and climate alone."""
        return math.exp(self.prior.log_size(size_hints(self.site, None, self.cold))[0])

    def terms(self, felt_c: Floats, felt_sd_c: Floats | float, days: Ints | range) -> Floats:
        """Return the signature's terms [..., term] for this pump, on days with this weather."""
        site = self.site
        return signature_terms(
            felt_c, felt_sd_c, days, site.latitude, self.cold.signature_loss_per_c(site)
        )

    @cached_property
    def own_features(self) -> Floats:
        """Return the features that are the same for every period, and else NaN, as [feature, 1]."""
        spans = np.array([7, 30, 90])
        lately = _departure(self.sums_between(self.today - spans, np.array([self.today])))
        own = {f"last_{n}_days": each for n, each in zip(spans.tolist(), lately, strict=True)}
        own |= _of_the_fit(self.signature) | _own_past(self) | _site(self)
        return np.array([own.get(name, np.nan) for name in FEATURE_NAMES])[:, None]

    def sums_between(self, first_day: Floats | Ints, last_day: Floats | Ints) -> Floats:
        """Return the sums of `against_steady` over spans of days, both ends included."""
        day, running = self.days.day, self._running_sums
        until = running.take(day.searchsorted(last_day, "right"), axis=1)
        return until - running.take(day.searchsorted(first_day), axis=1)

    @cached_property
    def against_steady(self) -> Floats:
        """Return [(kWh above the lasting signature, unit in kWh, 1, whether idle), past day]."""
        kwh, size_kwh = self.days.kwh, self.signature.size_kwh
        steady_kwh = self.signature.steady_kwh(self.days.terms)
        idle = kwh < _IDLE_SHARE_OF_SIZE * size_kwh
        return np.array(
            [kwh - steady_kwh, steady_kwh + UNIT_FLOOR * size_kwh, np.ones(len(kwh)), idle]
        )

    @cached_property
    def _running_sums(self) -> Floats:
        return np.concatenate([np.zeros((4, 1)), self.against_steady], axis=1).cumsum(axis=1)


def _departure(sums: Floats, min_days: int = 1) -> Floats:
    """Return some days' relative departure from the lasting signature, or NaN if they are too few.

    The `sums` are those of their `against_steady`.
    """
    return np.asarray(sums[0] / np.where(sums[2] >= min_days, sums[1], np.nan))


def pump_state(
    site: Site, history: History, weather: Weather, prior: FleetPrior, today: int
) -> PumpState:
    """Fit the signature to the days before `today`, and return the pump's state."""
    prior = prior.near(weather.seasons)
    days = usable_days(
        history, weather, site.latitude, today, prior.cold.signature_loss_per_c(site)
    )
    hints = size_hints(site, history.between(history.first_day, today), prior.cold)
    transfer = ClimateTransfer.of(weather.seasons, prior)
    prior = transfer.sized(prior)
    signature = fit_signature(days, prior, hints, transfer)
    return PumpState(site, today, days, hints, signature, prior.cold, prior)


def build_rows(state: PumpState, periods: Periods) -> FeatureRows:
    """Return the model's features for each period, in the order of `FEATURE_NAMES`."""
    signature = state.signature
    terms = periods.mean(state.terms(periods.felt_c, periods.felt_sd_c, periods.days))
    day, felt_c = periods.mean(periods.days), periods.mean(periods.felt_c)
    estimate = signature.estimate(terms, day)
    unit_kwh = estimate.kwh + UNIT_FLOOR * signature.size_kwh
    angle = winter_angle(day, state.site.latitude)

    columns: dict[str, Floats] = {
        "baseline": np.sqrt(estimate.kwh / signature.size_kwh),
        "baseline_sd": estimate.sd_kwh / unit_kwh,
        "baseline_vs_steady": (estimate.kwh - estimate.steady_kwh) / unit_kwh,
        "baseline_vs_fleet": (estimate.kwh - estimate.fleet_kwh) / unit_kwh,
        "felt_temp_c": felt_c,
        "heating_on": terms[:, Term.HEATING_ON],
        "darkness": np.cos(angle),
        "late_winter": np.sin(angle),
        "lead_days": np.log1p(np.maximum(day - state.today, 0)),
        "period_days": np.log1p(periods.weight.sum(axis=1)),
        **_against_signature(state, day, felt_c),
    }
    features = state.own_features.repeat(len(day), axis=1)
    features[[_ROW_OF[name] for name in columns]] = list(columns.values())
    return FeatureRows(features.T, estimate.kwh, unit_kwh, terms)


def _of_the_fit(signature: Signature) -> dict[str, float]:
    return {
        "base_load": signature.shape[Term.BASE],
        "size_sd": signature.size_sd,
        "noisiness": np.log(signature.noisiness),
        "drift_probability": signature.drift_probability,
        "step_probability": signature.step_probability,
    }


def _own_past(state: PumpState) -> dict[str, float]:
    days = state.days
    load = days.kwh / state.signature.size_kwh
    return {
        "last_day": np.sqrt(load[-1]) if len(load) else np.nan,
        "mean_day": np.sqrt(_mean(load)),
        "history_days": math.log1p(min(len(load), 365)),
        "gap_days": math.log(state.today - days.day[-1]) if len(load) else np.nan,
        "cold_days": math.log1p(min(int(np.count_nonzero(days.felt_c < _COLD_C)), 60)),
        "warm_days": math.log1p(min(int(np.count_nonzero(days.felt_c > _WARM_C)), 60)),
        "idle_share": _mean(load[-30:] < _IDLE_SHARE_OF_SIZE),
        "temp_known_share": _mean(days.temp_measured),
    }


def _mean(values: Floats | Flags) -> float:
    return float(values.sum() / len(values)) if len(values) else np.nan


def _against_signature(state: PumpState, day: Floats, felt_c: Floats) -> dict[str, Floats]:
    """Return each period's features from the days a year before and those of similar weather."""
    days = state.days
    last_year = state.sums_between(day - (365 + 15), day - (365 - 15))
    exponents = bell_exponents(felt_c, _LIKE_WIDTH_C, days.felt_c, state.today - days.day, 365)
    *_, like_count, like_idle = like = state.against_steady @ np.exp(exponents, out=exponents).T
    return {
        "colder_than_lately_c": _mean(days.felt_c[-21:]) - felt_c,
        "last_year": _departure(last_year, min_days=10),
        "like_days": _departure(like),
        "like_days_seen": np.log1p(np.minimum(like_count, 30)),
        "like_days_idle": like_idle / np.where(like_count >= 1, like_count, np.nan),
    }


def _site(state: PumpState) -> dict[str, float]:
    ground_source, log_rated, log_area, modernity, log_running = state.hints.tolist()
    log_size = np.log(state.signature.size_kwh)
    return {
        "ground_source": ground_source,
        "size_vs_rated": log_size - log_rated,
        "size_vs_area": log_size - log_area,
        "modernity": modernity,
        "size_vs_running_kw": log_size - log_running,
    }
