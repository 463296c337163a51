"""Fits the fleet prior to the pumps that have seen both winter and summer."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.datasets.reader import Device
from heatcast.forecast.daily.prior import ColdPrior, FleetPrior, Region, size_hints
from heatcast.forecast.daily.signature import SIZE_TERMS, Days, fit_signature, usable_days
from heatcast.forecast.weather.expected import Weather, expected_weather

# These two bound the time that the fit takes.
_ITERATIONS = 4
_MAX_DEVICES = 1000
# Pumps whose seasons lie this near to each other form a region, if there are so many of them.
_REGION_RADIUS_C, _LEAST_IN_A_REGION = 2.5, 20
# In another climate, a shape is twice as uncertain as within the fleet. A prior of Swiss pumps then
# gives way to a British pump's own readings, and the other way round.
_SHAPE_VARIANCE_ABROAD = 3.0
_HINT_WINDOW_DAYS = 45  # This is as short as the histories for which hints matter.
# The fit starts from a vague prior that is worth this many pumps. It keeps a small fleet's prior
# from being too narrow.
_VAGUE_PUMPS = 2
_VAGUE_SHAPE = np.array([0.1, 0.9, 0, 0, 0, 0, 0, 0])
_VAGUE_SHAPE_COVARIANCE = 0.25**2 * np.eye(len(_VAGUE_SHAPE))
# The order is that of `size_hints`, and then the logarithm of the pump's size.
_VAGUE_HINTS = np.array([0.5, np.log(4), np.log(180), 0.5, np.log(3), np.log(45)])
_VAGUE_HINT_COVARIANCE = 0.6**2 * np.eye(len(_VAGUE_HINTS))


def fit_prior(devices: Sequence[Device], cold: ColdPrior) -> FleetPrior:
    """Fit the prior, by fitting each pump under it and then it to the pumps, in turn."""
    if not (wintered := _wintered(devices, cold)):
        raise InputFileError(
            "no device has 120 days of readings with 30 of them below 8 °C; training needs "
            "winters, unless it starts --from another bundle"
        )
    seasons_c = np.array([weather_of(device).seasons for device, _ in wintered])
    region = regions_of(seasons_c)
    hints = [_hints_over_time(device, cold) for device, _ in wintered]
    counts = [len(rows) for rows in hints]
    vague = _VAGUE_HINTS, _VAGUE_HINT_COVARIANCE, _VAGUE_SHAPE, _VAGUE_SHAPE_COVARIANCE
    prior = replace(FleetPrior(*(moment.tolist() for moment in vague)), cold=cold)
    for _ in range(_ITERATIONS):
        shapes, uncertainty, rows = _fitted(prior, wintered, seasons_c, hints)
        shape_mean, shape_means, scatter = _moments(
            shapes, np.ones(len(shapes)), region, _VAGUE_SHAPE, _VAGUE_SHAPE_COVARIANCE
        )
        hint_mean, hint_means, hint_covariance = _moments(
            rows, 1 / np.repeat(counts, counts), region.repeat(counts), *vague[:2]
        )
        regions = [
            Region(tuple(seasons_c[region == number].mean(axis=0).tolist()), *means)
            for number, means in enumerate(
                zip(hint_means.tolist(), shape_means.tolist(), strict=True)
            )
        ]
        prior = FleetPrior(
            hint_mean.tolist(),
            hint_covariance.tolist(),
            shape_mean.tolist(),
            (scatter + uncertainty).tolist(),
            tuple(seasons_c.mean(axis=0).tolist()),
            regions if len(regions) > 1 else [],
            cold,
            _SHAPE_VARIANCE_ABROAD,
        )
    return prior


def moved_prior(start: FleetPrior, devices: Sequence[Device], start_pumps: float) -> FleetPrior:
    """Return a prior with a region for these devices, where `start` counts as so many pumps.

    The covariances and the behaviour in the cold stay, since a small fleet says little of them.
    """
    if not (wintered := _wintered(devices, start.cold)):
        return start
    seasons_c = np.array([weather_of(device).seasons for device, _ in wintered])
    hints = [_hints_over_time(device, start.cold) for device, _ in wintered]
    shapes, _, rows = _fitted(start, wintered, seasons_c, hints)
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in hints])
    region, added = regions_of(seasons_c), []
    for number in np.unique(region):
        own, own_rows = region == number, region.repeat(list(map(len, hints))) == number
        centre_c = seasons_c[own].mean(axis=0).tolist()
        before = start.near(centre_c)
        winter_c, summer_c = _mean(seasons_c, own, before.seasons_c or centre_c, start_pumps)
        hint_mean = _mean(rows, weights * own_rows, before.hint_mean, start_pumps).tolist()
        shape_mean = _mean(shapes, own, before.shape_mean, start_pumps).tolist()
        added.append(Region((float(winter_c), float(summer_c)), hint_mean, shape_mean))
    kept = start.regions
    if not kept and start.seasons_c:
        kept = [Region(start.seasons_c, start.hint_mean, start.shape_mean)]
    # A new region takes the place of one in the same climate, from which it has started.
    apart_c = (np.linalg.norm(seasons_c - each.seasons_c, axis=1) for each in kept)
    kept = [each for each, c in zip(kept, apart_c, strict=True) if np.median(c) > _REGION_RADIUS_C]
    return replace(start, regions=[*kept, *added])


def _wintered(devices: Sequence[Device], cold: ColdPrior) -> list[tuple[Device, Days]]:
    """Return the devices that have seen a winter, or a sample of them, with their days."""
    found = [(each, days) for each in devices if _saw_a_winter(days := _all_days(each, cold))]
    return found[:: math.ceil(len(found) / _MAX_DEVICES) or 1]


def _fitted(
    prior: FleetPrior, wintered: list[tuple[Device, Days]], seasons_c: Floats, hints: list[Floats]
) -> tuple[Floats, Floats, Floats]:
    """Return the pumps' shapes, the mean covariance of one, and each row of hints with its size."""
    no_hints = np.full(len(_VAGUE_HINTS) - 1, np.nan)
    fits = [
        fit_signature(days, prior.near(own_c), no_hints)
        for (_, days), own_c in zip(wintered, seasons_c.tolist(), strict=True)
    ]
    rescale = np.array([max(fit.shape @ SIZE_TERMS, 0.3) for fit in fits])
    log_sizes = np.log([fit.size_kwh for fit in fits] * rescale)
    return (
        np.array([fit.shape for fit in fits]) / rescale[:, None],
        np.mean([fit.shape_covariance for fit in fits], axis=0),
        np.column_stack([np.vstack(hints), log_sizes.repeat(list(map(len, hints)))]),
    )


