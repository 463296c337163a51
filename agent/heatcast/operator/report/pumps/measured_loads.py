"""Reads the measured load that counts for each pump."""

from dataclasses import replace
from itertools import compress

import numpy as np
from sqlalchemy import Connection

from heatcast.core.timestamps import DAY_S
from heatcast.operator.db.metered import measured
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.report.pumps.roster import Roster


def measured_loads(
    connection: Connection, roster: Roster, indices: list[int]
) -> dict[int, DayLoads]:
    """Return the loads of those of the pumps that a batch has read, even under a former id."""
    pumps = roster.pumps
    index_of = dict(zip(pumps.id[indices].tolist(), indices, strict=True))
    former = {old: index_of[new] for old, new in roster.successors.items() if new in index_of}
    listed = [*former, *compress(index_of, pumps.has_meter[list(index_of.values())].tolist())]
    index_of = former | index_of
    found: dict[int, DayLoads] = {}
    for pump_id, (load, household_kw) in sorted(measured.read(connection, listed).items()):
        index = index_of[pump_id]
        if household_kw and not pumps.from_meter[index]:  # The other load then has the household.
            load = replace(load, kw=np.maximum(load.kw - household_kw, 0))
        if pumps.drop_is_accepted[index]:
            load = load.on(load.days[load.days * DAY_S >= pumps.drop_s[index]])
        if pump_id not in former or index not in found:
            found[index] = load
    return found
