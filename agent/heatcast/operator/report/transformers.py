"""Says which assets get a hot spot, and why a transformer has none."""

import math

from heatcast.core.errors import HeatcastError
from heatcast.core.plural import first_few
from heatcast.operator.grid.assets import Asset
from heatcast.operator.grid.tables import Grid
from heatcast.operator.planning import hot_spot

_CURE = "the extra heatcast[thermal], which is not installed"


def transformer_of(asset: Asset | None) -> hot_spot.Transformer | None:
    """Return the asset as a transformer, or None if its hot spot cannot be worked out.

    Raises HeatcastError if its verdict depends on a hot spot, and the library is missing.
    """
    if asset is None or not asset.is_transformer or asset.rating_kva is None:
        return None
    if not hot_spot.is_installed():
        if asset.max_hot_spot_c is not None:
            raise HeatcastError(f"the max_hot_spot_c of {asset.name!r} needs {_CURE}")
        return None
    return hot_spot.Transformer(
        rated_kw=asset.rating_kva * asset.power_factor,
        loss_ratio=asset.load_loss_w and asset.load_loss_w / (asset.no_load_loss_w or 1),
        max_hot_spot_c=asset.max_hot_spot_c,
        most_kw=asset.further_rating_kw or math.inf,
    )


def notes(grid: Grid) -> list[str]:
    """Return a sentence if hot spots are missing for want of the library."""
    names = [asset.name for asset in grid.assets.values() if asset.is_transformer]
    if not names or hot_spot.is_installed():
        return []
    return [f"The hot spot of {first_few(names)} needs {_CURE}."]
