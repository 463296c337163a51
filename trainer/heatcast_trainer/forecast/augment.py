"""Varies a real pump into the kinds of installation that a training fleet may lack."""

from dataclasses import replace

import numpy as np

from heatcast.forecast.base.calendar import winter_angle
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import Site

# Each variation is applied with these chances, which are not measured shares of real installations.
# A higher chance teaches the learner more of that case, and leaves it fewer rows of ordinary pumps.
_OTHER_LOAD_CHANCE = 0.4
_HOUSEHOLD_CHANCE = 0.6  # that the other load is a household, rather than standby
_DAILY_ONLY_CHANCE = 0.15
_NO_METADATA_CHANCE = 0.25
_SILENT_CHANCE = 0.06
_INSTALLED_LATER_CHANCE = 0.45
_BRAND_NEW_CHANCE = 0.04
_NO_THERMOMETER_CHANCE = 0.08
# These are the other load's typical sizes, as shares of the pump's energy on a busy day.
_HOUSEHOLD_SHARE = 0.22
_STANDBY_SHARE = 0.03


def vary_installation(
    site: Site, history: History, rng: np.random.Generator
) -> tuple[Site, History]:
    """Return the site and history, with random changes to the metadata and to what is metered."""
    if rng.random() < _OTHER_LOAD_CHANCE:
        history = _with_other_load(history, site.latitude, rng)
    # Features are relative to size, so this only loosens the tie between size and its hints.
    factor = np.exp(rng.normal(0, 0.1))
    history = replace(
        history,
        measured_kwh=factor * history.measured_kwh,
        daily_kwh=factor * history.daily_kwh,
        hourly_kw=factor * history.hourly_kw,
    )
    return Site(site.latitude) if rng.random() < _NO_METADATA_CHANCE else site, history


def vary_past(history: History, today: int, rng: np.random.Generator) -> History:
    """Return what a gateway might know on `today`, with random limits.

    It may be installed later, fall silent, have only daily readings or lack an outdoor sensor.
    Random starts also keep a history's length from giving the calendar date away.
    """
    first_day = history.first_day
    end_day = today
    if rng.random() < _SILENT_CHANCE:
        end_day -= int(np.exp(rng.uniform(np.log(2), np.log(300))))
    if rng.random() < _INSTALLED_LATER_CHANCE:
        first_day = end_day - int(np.exp(rng.uniform(np.log(5), np.log(300))))
    if rng.random() < _BRAND_NEW_CHANCE:
        first_day = end_day - int(rng.integers(5))
    past = history.between(first_day, end_day)
    if rng.random() < _NO_THERMOMETER_CHANCE:
        past = replace(past, temp_c=np.full_like(past.temp_c, np.nan))
    if rng.random() < _DAILY_ONLY_CHANCE:
        past = replace(past, hourly_kw=np.full_like(past.hourly_kw, np.nan))
    return past


def _with_other_load(history: History, latitude: float, rng: np.random.Generator) -> History:
    """Add standby power or, behind a whole-house meter, a household."""
    known_kwh = history.daily_kwh[~np.isnan(history.daily_kwh)]
    busy_day_kwh = np.quantile(known_kwh, 0.9) if len(known_kwh) else 0
    household = rng.random() < _HOUSEHOLD_CHANCE
    days = history.days
    share = rng.lognormal(np.log(_HOUSEHOLD_SHARE if household else _STANDBY_SHARE), 0.6)
    kwh = np.full(len(days), busy_day_kwh * share)
    if household:  # A household uses more in winter, and varies by day and by month.
        months = days[::30]
        kwh *= 1 + rng.uniform(0, 0.4) * np.cos(winter_angle(days, latitude))
        kwh *= np.exp(
            rng.normal(0, 0.25, len(days))
            + np.interp(days, months, rng.normal(0, 0.1, len(months)))
        )
    return replace(
        history,
        measured_kwh=history.measured_kwh + kwh * history.covered_h / 24,
        daily_kwh=history.daily_kwh + kwh,
        hourly_kw=history.hourly_kw + kwh[:, None] / 24,
    )
