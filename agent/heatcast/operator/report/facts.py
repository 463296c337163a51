"""Gathers what a report says of each asset that does not enter its figures."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from heatcast.core.timestamps import iso
from heatcast.operator.report.feeder import FeederFacts
from heatcast.operator.report.meters.coverage import Counted
from heatcast.operator.report.pumps.members import Members
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.feeder import Doubt, MeterDataAge, WeatherBasis


def feeder_facts(
    roster: Roster,
    counted: Mapping[str, Counted],
    added: Mapping[str, int],
    doubts: Mapping[str, Sequence[Doubt]],
    weather: Mapping[str, WeatherBasis | None],
) -> dict[str, FeederFacts]:
    """Return the facts of each of the `counted` assets."""
    pumps, grid = roster.pumps, roster.grid
    below = Members([each.below for each in counted.values()])
    is_metered = pumps.from_meter & (pumps.reading_s > 0)
    flags = roster.is_stale, roster.is_flagged, roster.is_implausible, is_metered
    counts = np.column_stack([below.count(each & ~pumps.whole_feeder) for each in flags]).tolist()
    oldest_s = (below.reduced(np.minimum, s, is_metered) for s in (pumps.issued_s, pumps.reading_s))
    as_text = cache(iso)  # Most pumps of a batch share their times.
    found = {}
    for (key, own), row, issued_s, reading_s in zip(
        counted.items(), counts, *oldest_s, strict=True
    ):
        stale, flagged, implausible, metered = row
        unreported = len(roster.unreported_below(key) if own.meters else own.unreported)
        parent, asset = grid.tree.parents.get(key), grid.assets.get(key)
        found[key] = FeederFacts(
            name=roster.names[key] if key else None,
            parent=roster.names[parent] if parent else None,
            homes=grid.homes(key),
            kind=(asset.kind or None) if asset else None,
            stale_pumps=stale,
            flagged_pumps=flagged,
            implausible_pumps=implausible,
            unreported_pumps=unreported,
            added_pumps=added.get(key, 0),
            meter_data_pumps=metered,
            meter_data_age=MeterDataAge(as_text(issued_s), as_text(reading_s))
            if reading_s
            else None,
            meters=[pumps.id[index] for index in own.meters],
            pumps_in_meters=len(own.below) + unreported - len(own.indices) - len(own.unreported),
            doubts=doubts[key],
            weather=weather[key],
        )
    return found
