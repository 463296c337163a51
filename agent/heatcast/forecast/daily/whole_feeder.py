"""Gives the model for a whole feeder's daily energy, which knows nothing of any fleet of pumps."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, known_mean
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.daily.pump import Z_90, HourlyModel, Model
from heatcast.forecast.daily.signature import Term

# Each term's mean and standard deviation, as a share of the size. A feeder may serve anything from
# a workshop to electric heating, so these are wide. They are judgements.
_SHAPE = {
    Term.BASE: (0.7, 0.3),
    Term.HEATING: (0.3, 0.3),
    Term.FROST: (0, 0.15),
    Term.HEATING_ON: (0, 0.1),
    Term.DARK_HEATING: (0, 0.05),
    Term.LATE_HEATING: (0, 0.03),
    Term.DARKNESS: (0, 0.1),
    Term.COOLING: (0.3, 0.8),
}
_HINTS = 5  # of a pump's size, none of which applies
_LEAST_SIZE_KWH = 1.0
_LEAST_RELATIVE_SD = 0.05
_BASELINE_SD = FEATURE_NAMES.index("baseline_sd")


@dataclass(frozen=True)
class WholeFeederModel:
    """Leaves the signature as it is, and starts it from the feeder's own size."""

    name: str
    hourly: HourlyModel  # It is not run for a feeder.
    prior: FleetPrior

    @classmethod
    def of(cls, model: Model, history: History) -> "WholeFeederModel":
        """Return the model that takes the place of the pumps' `model` for this history."""
        size_kwh = np.fmax(known_mean(history.daily_kwh), _LEAST_SIZE_KWH)
        mean, sd = np.array([_SHAPE[term] for term in Term]).T
        prior = FleetPrior(
            hint_mean=[0.0] * _HINTS + [float(np.log(size_kwh))],
            hint_covariance=np.eye(_HINTS + 1).tolist(),
            shape_mean=mean.tolist(),
            shape_covariance=np.diag(sd**2).tolist(),
        )
        return cls(model.name, model.hourly, prior)

    def predict(self, features: Floats) -> Floats:
        """Return no change from the baseline, and the signature's own distances to p10 and p90."""
        distance = Z_90 * np.hypot(features[:, _BASELINE_SD], _LEAST_RELATIVE_SD)
        return np.column_stack([np.zeros_like(distance), distance, distance])
