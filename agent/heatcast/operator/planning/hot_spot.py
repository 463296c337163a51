"""Works out a transformer's hot spot, its ageing and the load that it can carry, by IEC 60076-7.

The constants are the defaults that `transformer-thermal-model` has for a distribution transformer
in oil. docs/operator/grid.md lists them.
"""

import math
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from heatcast.core.arrays import Floats

# The standard allows this multiple of the rated current in normal cyclic loading, however cold it
# is, for the sake of bushings and leads.
MOST_LOAD = 1.5
# Only the ratio of the load loss to the no-load loss matters. A high one is the safe guess above
# the rated load.
_LOSS_RATIO = 10
# The oil follows within three hours, so this long a start leaves no trace of its first temperature.
_WARM_UP_H = 18
_TIMES = np.arange(_WARM_UP_H + 24).astype("datetime64[h]").astype("datetime64[s]")
_CLOSE_C = 0.02
_MOST_STEPS = 30
_RUINED_C = 500  # Ageing is given for no more than this, beyond which it would overflow.


class LoadedDay(NamedTuple):
    """Holds one day of a spell in which all days are alike."""

    kw: Floats  # [local hour]: all that flows through the transformer, either way
    air_c: float  # the daily mean


class HotSpot(NamedTuple):
    """Holds what a day does to a transformer."""

    temp_c: float  # the highest
    ageing_days: float  # the days of normal life that it uses up


@cache
def is_installed() -> bool:
    """Return whether the extra `thermal` is installed."""
    return find_spec("transformer_thermal_model") is not None


@dataclass(frozen=True)
class Transformer:
    """Holds a transformer's nameplate, and what its operator allows."""

    rated_kw: float  # at its power factor
    loss_ratio: float | None = None  # its load loss over its no-load loss
    max_hot_spot_c: float | None = None  # without it, the nameplate is the limit
    most_kw: float = math.inf  # that another rating allows, such as its fuse's

    def hot_spot(self, day: LoadedDay) -> HotSpot:
        """Return the day's highest hot spot, and how much the day ages the paper."""
        from transformer_thermal_model.aging import aging_rate_profile
        from transformer_thermal_model.transformer import PaperInsulationType

        hourly_c = self._hourly_c(day)
        rates = aging_rate_profile(hourly_c.clip(upper=_RUINED_C), PaperInsulationType.NORMAL)
        return HotSpot(float(hourly_c.max()), float(rates.mean()))

    def headroom_kw(self, day: LoadedDay, max_c: float) -> float:
        """Return the kW that can be added to each hour until the hot spot is at `max_c`.

        It is negative if load must go. No hour may pass `MOST_LOAD`.
        """
        peak_kw = float(np.abs(day.kw).max())

        def excess_c(more_kw: float) -> float:
            return float(self._hourly_c(day, more_kw).max()) - max_c

        high_kw = MOST_LOAD * self.rated_kw - peak_kw
        if (high_c := excess_c(high_kw)) <= 0:
            return high_kw
        # The hot spot is convex in the load, so secants from above fall steadily to the limit.
        kw = high_kw - 0.1 * self.rated_kw
        for _ in range(_MOST_STEPS):
            if abs(found_c := excess_c(kw)) < _CLOSE_C or kw <= -peak_kw:
                break
            next_kw = kw - found_c * (high_kw - kw) / (high_c - found_c)
            high_kw, high_c, kw = kw, found_c, max(next_kw, -peak_kw)
        return kw

    def _hourly_c(self, day: LoadedDay, more_kw: float = 0) -> Any:
        """Return the hot spot at the end of each hour of the day, as a pandas series."""
        from transformer_thermal_model.model import Model
        from transformer_thermal_model.schemas import InputProfile, UserTransformerSpecifications
        from transformer_thermal_model.schemas.thermal_model.initial_state import InitialLoad
        from transformer_thermal_model.transformer import DistributionTransformer

        load = np.maximum(np.abs(day.kw) + more_kw, 0) / self.rated_kw
        load = np.concatenate([load[-_WARM_UP_H:], load])
        nameplate = UserTransformerSpecifications(
            load_loss=self.loss_ratio or _LOSS_RATIO, no_load_loss=1, nom_load_sec_side=1
        )
        profile = InputProfile.create(_TIMES, load, np.full(len(load), day.air_c))
        model = Model(
            profile, DistributionTransformer(nameplate), InitialLoad(initial_load=load[0])
        )
        return model.run().hot_spot_temp_profile.iloc[_WARM_UP_H:]
