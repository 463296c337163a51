"""Holds what a fleet says about a pump before its own readings do."""

from dataclasses import dataclass, fields

import numpy as np

from heatcast.core.arrays import Floats, quantiles
from heatcast.forecast.base.history import History


@dataclass(frozen=True)
class Site:
    """Holds what the maths knows of an installation, apart from its readings and its climate."""

    latitude: float
    pump_type: str | None = None
    rated_kw: float | None = None
    floor_area_m2: float | None = None
    building_year: int | None = None

    @classmethod
    def of(cls, description: object) -> "Site":
        """Take the fields from anything that has them, such as a pump's configuration."""
        return cls(*(getattr(description, field.name) for field in fields(cls)))


@dataclass(frozen=True)
class FleetPrior:
    """Holds the distribution of pumps' sizes and shapes in the training fleet.

    A pump's size is its kWh a day at 0 °C. Its shape is its signature's terms over its size.
    """

    hint_mean: list[float]  # of `size_hints`, followed by log size
    hint_covariance: list[list[float]]
    shape_mean: list[float]
    shape_covariance: list[list[float]]
    # These are the fleet's mean `Seasons`. A prior without them is used unchanged in every climate.
    seasons_c: tuple[float, float] | None = None

    def log_size(self, hints: Floats) -> tuple[float, float]:
        """Return the mean and standard deviation of log size, given the hints that are known."""
        mean, covariance = np.array(self.hint_mean), np.array(self.hint_covariance)
        known = np.flatnonzero(~np.isnan(hints))
        gain = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, -1])
        departure = hints[known] - mean[known]
        # A hint far outside the fleet is as likely a typing error as a very large pump.
        limit = 4 * np.sqrt(np.diag(covariance)[known])
        variance = covariance[-1, -1] - gain @ covariance[known, -1]
        return float(mean[-1] + gain @ np.clip(departure, -limit, limit)), float(np.sqrt(variance))


def size_hints(site: Site, history: History) -> Floats:
    """Return the hints at a pump's size before it has seen a winter, with NaN where unknown."""
    ground = None if site.pump_type is None else site.pump_type == "ground"
    ground_source, rated_kw, area_m2, year = np.array(
        [ground, site.rated_kw, site.floor_area_m2, site.building_year], dtype=float
    )
    # Insulation improved from about 1970; older buildings do not differ by age.
    modernity = (np.clip(year, 1970, 2020) - 1970) / 50
    return np.array(
        [ground_source, np.log(rated_kw), np.log(area_m2), modernity, np.log(running_kw(history))]
    )


def running_kw(history: History) -> float:
    """Return a high daily peak in kW, or NaN if the pump has hardly run.

    Even in summer, hot water shows how big the compressor is.
    """
    # Under 0.3 kW the compressor hardly ran. The quantile passes over a rare backup heater.
    peaks_kw = history.peak_kw[history.peak_kw > 0.3]
    return float(quantiles(peaks_kw, [0.9])[0]) if len(peaks_kw) >= 3 else np.nan
