"""Takes each feeder through three steps: its inputs, its figures, and then its verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row

from heatcast.core.feeder_names import feeder_key
from heatcast.core.timestamps import iso
from heatcast.forecast.daily.prior import Site
from heatcast.operator.db.forecasts import whole_houses
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.packed import Packed, has_own_shape, is_whole_feeder, joined
from heatcast.operator.grid.what_if import WhatIf, WhatIfError
from heatcast.operator.planning import households, typical
from heatcast.operator.planning.feeder_figures import work_out
from heatcast.operator.planning.feeder_inputs import FeederInputs, align_months
from heatcast.operator.planning.requested_pump import requested_pump
from heatcast.operator.planning.temperatures import FeederWeather
from heatcast.operator.report.asset_weather import weather_of
from heatcast.operator.report.feeder import FeederFacts, judged
from heatcast.operator.report.ledger import Ledger
from heatcast.operator.report.limits import limited
from heatcast.operator.report.measured_loads import measured_loads
from heatcast.operator.report.meters.coverage import counted_for
from heatcast.operator.report.meters.doubts import MeterDoubts
from heatcast.operator.report.roster import STALE, Roster
from heatcast.operator.report.transformers import transformer_of
from heatcast.operator.views.feeder import Feeder, MeterDataAge

_FEEDERS_AT_A_TIME = 64  # their arrays then stay in the processor's cache
_UNMEASURED = DayLoads.none()


class Assessment:
    """Works out a roster's feeders under one what-if."""

    def __init__(self, connection: Connection, roster: Roster, what_if: WhatIf) -> None:
        self._connection = connection
        self._roster = roster
        self._what_if = what_if
        self._meter_doubts = MeterDoubts(roster)
        self._added: Counter[str] = Counter()  # on each asset and below it
        for name, pumps in what_if.added.items():
            if feeder_key(name) not in roster.names:
                raise WhatIfError("add_to", f"must be a known one, and there is no feeder {name!r}")
            self._added.update(dict.fromkeys(roster.grid.tree.way_up(feeder_key(name)), pumps))

    def ranked(self) -> list[Feeder]:
        """Return the feeders that have pumps, a capacity or a parent, the least headroom first.

        Those whose headroom is unknown follow, the largest peak first.
        """
        grid = self._roster.grid
        keys = {*self._roster.pumps_by_feeder, *grid.capacities_kw, *self._added}
        keys |= {*grid.tree.parents, *grid.tree.children}
        return sorted(self.of_feeders(keys), key=_urgency)

    def of_feeders(self, keys: Iterable[str]) -> list[Feeder]:
        """Return the feeders with these keys, or none if the database has no forecast."""
        if not self._roster.pumps:
            return []
        keys, tree = sorted(keys), self._roster.grid.tree
        own: dict[str, Feeder] = {}
        for some in self.inputs(sorted({each for key in keys for each in tree.way_up(key)})):
            own |= self.by_themselves(some)
        return [limited(own, key, tree) for key in keys]

    def inputs(self, keys: list[str]) -> Iterator[dict[str, FeederInputs]]:
        """Yield the inputs of these assets, each with all that is below it, some at a time."""
        roster = self._roster
        weather = weather_of(self._connection, roster, keys)
        for start in range(0, len(keys), _FEEDERS_AT_A_TIME):
            some = keys[start : start + _FEEDERS_AT_A_TIME]
            indices = sorted({index for key in some for index in counted_for(roster, key).indices})
            measured = measured_loads(self._connection, roster, indices)
            yield {key: self._inputs(key, weather[key], measured) for key in some}

    def by_themselves(self, inputs: dict[str, FeederInputs]) -> dict[str, Feeder]:
        """Return each asset with its verdict, as if nothing were above it."""
        now_s, what_if = self._roster.now_s, self._what_if
        figures = work_out(list(inputs.values()), self._typical, self._shape, now_s, what_if)
        return {
            key: judged(self._facts(key), given, worked_out, what_if, now_s)
            for (key, given), worked_out in zip(inputs.items(), figures, strict=True)
        }

    def pump_like(self, description: Site | None, design_cold_c: float) -> Packed:
        """Return the packed forecast of a pump so described, or else of the typical one."""
        if description is None:
            return self._typical
        return requested_pump(description, design_cold_c, self._typical, self._local_size)

    def added_to(self, key: str) -> int:
        """Return how many pumps the what-if adds to this asset itself."""
        return sum(count for name, count in self._what_if.added.items() if feeder_key(name) == key)

    @cached_property
    def _shape(self) -> typical.LocalShape | None:
        roster = self._roster
        hourly = [
            index for index in self._representative if has_own_shape(roster.pumps[index].numbers)
        ]
        return typical.local_shape(roster.packed(typical.sample(hourly)))

    @cached_property
    def _representative(self) -> list[int]:
        """Return the indices of the pumps that best represent the fleet.

        Pumps with sound readings are preferred, since one without is only the model's guess.
        """
        roster = self._roster
        sized = [
            index
            for index, pump in enumerate(roster.pumps)
            if index not in roster.implausible_sizes and not is_whole_feeder(pump.numbers)
        ]
        active = [index for index in sized if roster.states[index] != "retired"]
        read = [i for i in active if roster.pumps[i].reading_s and not roster.pumps[i].implausible]
        return read or active or sized

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self._connection, self._roster, self._typical)

    @cached_property
    def _whole_houses(self) -> set[int]:
        """Return the indices of the pumps whose meter data is that of the whole house."""
        ids = whole_houses(self._connection)
        pumps = enumerate(self._roster.pumps if ids else [])
        return {index for index, pump in pumps if pump.id in ids and pump.source == "meter"}

    @cached_property
    def _typical(self) -> Packed:
        """Return the packed forecast that stands for an unreported, added or implausible pump."""
        if not self._representative:
            return typical.default_pump(self._roster.packed([0]))
        return typical.typical_pump(self._sample_of_pumps_alone(self._representative))

    @cached_property
    def _local_size(self) -> typical.LocalSize | None:
        """Return what the pumps with readings say of those without."""
        read = [index for index in self._representative if self._roster.pumps[index].reading_s]
        return typical.local_size(self._sample_of_pumps_alone(read)) if read else None

    def _sample_of_pumps_alone(self, indices: list[int]) -> Packed:
        sample = typical.sample(indices)
        packed = self._roster.packed(sample)
        houses = np.array([index in self._whole_houses for index in sample])
        packed[houses] = households.pumps_alone(packed[houses])
        # A meter whose ratio is missing must not shrink the pumps that it stands in for.
        sized = packed[~typical.is_too_small(packed)]
        return sized if len(sized) else packed

    def _inputs(
        self, key: str, weather: FeederWeather, measured: dict[int, DayLoads]
    ) -> FeederInputs:
        roster = self._roster
        counted = counted_for(roster, key)
        indices = counted.indices
        sized = [index for index in indices if index not in roster.implausible_sizes]
        packed = roster.packed(sized)
        household_kw = 0.0
        if self._whole_houses:
            houses = np.array([index in self._whole_houses for index in sized], dtype=bool)
            household_kw = float(households.household_kw(packed[houses]).sum())
        unread = np.array([not roster.pumps[index].reading_s for index in sized], dtype=bool)
        if unread.any() and self._local_size:
            packed[unread] = self._local_size.apply_to(packed[unread])
        first_months = [roster.pumps[index].first_month for index in sized]
        typical_pumps = len(counted.unreported) + self._added[key] + len(indices) - len(sized)
        if has_typical := bool(typical_pumps or not sized):
            packed = joined([packed, self._typical])
            first_months.append(max(first_months, default=roster.newest_month))
        # Where the whole fleet is silent, the database is an archive, and keeps its own months.
        present_s = 0 if roster.all_silent else roster.newest_s
        return FeederInputs(
            packed=packed,
            calendar=align_months(packed, first_months, present_s),
            issued_s=max((roster.pumps[i].issued_s for i in sized), default=roster.newest_s),
            capacity_kw=roster.grid.capacities_kw.get(key),
            other_load=roster.grid.other_load(key),
            household_kw=household_kw,
            transformer=transformer_of(roster.grid.assets.get(key)),
            pump_ids=[roster.pumps[index].id for index in sized],
            weather=weather,
            measured=[measured.get(index, _UNMEASURED) for index in sized],
            corrections=roster.corrections(sized),
            doubts=[
                *self.ledger.doubts(key, counted),
                *self._meter_doubts.doubts(key, counted, measured),
            ],
            typical_pumps=typical_pumps if has_typical else None,
        )

    def _facts(self, key: str) -> FeederFacts:
        roster = self._roster
        indices = roster.pumps_below(key)
        pumps = [roster.pumps[index] for index in indices]
        states = Counter(roster.states[index] for index in indices)
        counted, unreported = counted_for(roster, key), roster.unreported_below(key)
        meters = [roster.pumps[index] for index in counted.meters]
        return FeederFacts(
            name=roster.names[key] if key else None,
            parent=roster.names[parent] if (parent := roster.grid.tree.parents.get(key)) else None,
            homes=roster.grid.homes(key),
            kind=(asset.kind or None) if (asset := roster.grid.assets.get(key)) else None,
            stale_pumps=sum(states[state] for state in STALE),
            flagged_pumps=sum(pump.flagged_kwh is not None for pump in pumps),
            implausible_pumps=sum(map(bool, map(roster.implausible, indices))),
            unreported_pumps=len(unreported),
            meters=[meter.id for meter in meters],
            pumps_in_meters=len(indices)
            + len(unreported)
            - len(counted.pumps)
            - len(counted.unreported),
            added_pumps=self._added[key],
            meter_data_pumps=states["meter_data"],
            meter_data_age=_meter_data_age([*meters, *pumps]),
        )


def _meter_data_age(pumps: list[Row[Any]]) -> MeterDataAge | None:
    times_s = [(p.issued_s, p.reading_s) for p in pumps if p.source == "meter" and p.reading_s]
    if not times_s:
        return None
    issued_s, reading_s = zip(*times_s, strict=True)
    return MeterDataAge(iso(min(issued_s)), iso(min(reading_s)))


def _urgency(feeder: Feeder) -> tuple[bool, float, str]:
    rank = -feeder.peak_kw if feeder.headroom_kw is None else feeder.headroom_kw
    return feeder.headroom_kw is None, rank, feeder.feeder or ""
