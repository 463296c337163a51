"""Fits the energy signature: a pump's daily kWh as a function of weather and season.

A day's kWh is size (x·m + f + noise), where x holds the day's terms, m is the fleet's shape, and f
is a Gaussian process with mean zero and the covariance k of kernel.py. Given past bins of days
with residuals r = kWh / size - x·m, covariance K and noise variances N, a new day has

    mean     = size (x·m + k*·(K + N)⁻¹ r)
    variance = size² (k** - k*·(K + N)⁻¹ k*)

where k* is its covariance with the bins and k** that with itself. This is Algorithm 2.1 of
Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006). Whether the pump cools,
its size, the rate of drift and the probability of a step are estimated first, in that order, and
then held fixed.

The constants here are judgements, like the kernel's, unless their comment derives them.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, clipped, run_lengths, run_starts
from heatcast.forecast.base.calendar import winter_waves
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.climate_transfer import NO_SHIFT, ClimateTransfer
from heatcast.forecast.daily.evidence import NOISE_PRIOR_BINS, Evidence, normalised
from heatcast.forecast.daily.kernel import Bins, Kernel, Points
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.weather.expected import Weather

# The terms bend at these temperatures. All pumps share them, which keeps the fit linear; a pump
# that bends elsewhere is matched by its mix of terms. The width rounds each bend, as sun and wind
# do.
HEATING_LIMIT_C = 16.0
FROST_C = 4.0  # About here an air-source pump starts to defrost, and loses efficiency.
COOLING_LIMIT_C = 22.0
LIMIT_WIDTH_C = 2.0
# Mild weather at most halves the electricity for a unit of heat. At the other end, a pump is no
# better than a plain heater.
_LIFT_FACTORS = (0.5, 2.8)
# These terms define a pump's size. They are those of a day at 0 °C, rounded and without a season.
SIZE_TERMS = np.array([1.0, 1.0, 0.3, 1.0, 0.0, 0.0, 0.0, 0.0])

# The fit costs the cube of the number of bins, and three years make about 170 bins. Short bins date
# a recent change, and whole weeks cancel the weekly rhythm.
_RECENT_DAYS, _RECENT_BIN_DAYS, _BIN_DAYS = 28, 2, 7
# A day without its own temperature counts only this much, since its scatter is mostly weather.
_WORTH_WITHOUT_TEMP = 0.1
# Loads are divided by the size, so a pump that is off needs one too. This is 12 W, like standby.
_SMALLEST_SIZE_KWH = 0.3
# These sizes are tried, in standard deviations of the prior: a factor of about 100 either way.
_SIZE_GRID_Z = np.linspace(-12, 12, 241)
# The prior is Student's t, since real fleets have outliers. With fewer degrees of freedom, it gives
# way to an outlier sooner.
_SIZE_PRIOR_DEGREES = 7
_SIZE_LOG_PRIOR = -(_SIZE_PRIOR_DEGREES + 1) / 2 * np.log1p(_SIZE_GRID_Z**2 / _SIZE_PRIOR_DEGREES)
# A day with more than this shows more than standby, which stays under 40 W.
_RUNNING_KWH = 1.0


class Term(IntEnum):
    """Lists the functions of weather and season that a signature adds up, in a bundle's order."""

    BASE = 0  # hot water, standby and any other load
    HEATING = 1  # degrees below the heating limit, scaled to 1 at 0 °C
    FROST = 2  # degrees below FROST_C, on the same scale
    HEATING_ON = 3  # from 0 to 1 as the heating starts
    DARK_HEATING = 4  # short days need more heat at the same temperature
    LATE_HEATING = 5  # spring against autumn, as when the ground has cooled
    DARKNESS = 6  # the season's effect on the base load
    COOLING = 7  # degrees above the cooling limit


def lift_factor(felt_c: Floats, loss_per_c: Floats | float) -> Floats:
    """Return the electricity for a unit of heat, as a multiple of that at 0 °C.

    It is in proportion to the lift from the source's temperature to the flow's, as a Carnot
    machine's is, and that lift grows in a straight line with the cold.
    """
    return clipped(1 - loss_per_c * felt_c, *_LIFT_FACTORS)


def signature_terms(
    felt_c: Floats,
    felt_sd_c: Floats | float,
    days: Ints | range,
    latitude: float,
    loss_per_c: float,
) -> Floats:
    """Return the value of each `Term`, averaged over uncertain temperatures, [..., term]."""
    return in_season(weather_terms(felt_c, felt_sd_c, loss_per_c), days, latitude)


