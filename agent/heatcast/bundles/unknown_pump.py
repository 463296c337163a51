"""Gives the shipped model's load for a pump of which nothing is known."""

from functools import cache

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import fit_pump
from heatcast.forecast.hourly.loads import Loads
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.climate import built_in_climate

_ZURICH = 47.4, 8.6  # where the shipped model's typical pump stands
_DESIGN_COLD_C = -11  # of that place


@cache
def unknown_pump() -> Loads:
    """Return that pump's load."""
    from heatcast.bundles.runtime import BundledModel  # slow to load, and seldom needed

    model = BundledModel(default_bundle_dir())
    today = 20_000  # any day will do
    pump = fit_pump(
        model, Site(_ZURICH[0]), History.empty(today), built_in_climate(*_ZURICH), today
    )
    return response(pump, _DESIGN_COLD_C)
