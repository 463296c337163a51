"""Fits the fleet prior to the pumps that have seen both winter and summer."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.datasets.reader import Device
from heatcast.forecast.daily.prior import FleetPrior, size_hints
from heatcast.forecast.daily.signature import SIZE_TERMS, Days, fit_signature, usable_days
from heatcast.forecast.weather.expected import Weather, expected_weather

# These two bound the time that the fit takes.
_ITERATIONS = 4
_MAX_DEVICES = 1000
_HINT_WINDOW_DAYS = 45  # This is as short as the histories for which hints matter.
# The fit starts from a vague prior that is worth this many pumps. It keeps a small fleet's prior
# from being too narrow.
_VAGUE_PUMPS = 2
_VAGUE_SHAPE = np.array([0.1, 0.9, 0, 0, 0, 0, 0, 0])
_VAGUE_SHAPE_COVARIANCE = 0.25**2 * np.eye(len(_VAGUE_SHAPE))
# The order is that of `size_hints`, and then the logarithm of the pump's size.
_VAGUE_HINTS = np.array([0.5, np.log(4), np.log(180), 0.5, np.log(3), np.log(45)])
_VAGUE_HINT_COVARIANCE = 0.6**2 * np.eye(len(_VAGUE_HINTS))


def fit_prior(devices: Sequence[Device]) -> FleetPrior:
    """Fit the prior, by fitting each pump under it and then it to the pumps, in turn."""
    wintered = [(device, days) for device in devices if _saw_a_winter(days := _all_days(device))]
    if not wintered:
        raise InputFileError(
            "no device has 120 days of readings with 30 of them below 8 °C; training needs winters"
        )
    wintered = wintered[:: math.ceil(len(wintered) / _MAX_DEVICES)]
    hints = [_hints_over_time(device) for device, _ in wintered]
    no_hints = np.full(len(_VAGUE_HINTS) - 1, np.nan)
    moments = [_VAGUE_HINTS, _VAGUE_HINT_COVARIANCE, _VAGUE_SHAPE, _VAGUE_SHAPE_COVARIANCE]
    for _ in range(_ITERATIONS):
        prior = FleetPrior(*(moment.tolist() for moment in moments))
        fits = [fit_signature(days, prior, no_hints) for _, days in wintered]
        rescale = np.array([max(fit.shape @ SIZE_TERMS, 0.3) for fit in fits])
        shapes = np.array([fit.shape for fit in fits]) / rescale[:, None]
        shape_mean, scatter = _moments(
            shapes, np.ones(len(fits)), _VAGUE_SHAPE, _VAGUE_SHAPE_COVARIANCE
        )
        uncertainty = np.mean([fit.shape_covariance for fit in fits], axis=0)
        log_sizes = np.log([fit.size_kwh for fit in fits] * rescale)
        counts = [len(rows) for rows in hints]
        rows = np.column_stack([np.vstack(hints), np.repeat(log_sizes, counts)])
        weight = 1 / np.repeat(counts, counts)
        moments = [
            *_moments(rows, weight, _VAGUE_HINTS, _VAGUE_HINT_COVARIANCE),
            shape_mean,
            scatter + uncertainty,
        ]
    winter_c, summer_c = np.mean([_weather(device).seasons for device, _ in wintered], axis=0)
    prior = FleetPrior(*(moment.tolist() for moment in moments))
    return replace(prior, seasons_c=(float(winter_c), float(summer_c)))


def _weather(device: Device) -> Weather:
    history = device.history
    return expected_weather(history, device.climate(history.end_day), history.end_day)


def _all_days(device: Device) -> Days:
    history = device.history
    return usable_days(history, _weather(device), device.place.latitude, history.end_day)


def _saw_a_winter(days: Days) -> bool:
    return bool(len(days.day) >= 120 and (days.felt_c < 8).sum() >= 30 and days.kwh.mean() > 1)


def _hints_over_time(device: Device) -> Floats:
    """Return the size hints of each short stretch, since hints matter while a history is short."""
    history = device.history
    starts = range(history.first_day, history.end_day, _HINT_WINDOW_DAYS)
    return np.array(
        [size_hints(device.site, history.between(d, d + _HINT_WINDOW_DAYS)) for d in starts]
    )


def _moments(
    rows: Floats, weight: Floats, vague_mean: Floats, vague_covariance: Floats
) -> tuple[Floats, Floats]:
    """Return the mean and covariance of `rows`, from whichever pairs of columns are known."""
    known = ~np.isnan(rows)
    mean = (weight @ np.nan_to_num(rows) + _VAGUE_PUMPS * vague_mean) / (
        weight @ known + _VAGUE_PUMPS
    )
    centred = np.nan_to_num(rows - mean)
    scatter = (centred.T * weight) @ centred + _VAGUE_PUMPS * vague_covariance
    values, vectors = np.linalg.eigh(scatter / ((known.T * weight) @ known + _VAGUE_PUMPS))
    # Pairwise estimates need not agree with each other, which shows as a negative eigenvalue.
    return mean, (vectors * np.maximum(values, 1e-3 * values.max())) @ vectors.T