def weather_terms(felt_c: Floats, felt_sd_c: Floats | float, loss_per_c: float) -> Floats:
    """Return the terms [..., term] without their seasonal factors."""
    # A logistic curve of width w has the spread of a normal one of sd 1.7 w.
    width_c = np.sqrt(LIMIT_WIDTH_C**2 + (felt_sd_c / 1.7) ** 2)
    excess_c = np.array([HEATING_LIMIT_C - felt_c, FROST_C - felt_c, felt_c - COOLING_LIMIT_C])
    odds = np.exp(excess_c / width_c)
    heating, frost, cooling = np.log1p(odds) * (width_c / HEATING_LIMIT_C)
    lift = lift_factor(felt_c, loss_per_c)
    heating_on, one = lift * odds[0] / (1 + odds[0]), np.ones(felt_c.shape)
    # The order is that of `Term`. Each lies in one piece, which is quicker to work on.
    terms = np.array([one, lift * heating, lift * frost, *[heating_on] * 3, one, cooling])
    return terms.transpose(*range(1, terms.ndim), 0)


def in_season(terms: Floats, days: Ints | range, latitude: float) -> Floats:
    """Multiply `terms` [..., term] by these days' seasonal factors, in place, and return them."""
    waves = winter_waves(days, latitude)
    terms[..., Term.DARK_HEATING] *= waves[..., 0]
    terms[..., Term.LATE_HEATING] *= waves[..., 1]
    terms[..., Term.DARKNESS] *= waves[..., 0]
    return terms


@dataclass(frozen=True)
class Estimate:
    """Holds a signature's estimate of the daily kWh in some periods."""

    kwh: Floats
    sd_kwh: Floats
    steady_kwh: Floats  # from the lasting shape alone
    fleet_kwh: Floats  # of an average pump of this size


@dataclass(frozen=True)
class Signature:
    """Holds the Gaussian process that is fitted to one pump."""

    size_kwh: float
    size_sd: float  # of log size
    noisiness: float  # scatter, against the fleet's
    drift_probability: float
    step_probability: float
    shape: Floats  # the lasting weight of each `Term`, as a share of the size
    shape_covariance: Floats
    _kernel: Kernel
    _bins: Bins
    _points: Points  # of the bins
    _precision: Floats  # (K + N)⁻¹
    _weights: Floats  # (K + N)⁻¹ r

    def estimate(self, terms: Floats, day: Floats) -> Estimate:
        """Return the mean and standard deviation of daily kWh, for `terms` [day, term]."""
        kernel = self._kernel
        points = kernel.at(terms, day)
        cross, fleet = kernel.between(points, self._points), points.fleet
        explained = np.vecdot(cross @ self._precision, cross)
        variance = kernel.variance(points) - explained
        return Estimate(
            kwh=self.size_kwh * np.maximum(fleet + cross @ self._weights, 0),
            sd_kwh=self.size_kwh * np.sqrt(np.maximum(variance, 0)),
            steady_kwh=self.steady_kwh(terms),
            fleet_kwh=self.size_kwh * fleet,
        )

    def steady_kwh(self, terms: Floats) -> Floats:
        """Return the daily kWh by the lasting shape alone, without drift, swings or a step."""
        return self.size_kwh * np.maximum(terms @ self.shape, 0)


@dataclass(frozen=True)
class Days:
    """Holds the days that a signature learns from, with the weather that they had."""

    day: Ints
    kwh: Floats
    felt_c: Floats
    temp_measured: Flags
    terms: Floats


def usable_days(
    history: History, weather: Weather, latitude: float, today: int, loss_per_c: float
) -> Days:
    """Return the days before `today` that have a daily energy."""
    usable = ~np.isnan(history.daily_kwh) & (history.days < today)
    day = history.days[usable]
    index = day - weather.first_day
    felt_c, sd_c = weather.felt_c[index], weather.felt_sd_c[index]
    terms = signature_terms(felt_c, sd_c, day, latitude, loss_per_c)
    return Days(day, history.daily_kwh[usable], felt_c, sd_c == 0, terms)


