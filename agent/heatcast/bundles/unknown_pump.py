"""Gives the shipped model's load for a pump of which nothing is known, or only a description."""

from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import Model, fit_pump
from heatcast.forecast.daily.signature import COOLING_LIMIT_C
from heatcast.forecast.hourly.loads import TEMPS_C, Loads
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.climate import built_in_climate

_ZURICH = 47.4, 8.6  # where the shipped model's typical pump stands
_DESIGN_COLD_C = -11  # of that place
_NEW_YORK = 40.7, -74.0  # Its winters are like those of Zurich, but most of its pumps cool.
_COOLS_FROM_C = 22


def unknown_pump(summer_c: float = 0) -> Loads:
    """Return the load of a pump of which nothing is known but its warmest month's normal."""
    return described_pump(Site(_ZURICH[0]), _DESIGN_COLD_C, summer_c)[0]


def described_pump(site: Site, design_cold_c: float, summer_c: float) -> tuple[Loads, float]:
    """Return the load of a pump that is sized for this design day, and its mean kW at 0 °C.

    It also cools if its warmest month has a normal, `summer_c`, at which many pumps do.
    """
    loads, described_kw = _pump_at(_ZURICH, site, design_cold_c)
    if summer_c >= _COOLS_FROM_C:
        cooling, _ = _pump_at(_NEW_YORK, site, design_cold_c)
        most_kw = np.minimum(cooling.nameplate_kw, site.electric_kw or np.inf)  # No heater runs.
        cooling = replace(cooling, nameplate_kw=most_kw)
        is_hot = TEMPS_C > COOLING_LIMIT_C
        pairs = zip(vars(cooling).values(), vars(loads).values(), strict=True)
        loads = Loads(*(np.where(is_hot, hot.T, other.T).T for hot, other in pairs))
    return loads, described_kw


@lru_cache(maxsize=256)
def _pump_at(place: tuple[float, float], site: Site, design_cold_c: float) -> tuple[Loads, float]:
    today = 20_000  # any day will do
    site = replace(site, latitude=place[0])
    pump = fit_pump(_model(), site, History.empty(today), built_in_climate(*place), today)
    return response(pump, design_cold_c), pump.state.described_kwh / 24


@cache
def _model() -> Model:
    from heatcast.bundles.runtime import BundledModel  # slow to load, and seldom needed

    return BundledModel(default_bundle_dir())
