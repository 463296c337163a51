"""Finds the rows of the operator's tables that match nothing. They are often typing errors."""

from heatcast.core.plural import first_few
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.feeder import Unmatched

TITLES = {  # by the fields of `Unmatched`
    "feeders_without_pumps": "Feeders with a capacity but no pumps",
    "feeders_without_capacity": "Feeders with pumps but no capacity",
    "feeders_without_other_load": "Feeders without a headroom, as other_load_kw is blank",
    "other_loads_without_capacity": "Feeders with an hourly other load but no capacity",
    "pumps_without_forecast": "Listed pumps without a forecast, counted as typical ones",
}


def find(roster: Roster) -> Unmatched:
    """Return the names that match nothing, and the feeders that the tables lack."""
    names, grid = roster.names, roster.grid
    capacities = grid.capacities_kw
    with_pumps = dict.fromkeys(grid.tree.with_ancestors(roster.pumps_by_feeder))
    unlisted = [names[key] for key in with_pumps if key and key not in capacities]
    return Unmatched(
        feeders_without_pumps=[names[key] for key in capacities if key not in with_pumps],
        feeders_without_capacity=unlisted if capacities else [],
        feeders_without_other_load=[
            names[key] for key in capacities if grid.other_load(key) is None
        ],
        other_loads_without_capacity=[
            names[key]
            for key in grid.other_loads
            if key not in capacities and key not in grid.tree and key not in roster.meters
        ],
        pumps_without_forecast=roster.unknown_ids,
    )


def notes(found: Unmatched) -> list[str]:
    """Return a short line for each list that has any names."""
    lists = {title: getattr(found, name) for name, title in TITLES.items()}
    return [f"{title}: {first_few(names)}" for title, names in lists.items() if names]
