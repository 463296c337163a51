"""Adapts the fleet's prior to a pump in another climate.

The climate is all that shows a pump to be far from its fleet, so it stands for the other houses and
habits too. In the fleet's own climate nothing changes. Two countries are too few to fit the
constants to, so they are judgements.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.weather.expected import Seasons

# Seasons this far from the fleet's count mostly as another climate. One country's lowlands differ
# by half as much.
_FAR_C = 4.0
# Countries differ in log size in two ways. Homes and pumps may be larger or smaller all round,
# which the hints show. Habits and insulation differ too, which the hints do not show.
_SCALE_SD, _HABITS_SD = 0.4, 0.3
# These entries grow with that overall scale. The order is that of `size_hints`, and then the size.
_SCALED = np.array([0, 1, 1, 0, 1, 1])
# Where winters are mild, fewer rooms are heated, for fewer hours and often by other means. The
# expected size falls by this share for each degree, down to a least share of the fleet's.
_LESS_HEATING_PER_C, _LEAST_HEATING = 0.08, 0.5
# Cooling is rare in summers like Zurich's, and usual in those of Madrid or New York. Even there,
# some pumps only heat, or only make hot water.
_SUMMERS_C, _SHARE_THAT_COOLS = (21.0, 25.0), (0.0, 0.9)
# A pump that cools needs about twice as much for a degree above the cooling limit as it needs for a
# degree of heating in the fleet, which has a weight of about 0.8: sun and damp air add to the heat.
_COOLING_WEIGHT = 1.5
_COOLING_RELATIVE_SD = 0.5  # the weight's standard deviation, as a share of the weight


@dataclass(frozen=True)
class ClimateTransfer:
    """Says how a site's climate differs from the fleet's. The defaults mean that it does not."""

    climate_distance: float = 0.0  # from 0 to 1
    heating_share: float = 1.0  # of the size that the fleet would expect
    cooling_probability: float = 0.0  # beyond what the fleet's shape holds already

    @classmethod
    def of(cls, site: Seasons, prior: FleetPrior) -> "ClimateTransfer":
        """Compare a site's seasons with the fleet's. A prior without seasons gives no shift."""
        if prior.seasons_c is None:
            return cls()
        fleet = Seasons(*prior.seasons_c)
        milder_c = site.winter_c - fleet.winter_c
        distance_c = math.hypot(milder_c, site.summer_c - fleet.summer_c)
        cools, fleet_cools = np.interp(
            [site.summer_c, fleet.summer_c], _SUMMERS_C, _SHARE_THAT_COOLS
        )
        return cls(
            climate_distance=1 - math.exp(-((distance_c / _FAR_C) ** 2)),
            heating_share=min(max(1 - _LESS_HEATING_PER_C * milder_c, _LEAST_HEATING), 1.0),
            cooling_probability=float(max(cools - fleet_cools, 0)),
        )

    def sized(self, prior: FleetPrior) -> FleetPrior:
        """Return the prior with the size to expect in this climate, and its added uncertainty."""
        mean = np.array(prior.hint_mean)
        mean[-1] += np.log(self.heating_share)
        added = _SCALE_SD**2 * (_SCALED[:, None] * _SCALED)
        added[-1, -1] += _HABITS_SD**2
        covariance = np.array(prior.hint_covariance) + self.climate_distance * added
        shape_covariance = np.array(prior.shape_covariance) * (
            1 + prior.shape_variance_abroad * self.climate_distance
        )
        return replace(
            prior,
            hint_mean=mean.tolist(),
            hint_covariance=covariance.tolist(),
            shape_covariance=shape_covariance.tolist(),
        )

    @property
    def cooling_weight(self) -> tuple[float, float]:
        """Return the mean and standard deviation of the cooling weight, if the pump cools.

        Less heating does not lower the cooling load, so the weight is divided by `heating_share`.
        """
        mean = _COOLING_WEIGHT / self.heating_share
        return mean, _COOLING_RELATIVE_SD * mean


NO_SHIFT = ClimateTransfer()
