"""Takes each feeder through three steps: its inputs, its figures, and then its verdict.

Figures are kept for as long as their inputs stay the same. A verdict is always judged anew.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.batching import in_parts
from heatcast.core.feeder_names import feeder_key
from heatcast.forecast.daily.prior import Site
from heatcast.operator.db.packed import Packed
from heatcast.operator.grid.what_if import WhatIf, WhatIfError
from heatcast.operator.planning.feeder_figures import (
    FeederFigures,
    SpellFigures,
    work_out,
    work_out_spell,
)
from heatcast.operator.planning.feeder_inputs import Clock, FeederInputs, twelve_months
from heatcast.operator.planning.requested_pump import requested_pump
from heatcast.operator.planning.temperatures import FeederWeather
from heatcast.operator.planning.typical import Typical
from heatcast.operator.report.asset_sums import AssetSums
from heatcast.operator.report.asset_weather import weather_of
from heatcast.operator.report.facts import feeder_facts
from heatcast.operator.report.feeder import FeederFacts, judged
from heatcast.operator.report.ledger import Ledger
from heatcast.operator.report.limits import limited
from heatcast.operator.report.meters.coverage import Counted, counted_for
from heatcast.operator.report.meters.doubts import MeterDoubts
from heatcast.operator.report.pumps.fleet_typical import fleet_typical
from heatcast.operator.report.pumps.members import Members
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.report.transformers import transformer_of
from heatcast.operator.views.feeder import Feeder

_FEEDERS_AT_A_TIME = 64  # their arrays then stay in the processor's cache


class Known(NamedTuple):
    """Holds all that is known of an asset, with all that is below it."""

    inputs: FeederInputs
    facts: FeederFacts


class Assessment:
    """Works out a roster's feeders under one what-if."""

    def __init__(self, connection: Connection, roster: Roster, what_if: WhatIf) -> None:
        self._connection = connection
        self._roster = roster
        self._what_if = what_if
        self._first_s = hour_of(roster.now_s) + HOUR_S  # of the week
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
        if not len(self._roster.pumps):
            return []
        keys, tree = sorted(keys), self._roster.grid.tree
        own = self.by_themselves(self.known(tree.with_ancestors(keys)))
        return [limited(own, key, tree) for key in keys]

    def known(self, keys: Sequence[str]) -> dict[str, Known]:
        """Return what is known of these assets."""
        roster = self._roster
        counted = {key: counted_for(roster, key) for key in keys}
        weather = weather_of(self._connection, roster, keys)
        with roster.kept.lock:
            inputs = self._inputs(counted, {key: each.weather for key, each in weather.items()})
            doubts = self.ledger.doubts(counted)
            if roster.meters_by_feeder:
                meters = MeterDoubts(roster)
                for key, own in doubts.items():
                    own += meters.doubts(key, counted[key], inputs[key].parts)
        bases = {key: each.basis for key, each in weather.items()}
        facts = feeder_facts(roster, counted, self._added, doubts, bases)
        return {key: Known(inputs[key], facts[key]) for key in keys}

    def by_themselves(self, assets: Mapping[str, Known], keep: bool = True) -> dict[str, Feeder]:
        """Return each asset with its verdict, as if nothing were above it."""
        inputs = {key: each.inputs for key, each in assets.items()}
        with self._roster.kept.lock:
            figures, spells = self._figures(inputs, keep), self._spells(inputs)
        now_s, what_if = self._roster.now_s, self._what_if
        return {
            key: judged(facts, given, figures[key], spells.get(key), what_if, now_s)
            for key, (given, facts) in assets.items()
        }

    def pump_like(self, description: Site | None, design_cold_c: float) -> Packed:
        """Return the packed forecast of a pump so described, or else of the typical one."""
        if description is None:
            return self.typical.pump
        return requested_pump(description, design_cold_c, self.typical.pump, self.typical.size)

    def added_to(self, key: str) -> int:
        """Return how many pumps the what-if adds to this asset itself."""
        return sum(count for name, count in self._what_if.added.items() if feeder_key(name) == key)

    @cached_property
    def typical(self) -> Typical:
        return fleet_typical(self._roster)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self._connection, self._roster, self.typical.pump)

    def _inputs(
        self, counted: Mapping[str, Counted], weather: Mapping[str, FeederWeather]
    ) -> dict[str, FeederInputs]:
        roster, pumps, grid = self._roster, self._roster.pumps, self._roster.grid
        members, sized = (
            Members([each.indices for each in counted.values()]),
            ~pumps.has_implausible_size,
        )
        # Where the whole fleet is silent, the database is an archive, and keeps its own months.
        present_s = 0 if roster.is_silent.all() else roster.newest_s
        (typical_clock,) = Clock.of_pumps(self.typical.pump)
        own_clocks = members.split(pumps.clock, sized)
        columns = zip(
            counted.items(),
            (Clock.of_most(own) if own else typical_clock for own in own_clocks),
            members.reduced(np.maximum, pumps.first_month, sized),
            members.reduced(np.maximum, pumps.issued_s, sized),
            members.count(~sized).tolist(),
            strict=True,
        )
        found = {
            key: FeederInputs(
                parts=(),
                clock=clock,
                calendar=twelve_months(first or roster.newest_month, clock.offsets_s, present_s),
                issued_s=issued_s or roster.newest_s,
                capacity_kw=grid.capacities_kw.get(key),
                other_load=grid.other_load(key),
                weather=weather[key],
                typical_pumps=len(own.unreported) + self._added[key] + implausible,
                transformer=transformer_of(grid.assets.get(key)),
            )
            for (key, own), clock, first, issued_s, implausible in columns
        }
        sums = AssetSums(self._connection, roster, self.typical.size)
        parts = sums.of({key: each.calendar[0].name for key, each in found.items()})
        return {key: each._replace(parts=parts[key]) for key, each in found.items()}

    def _figures(self, inputs: Mapping[str, FeederInputs], keep: bool) -> dict[str, FeederFigures]:
        kept, shared = self._roster.kept, (self.typical, self._first_s)
        found = {key: kept.find(("figures", key), (own, shared)) for key, own in inputs.items()}
        for keys in in_parts([key for key in found if found[key] is None], _FEEDERS_AT_A_TIME):
            found |= zip(keys, work_out([inputs[key] for key in keys], *shared), strict=True)
            for key in keys if keep else ():
                kept.put(("figures", key), (inputs[key], shared), found[key])
        return found

    def _spells(self, inputs: Mapping[str, FeederInputs]) -> dict[str, SpellFigures]:
        """Return the figures in the what-if's own spell, if it has one."""
        found: dict[str, SpellFigures] = {}
        for keys in in_parts(inputs if self._what_if.has_spell else (), _FEEDERS_AT_A_TIME):
            some = [inputs[key] for key in keys]
            spells = work_out_spell(some, self.typical, self._first_s, self._what_if)
            found |= zip(keys, spells, strict=True)
        return found


def _urgency(feeder: Feeder) -> tuple[bool, float, str]:
    rank = -feeder.peak_kw if feeder.headroom_kw is None else feeder.headroom_kw
    return feeder.headroom_kw is None, rank, feeder.feeder or ""