def _mean(rows: Floats, weights: ArrayLike, start: ArrayLike, start_pumps: float) -> Floats:
    """Return the weighted mean of each column's known values, where `start` counts too."""
    total = np.dot(weights, np.nan_to_num(rows)) + start_pumps * np.asarray(start)
    return np.asarray(total / (np.dot(weights, np.isfinite(rows) * 1.0) + start_pumps))


def regions_of(seasons_c: Floats) -> Ints:
    """Number the pumps' climates from 0. Those with few pumps join the nearest other one."""
    centres_c: list[Floats] = []
    left_c = seasons_c
    while len(left_c):
        near = np.linalg.norm(left_c[:, None] - left_c, axis=2) < _REGION_RADIUS_C
        most = near[near.sum(axis=1).argmax()]
        if centres_c and most.sum() < _LEAST_IN_A_REGION:
            break
        centres_c.append(left_c[most].mean(axis=0))
        left_c = left_c[~most]
    nearest = np.linalg.norm(seasons_c[:, None] - np.array(centres_c), axis=2).argmin(axis=1)
    return np.unique(nearest, return_inverse=True)[1]


def weather_of(device: Device) -> Weather:
    """Return the temperatures of all the device's days."""
    history = device.history
    return expected_weather(history, device.climate(history.end_day), history.end_day)


def _all_days(device: Device, cold: ColdPrior) -> Days:
    site, end_day = device.site, device.history.end_day
    return usable_days(
        device.history, weather_of(device), site.latitude, end_day, cold.signature_loss_per_c(site)
    )


def _hints_over_time(device: Device, cold: ColdPrior) -> Floats:
    """Return the size hints of each short stretch, since hints matter while a history is short."""
    history = device.history
    starts = range(history.first_day, history.end_day, _HINT_WINDOW_DAYS)
    stretches = (history.between(day, day + _HINT_WINDOW_DAYS) for day in starts)
    return np.array([size_hints(device.site, stretch, cold) for stretch in stretches])


def _saw_a_winter(days: Days) -> bool:
    return bool(len(days.day) >= 120 and (days.felt_c < 8).sum() >= 30 and days.kwh.mean() > 1)


def _moments(
    rows: Floats, weight: Floats, region: Ints, vague_mean: Floats, vague_covariance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the mean, each region's mean, and the covariance within a region.

    Each comes from whichever columns, or pairs of columns, are known.
    """
    known = ~np.isnan(rows)
    mean = _mean(rows, weight, vague_mean, _VAGUE_PUMPS)
    means = _mean(rows, weight * (region == np.unique(region)[:, None]), mean, _VAGUE_PUMPS)
    centred = np.nan_to_num(rows - means[region])
    scatter = (centred.T * weight) @ centred + _VAGUE_PUMPS * vague_covariance
    values, vectors = np.linalg.eigh(scatter / ((known.T * weight) @ known + _VAGUE_PUMPS))
    # Pairwise estimates need not agree with each other, which shows as a negative eigenvalue.
    return mean, means, (vectors * np.maximum(values, 1e-3 * values.max())) @ vectors.T
