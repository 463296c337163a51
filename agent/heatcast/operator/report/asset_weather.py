"""Finds the weather of each feeder, and of the assets above feeders."""

from collections.abc import Sequence

from sqlalchemy import Connection

from heatcast.operator.grid.other_load import OtherLoad
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.weather import places, store
from heatcast.weather.place import Point


def weather_of(
    connection: Connection, roster: Roster, keys: Sequence[str]
) -> dict[str, store.KnownWeather]:
    """Return these assets' weather, by `feeder_key`.

    One without a place has that of the middle pump below it, or else that of the asset above.
    """
    if not store.points(connection, only_in_use=True):
        return dict.fromkeys(keys, store.KnownWeather())
    grid, tree = roster.grid, roster.grid.tree
    tops = {tree.way_up(key)[-1] for key in keys}
    related = [each for top in sorted(tops) for each in tree.subtree(top)]  # parents first
    own = places.of_listed_feeders(connection, roster.listed_ids(related))
    own |= store.assigned(connection)
    found = dict(own)
    for key in related if own else ():
        if key in tree and key not in own:
            below = [(own[each], each) for each in tree.subtree(key) if each in own]
            if place := _middle(below, roster) or found.get(tree.parents.get(key, key)):
                found[key] = place
    by_date = [
        key
        for key in keys
        if any(isinstance(grid.other_loads.get(each), OtherLoad) for each in grid.load_sources(key))
    ]
    return store.feeders_weather(connection, keys, roster.now_s, found, by_date, roster.kept)


def _middle(placed: list[tuple[Point, str]], roster: Roster) -> Point | None:
    """Return the place of the median pump of these feeders, by height and then by latitude."""
    placed.sort(key=lambda each: (each[0].elevation_m or 0, abs(each[0].latitude), each[1]))
    by_pump = [place for place, key in placed for _ in roster.pumps_by_feeder.get(key, ())]
    points = by_pump or [place for place, _ in placed]
    return points[len(points) // 2] if points else None
