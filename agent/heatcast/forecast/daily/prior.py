"""Holds what a fleet says about a pump before its own readings do."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from heatcast.core.arrays import Floats, clipped, quantiles
from heatcast.forecast.base.history import History

_SAME_CLIMATE_C = 2  # A region whose seasons are this far from a site's counts half.
_RUNNING_SHARE = 0.75  # `running_kw` is about this share of a compressor's highest hour.


@dataclass(frozen=True)
class Site:
    """Holds what the maths knows of an installation, apart from its readings and its climate."""

    latitude: float
    pump_type: str | None = None
    rated_kw: float | None = None
    floor_area_m2: float | None = None
    building_year: int | None = None
    heat_kw: float | None = None  # the nominal heat output
    electric_kw: float | None = None  # the most that it draws without its heater
    heater_kw: float | None = None  # of its backup heater; 0 if it has none

    @classmethod
    def of(cls, description: object) -> "Site":
        """Take the fields from anything that has them, such as a pump's configuration."""
        return cls(*(getattr(description, name) for name in cls.__match_args__))


@dataclass(frozen=True)
class ColdPrior:
    """Holds how the fleet's pumps behave in the cold. Pairs are for air-source and ground-source.

    The trainer starts from the defaults, which also serve bundles of versions 1 and 2.
    """

    # Each degree below 0 °C raises the electricity for a unit of heat by this share. An air-source
    # pump lifts heat by about 50 K at 0 °C, and by 1.5 K more for each degree of cold, since its
    # flow gets warmer too. The ground hardly cools, which leaves only the flow's part.
    losses_per_c: tuple[float, float] = (0.03, 0.01)
    in_signature: bool = False  # whether the bundle's signatures were fitted with those losses
    heater_shares: tuple[float, float] = (0.25, 0.1)  # of the pumps, that have a backup heater
    heater_per_compressor: float = 1.2  # the highest hour of a heater, over that of its compressor
    electric_per_heat: float = 0.37  # a compressor's highest hour, over its nominal heat output
    # A whole fleet's load is uncertain by this share for each degree beyond its coldest days.
    shared_sd_per_c: float = 0.025
    unknown_ground_share: float = 0.33  # of the pumps whose type is not known

    def ground_share(self, site: Site) -> float:
        """Return the probability that the pump is a ground-source one."""
        return {"air": 0.0, "ground": 1.0}.get(site.pump_type or "", self.unknown_ground_share)

    def loss_per_c(self, site: Site) -> float:
        """Return the loss of efficiency to expect of this pump, as in `losses_per_c`."""
        air, ground = self.losses_per_c
        return air + (ground - air) * self.ground_share(site)

    def signature_loss_per_c(self, site: Site) -> float:
        """Return the part of that loss that the signature's terms hold."""
        return self.loss_per_c(site) * self.in_signature


@dataclass(frozen=True)
class Region:
    """Holds the means of the training pumps that share a climate."""

    seasons_c: tuple[float, float]
    hint_mean: list[float]
    shape_mean: list[float]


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
    regions: list[Region] = field(default_factory=list)  # if the fleet has several climates
    cold: ColdPrior = ColdPrior()
    shape_variance_abroad: float = 0.0  # what another climate adds, in `shape_covariance`s

    def near(self, seasons_c: tuple[float, float]) -> "FleetPrior":
        """Return the prior for a site with these seasons, from the regions most like it."""
        if not self.regions:
            return self
        distances_c = [math.dist(seasons_c, each.seasons_c) for each in self.regions]
        weights = np.array([1 / (1 + (each / _SAME_CLIMATE_C) ** 4) for each in distances_c])
        table = np.array([[*r.seasons_c, *r.hint_mean, *r.shape_mean] for r in self.regions])
        winter_c, summer_c, *means = (weights @ table / weights.sum()).tolist()
        hints = len(self.hint_mean)
        return replace(
            self,
            regions=[],
            seasons_c=(winter_c, summer_c),
            hint_mean=means[:hints],
            shape_mean=means[hints:],
        )

    def log_size(self, hints: Floats) -> tuple[float, float]:
        """Return the mean and standard deviation of log size, given the hints that are known."""
        mean, covariance = np.array(self.hint_mean), np.array(self.hint_covariance)
        known = (~np.isnan(hints)).nonzero()[0]
        among, with_size = covariance[known[:, None], known], covariance[known, -1]
        gain = np.linalg.solve(among, with_size)
        # A hint far outside the fleet is as likely a typing error as a very large pump.
        limit = 4 * np.sqrt(among.diagonal())
        departure = clipped(hints[known] - mean[known], -limit, limit)
        variance = covariance[-1, -1] - gain @ with_size
        return float(mean[-1] + gain @ departure), float(np.sqrt(variance))


def size_hints(site: Site, history: History | None, cold: ColdPrior) -> Floats:
    """Return the hints at a pump's size before it has seen a winter, with NaN where unknown."""
    ground = None if site.pump_type is None else site.pump_type == "ground"
    # Insulation improved from about 1970; older buildings do not differ by age.
    year = site.building_year
    modernity = None if year is None else (min(max(year, 1970), 2020) - 1970) / 50
    if math.isnan(compressor_kw := running_kw(history) if history else np.nan):
        nameplate_kw = site.electric_kw or cold.electric_per_heat * (site.heat_kw or np.nan)
        compressor_kw = _RUNNING_SHARE * nameplate_kw
    log_rated, log_area, log_running = np.log(
        np.array([site.rated_kw, site.floor_area_m2, compressor_kw], dtype=float)
    )
    return np.array([ground, log_rated, log_area, modernity, log_running], dtype=float)


def running_kw(history: History) -> float:
    """Return a high daily peak in kW, or NaN if the pump has hardly run.

    Even in summer, hot water shows how big the compressor is.
    """
    # Under 0.3 kW the compressor hardly ran. The quantile passes over a rare backup heater.
    peaks_kw = history.peak_kw[history.peak_kw > 0.3]
    return float(quantiles(peaks_kw, [0.9])[0]) if len(peaks_kw) >= 3 else np.nan
