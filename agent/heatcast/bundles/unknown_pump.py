"""Gives the shipped model's load for a pump of which nothing is known, or only a description."""

from dataclasses import replace
from functools import cache, lru_cache

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import Model, fit_pump
from heatcast.forecast.hourly.loads import Loads
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.climate import built_in_climate

_ZURICH = 47.4, 8.6  # where the shipped model's typical pump stands
_DESIGN_COLD_C = -11  # of that place


def unknown_pump() -> Loads:
    """Return the load of a pump of which nothing is known."""
    return described_pump(Site(_ZURICH[0]), _DESIGN_COLD_C)[0]


@lru_cache(maxsize=256)
def described_pump(site: Site, design_cold_c: float) -> tuple[Loads, float]:
    """Return the load of a pump that is sized for this design day, and its mean kW at 0 °C."""
    today = 20_000  # any day will do
    site = replace(site, latitude=_ZURICH[0])
    pump = fit_pump(_model(), site, History.empty(today), built_in_climate(*_ZURICH), today)
    return response(pump, design_cold_c), pump.state.described_kwh / 24


@cache
def _model() -> Model:
    from heatcast.bundles.runtime import BundledModel  # slow to load, and seldom needed

    return BundledModel(default_bundle_dir())