def fit_signature(
    days: Days, prior: FleetPrior, hints: Floats, transfer: ClimateTransfer = NO_SHIFT
) -> Signature:
    """Fit a signature to a pump's days, starting from the fleet.

    The `hints` are from `size_hints`, and the `prior` from `transfer.sized`.
    """
    bins = _bins(days)
    log_mean, log_sd = prior.log_size(hints)
    log_sizes = log_mean + log_sd * _SIZE_GRID_Z
    evidence = Evidence(Kernel(np.array(prior.shape_mean), np.array(prior.shape_covariance)), bins)
    if transfer.cooling_probability:
        evidence = Evidence(_with_cooling(evidence, log_sizes, transfer), bins)
    size_kwh, size_sd = _size(evidence, log_sizes, transfer)
    residual = bins.kwh / size_kwh - evidence.points.fleet
    kernel, drift_probability = evidence.with_drift(size_kwh)
    kernel = evidence.with_step(kernel, residual)
    precision = evidence.precision(kernel)

    shape_mean, shape_covariance = kernel.shape_mean, kernel.shape_covariance
    weights = precision @ residual
    gain = shape_covariance @ bins.terms.T
    variance_ratio = (residual @ weights + NOISE_PRIOR_BINS) / (len(residual) + NOISE_PRIOR_BINS)
    return Signature(
        size_kwh=size_kwh,
        size_sd=size_sd,
        noisiness=float(np.sqrt(variance_ratio)),
        drift_probability=drift_probability,
        step_probability=float(kernel.stepped_by_then[-1]),
        shape=shape_mean + gain @ weights,
        shape_covariance=shape_covariance - gain @ precision @ gain.T,
        _kernel=kernel,
        _bins=bins,
        _points=evidence.points,
        _precision=precision,
        _weights=weights,
    )


def _bins(days: Days) -> Bins:
    age = days.day.max(initial=0) - days.day
    label = np.where(age < _RECENT_DAYS, age // _RECENT_BIN_DAYS, _RECENT_DAYS + age // _BIN_DAYS)
    starts = run_starts(label)
    count = run_lengths(starts, len(label))
    worth = np.where(days.temp_measured, 1, _WORTH_WITHOUT_TEMP)
    sums = np.add.reduceat(np.concatenate([days.terms.T, [days.day, days.kwh, worth]]), starts, 1)
    means = sums / count
    return Bins(terms=means[:-3].T, day=means[-3], kwh=means[-2], noise_days=sums[-1])


def _with_cooling(as_fleet: Evidence, log_sizes: Floats, transfer: ClimateTransfer) -> Kernel:
    """Return a kernel that blends a pump that cools with one like the fleet's, by the evidence.

    One wide prior would not do: it would take a hot week without cooling for a very small pump.
    """
    fleet = as_fleet.kernel
    mean, covariance = fleet.shape_mean.copy(), fleet.shape_covariance.copy()
    mean[Term.COOLING], sd = transfer.cooling_weight
    covariance[Term.COOLING] = covariance[:, Term.COOLING] = 0
    covariance[Term.COOLING, Term.COOLING] = sd**2
    prior = np.array([1 - transfer.cooling_probability, transfer.cooling_probability])
    kinds = as_fleet, Evidence(Kernel(mean, covariance), as_fleet.bins)
    evidence = [_over_all_sizes(kind, log_sizes) for kind in kinds]
    like_fleet, cools = normalised(np.log(prior) + evidence)
    apart = mean - fleet.shape_mean
    within = like_fleet * fleet.shape_covariance + cools * covariance
    between = like_fleet * cools * np.outer(apart, apart)
    return Kernel(fleet.shape_mean + cools * apart, within + between)


def _over_all_sizes(evidence: Evidence, log_sizes: Floats) -> float:
    """Return the readings' log likelihood under a kernel, over all sizes and up to a constant."""
    fit = evidence.steady.log_likelihood(np.exp(log_sizes))
    return float(np.logaddexp.reduce(_SIZE_LOG_PRIOR + fit - evidence.steady.bins * log_sizes))


def _size(evidence: Evidence, log_sizes: Floats, transfer: ClimateTransfer) -> tuple[float, float]:
    """Return the pump's size in kWh, and the standard deviation of its logarithm.

    The prior size is weighed against the size that scales the fleet's shape onto the readings.
    """
    log_weight = _SIZE_LOG_PRIOR
    if len(kwh := evidence.bins.kwh):
        information = evidence.steady.fleet_fleet
        fitted_kwh = max(evidence.steady.fleet_kwh / information, _SMALLEST_SIZE_KWH)
        misfit = information * (fitted_kwh / np.exp(log_sizes) - 1) ** 2
        # The fitted size's error grows with the size, which gives the likelihood a factor 1 / size.
        # It is faded in, or readings that say next to nothing would still shrink the pump. In
        # another climate the size is so uncertain that any running counts: without the factor, a
        # summer's hot water would rule small sizes out and leave all large ones open.
        running = int(np.count_nonzero(kwh > _RUNNING_KWH)) / len(kwh)
        fade = min(information / 10 + transfer.climate_distance * running, 1)
        log_weight = log_weight - 0.5 * misfit - fade * log_sizes
    weight = normalised(log_weight)
    mean = weight @ log_sizes
    return float(np.exp(mean)), float(np.sqrt(weight @ (log_sizes - mean) ** 2))
