"""Works out the load of a pump that someone asks to connect, from its description."""

from dataclasses import replace

import numpy as np

from heatcast.bundles.unknown_pump import described_pump
from heatcast.core.message import MAX_KW
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.loads import Loads
from heatcast.operator.db.packed import Packed, loads_of
from heatcast.operator.planning.typical import LocalSize, with_loads

# The model knows houses, and takes a far larger nameplate for a typing error. So a larger pump is
# worked out as a multiple of one of this size, by the first of these that its description has.
_HOUSE = {"electric_kw": 3, "heat_kw": 8, "rated_kw": 5, "floor_area_m2": 250}


def requested_pump(
    site: Site, design_cold_c: float, like: Packed, local_size: LocalSize | None
) -> Packed:
    """Return the packed forecast of a described pump, in the climate of `like`.

    It grows where the fleet's pumps draw more than their descriptions suggest, but never shrinks.
    """
    given = {name: value for name in (*_HOUSE, "heater_kw") if (value := getattr(site, name))}
    size = max(next((given[name] / _HOUSE[name] for name in _HOUSE if name in given), 1), 1)
    house = replace(site, **{name: value / size for name, value in given.items()})
    loads, described_kw = described_pump(house, design_cold_c, like["months"]["normal_c"].max())
    scaled = {name: np.minimum(size * kw, MAX_KW) for name, kw in vars(loads).items()}
    pump = with_loads(like, replace(loads, **scaled))
    pump["described_kw"] = size * described_kw
    choices = [pump, local_size.apply_to(pump)] if local_size else [pump]
    design_c = np.array([design_cold_c])
    larger = max((loads_of(each[0]) for each in choices), key=lambda x: x.day_kw(design_c).sum())
    return with_loads(pump, _within_nameplates(larger.with_rebound()))


def _within_nameplates(loads: Loads) -> Loads:
    """Return a pump's loads with no more uncertainty than its nameplates leave room for."""
    kw = np.minimum(loads.kw, loads.nameplate_kw[:, None, None])
    room_kw = loads.nameplate_kw - kw.mean(axis=(1, 2))
    margin_kw = Z_90 * (loads.day_sd_kw + loads.extrapolation_sd_kw)
    share = np.clip(room_kw / (margin_kw + 1e-6), 0, 1)
    return replace(
        loads,
        kw=kw,
        day_sd_kw=share * loads.day_sd_kw,
        extrapolation_sd_kw=share * loads.extrapolation_sd_kw,
    )
