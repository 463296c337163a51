"""Takes what meters of whole feeders measure out of the grid's other loads."""

from collections.abc import Collection
from dataclasses import replace

from heatcast.operator.grid.tables import Grid


def with_meters(grid: Grid, metered: Collection[str]) -> Grid:
    """Return the grid without the other load that the meters on these assets include.

    An asset above a meter keeps its own other load, less the kW that the table gives for the
    metered ones. Where those are not given, that load counts twice, which errs on the safe side.
    """
    if not metered:
        return grid
    loads = grid.other_loads | dict.fromkeys(metered, 0.0)
    above = {each for key in metered for each in grid.tree.way_up(key)[1:]}
    for key in above.difference(metered):
        if isinstance(own_kw := grid.other_loads.get(key), float) and own_kw:
            below = grid.tree.subtree(key, stop_at=metered.__contains__)[1:]
            inside_kw = sum(_stated_kw(grid, each) for each in below if each in metered)
            beside = (each for each in below if each not in metered and each not in above)
            beside_kw = sum(_stated_kw(grid, e) for e in beside if grid.tree.parents[e] in above)
            # A parent's figure has diversity, so the difference alone may leave too little.
            loads[key] = max(own_kw - inside_kw, min(own_kw, beside_kw))
    doubts = {key: each for key, each in grid.load_doubts.items() if key not in metered}
    return replace(grid, other_loads=loads, load_doubts=doubts)


def _stated_kw(grid: Grid, key: str) -> float:
    """Return as much of an asset's other load as is given in plain kW."""
    loads = map(grid.other_loads.get, grid.load_sources(key))
    return sum((load for load in loads if isinstance(load, float)), 0.0)
