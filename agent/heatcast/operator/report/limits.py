"""Gives each feeder the worst verdict and the least room on its way up the tree."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from heatcast.operator.grid.tree import Tree
from heatcast.operator.views.feeder import WORST_FIRST, Feeder, Scenario


def limited(own: Mapping[str, Feeder], key: str, tree: Tree) -> Feeder:
    """Return a feeder as the assets above it limit it. `own` has each as it is by itself."""
    feeder, *above = way_up = [own[each] for each in tree.way_up(key)]
    if not above:
        return feeder
    scenarios = [each.scenario for each in way_up if each.scenario]
    scenario = replace(scenarios[0], **_worst(scenarios)) if scenarios else None
    return replace(feeder, **_worst(way_up), scenario=scenario)


def _worst(way_up: Sequence[Feeder | Scenario]) -> dict[str, Any]:
    """Return the fields that depend on the assets above, for the first of `way_up`."""

    def by_room(each: Feeder | Scenario) -> tuple[float, float]:
        # An unknown room may be less than any other, but not less than none.
        room = 0.5 if each.room_for_pumps is None else each.room_for_pumps
        return room, math.inf if each.headroom_kw is None else each.headroom_kw

    own, tightest = way_up[0], min(way_up, key=by_room)
    worst = min(way_up, key=lambda each: (WORST_FIRST.index(each.verdict), by_room(each)))
    room = tightest.room_for_pumps
    doubts = own.doubts
    if worst.verdict == "unknown" != own.verdict:
        lacks = "is in doubt" if worst.headroom_kw is not None else "lacks a capacity or other load"
        doubts = [f"{worst.limited_by}, which is above it, {lacks}."]
    return {
        "verdict": worst.verdict,
        "limited_by": worst.limited_by,
        "doubts": doubts,
        "room_for_pumps": room,
        "room_limited_by": tightest.room_limited_by,
        "sure_room": room and min(each.sure_room or 0 for each in way_up),
        "over_in_year": min(filter(None, (each.over_in_year for each in way_up)), default=None),
    }
