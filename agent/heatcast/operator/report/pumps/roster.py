"""Lists which pumps there are at one moment, in what state, and on which feeder."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row

from heatcast.core.arrays import Flags, Ints
from heatcast.core.feeder_names import feeder_key
from heatcast.core.kept import Kept
from heatcast.core.timestamps import DAY_S, iso, parse_time
from heatcast.operator.db import (
    audit_flags,
    backfill_state,
    claims,
    rejected,
    renames,
    stored_forecasts,
)
from heatcast.operator.db.metered import kept_forecasts
from heatcast.operator.db.packed import Packed, joined, with_accepted_drops
from heatcast.operator.db.schema import STAMPS
from heatcast.operator.grid.metered import with_meters
from heatcast.operator.grid.tables import Grid
from heatcast.operator.report.pumps import pump_table
from heatcast.operator.report.pumps.pump_table import Objects, PumpTable
from heatcast.operator.views.feeder import Doubt
from heatcast.operator.views.fleet import PumpRow, State
from heatcast.operator.views.lazy import LazyList

Indices = Sequence[int] | Ints

STALE: tuple[State, ...] = ("silent", "stale", "no_readings")
_QUIET_S = 45 * DAY_S  # This is longer than a holiday, or than a gateway holds readings back.


class Roster:
    """Holds the fleet's pumps by their index in `pumps`, and its feeders by `feeder_key`.

    The meters of whole feeders have an index too, but are on no feeder's list of pumps.
    """

    def __init__(
        self, connection: Connection, stored: PumpTable, grid: Grid, now_s: float, kept: Kept
    ) -> None:
        self._connection = connection
        self.now_s = now_s
        self.kept = kept
        missing = backfill_state.read(connection)
        self.doubts = [Doubt(missing.sentence(), math.inf)] if missing else []  # of every feeder
        self.successors = renames.successors(connection)
        self.pumps = pumps = pump_table.without(stored, self.successors)
        self.versions = self._versions(stored)
        self.unused = kept_forecasts.read(connection)  # newer forecasts, by their pumps' ids
        self.newest_s = int(pumps.issued_s.max(initial=0))
        self.is_silent = now_s > pumps.silent_s
        self.newest_month = max(set(pumps.first_month.tolist()), default="")
        outdated = {
            id: name
            for id, name in rejected.outdated_pumps(connection).items()
            if stored.index_of(id) is None
        }
        basis = grid.feeders, [*stored.id.tolist(), *outdated], self.successors
        self._overrides, self.unknown_ids = kept.get(
            "overrides", basis, partial(_overrides, *basis)
        )

        feeders = pumps.feeder.tolist()
        if self._overrides:
            feeders = list(map(self._overrides.get, pumps.id.tolist(), feeders))
        keys = {name: feeder_key(name) for name in dict.fromkeys(feeders)}
        self.keys: list[str] = list(map(keys.__getitem__, feeders))  # of each pump's feeder
        self.names = dict(grid.names)
        for name, key in keys.items():
            self.names.setdefault(key, name or "")
        self.pumps_by_feeder = self._by_feeder(~pumps.retired & ~pumps.whole_feeder)
        # The one that counts comes first.
        self.meters_by_feeder = self._by_feeder(~pumps.retired & pumps.whole_feeder)
        for key in self.meters_by_feeder:
            self.pumps_by_feeder.setdefault(key, [])
        self.meters = self._usable_meters()
        self.grid = with_meters(grid, self.meters)
        unreported = {id: grid.feeders[id] for id in self.unknown_ids}
        unreported |= {id: self._overrides.get(id, name or "") for id, name in outdated.items()}
        self.unreported: dict[str, list[str]] = {}  # the ids of listed pumps without a forecast
        for id, name in unreported.items():
            self.unreported.setdefault(feeder_key(name), []).append(id)
            self.names.setdefault(feeder_key(name), name)
        for key in self.unreported if self.pumps_by_feeder else ():
            self.pumps_by_feeder.setdefault(key, [])

    def pumps_below(self, key: str) -> list[int]:
        """Return the indices of the pumps on an asset and on all below it, in order."""
        below = self.grid.tree.subtree(key)
        return sorted(chain.from_iterable(self.pumps_by_feeder.get(each, ()) for each in below))

    def meters_below(self, key: str) -> list[int]:
        """Return the indices of the whole feeders' meters on an asset and on all below it."""
        below = self.grid.tree.subtree(key)
        return [index for each in below for index in self.meters_by_feeder.get(each, ())]

    def unreported_below(self, key: str) -> list[str]:
        """Return the ids of the listed pumps without a forecast on an asset and on all below it."""
        return [id for each in self.grid.tree.subtree(key) for id in self.unreported.get(each, ())]

    def sized(self, indices: Indices) -> Ints:
        """Return those of the pumps whose size is plausible. The others count as typical ones."""
        some = np.asarray(indices, np.int64)
        return some[~self.pumps.has_implausible_size[some]]

    def packed(self, indices: Indices) -> Packed:
        """Read those pumps' packed forecasts, with the drops that were accepted."""
        some = np.asarray(indices, np.int64)
        packed = joined(stored_forecasts.numbers(self._connection, self.pumps.id[some].tolist()))
        return with_accepted_drops(packed, self.pumps.accepted_drop_s[some])

    def listed_ids(self, keys: list[str]) -> dict[str, list[str]]:
        """Return the pumps' ids on each of these feeders, if the operator's table moves any."""
        return {
            key: self.pumps.id[
                [*self.meters_by_feeder.get(key, ()), *self.pumps_by_feeder.get(key, ())]
            ].tolist()
            for key in (keys if self._overrides else [])
        }

    def flags_of(self, pump_ids: Iterable[str]) -> Flags:
        """Flag the pumps that have these ids."""
        flags = np.zeros(len(self.pumps), dtype=bool)
        flags[[index for index in map(self.pumps.index_of, pump_ids) if index is not None]] = True
        return flags

    @cached_property
    def states(self) -> Objects:
        """Return each pump's `State`."""
        pumps = self.pumps
        states = pumps.status.copy()
        states[self.is_silent] = "silent"
        states[pumps.from_meter] = "meter_data"
        states[pumps.from_meter & (pumps.reading_s == 0)] = "no_readings"
        states[pumps.retired] = "retired"
        return states

    @cached_property
    def is_stale(self) -> Flags:
        """Flag the pumps whose state is one of `STALE`."""
        return np.asarray(np.any([self.states == state for state in STALE], axis=0))

    @cached_property
    def is_quiet(self) -> Flags:
        """Flag the pumps and the meters that have long had no reading."""
        pumps = self.pumps
        # Meter data comes late, so it is quiet only against the batch that it came with.
        now_s = np.where(pumps.from_meter, pumps.issued_s, self.now_s)
        for pump_id, newer in self.unused.items():
            if (index := pumps.index_of(pump_id)) is not None:
                now_s[index] = max(now_s[index], parse_time(newer.issued_at)[0])
        return np.asarray(now_s - pumps.reading_s > _QUIET_S)

    @cached_property
    def is_flagged(self) -> Flags:
        """Flag the pumps whose audit flag stands."""
        pumps = self.pumps
        heard_s = np.where(pumps.status == "stale", pumps.reading_s, pumps.issued_s)
        as_of_s = np.where(pumps.from_meter, pumps.issued_s, int(self.now_s))
        return ~np.isnan(pumps.flagged_kwh) & audit_flags.is_current(heard_s, as_of_s)

    @cached_property
    def is_implausible(self) -> Flags:
        """Flag the pumps whose size is wrong, by their forecast or by their gateway's account."""
        return np.asarray(self.pumps.has_implausible_size | self.pumps.implausible.astype(bool))

    @cached_property
    def rivals(self) -> dict[str, list[str]]:
        """Return the gateways' ids for each pump that has had more than one gateway lately."""
        return claims.rival_claims(self._connection, self.now_s)

    @cached_property
    def odd_gateways(self) -> list[Row[Any]]:
        return claims.odd_gateways(self._connection)

    def rows(self, indices: Indices) -> Sequence[PumpRow]:
        """Return those pumps as the report lists them. The list outlasts the transaction."""
        some = np.asarray(indices, np.int64)
        return LazyList(len(some), lambda part: self._rows(some[part]))

    def _rows(self, indices: Ints) -> list[PumpRow]:
        own = {name: column[indices].tolist() for name, column in vars(self.pumps).items()}
        own["index"], own["state"] = indices.tolist(), self.states[indices].tolist()
        own["is_flagged"] = self.is_flagged[indices].tolist()
        return [
            self._row(dict(zip(own, each, strict=True))) for each in zip(*own.values(), strict=True)
        ]

    def _row(self, pump: Mapping[str, Any]) -> PumpRow:
        key, is_flagged, state = self.keys[pump["index"]], pump["is_flagged"], pump["state"]
        since_s = {"silent": pump["issued_s"], "stale": pump["reading_s"]}.get(state)
        is_live = pump["status"] == "live" and not (
            pump["from_meter"] or self.now_s > pump["silent_s"]
        )
        return PumpRow(
            pump_id=pump["id"],
            feeder=self.names[key] if key else None,
            gateway_id=pump["gateway_id"],
            source="meter" if pump["from_meter"] else "gateway",
            issued_at=iso(pump["issued_s"]),
            last_reading_at=iso(pump["reading_s"]) if pump["reading_s"] else None,
            state=state,
            year_kwh=pump["year_kwh"],
            design_cold_peak_kw=pump["design_cold_peak_kw"],
            flagged_month=pump["flagged_month"] if is_flagged else None,
            excess_kwh=pump["flagged_kwh"] if is_flagged else None,
            implausible=pump["implausible_size"] or pump["implausible"],
            flagged_since=pump["flagged_since"] if is_flagged else None,
            stale_since=iso(since_s) if since_s else None,
            finding=pump["fault"] or ("worse" if pump["id"] in self.unused else None),
            returns_at=iso(pump["returns_s"]) if pump["retired"] and is_live else None,
            whole_feeder=pump["whole_feeder"],
        )

    def _versions(self, stored: PumpTable) -> Ints:
        """Return a number for each pump that changes with what is stored under any of its ids."""
        versions = self.pumps.stamp.copy()
        for old, present in self.successors.items():
            then, now = stored.index_of(old), self.pumps.index_of(present)
            if then is not None and now is not None:
                versions[now] = (versions[now] + stored.stamp[then]) % STAMPS
        return versions

    def _by_feeder(self, chosen: Flags) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index in np.flatnonzero(chosen).tolist():
            found[self.keys[index]].append(index)
        return dict(found)

    def _usable_meters(self) -> dict[str, int]:
        """Return the meter that stands for each asset: the largest that has sound readings."""
        pumps = self.pumps
        is_usable = (pumps.sound_days > 0) & ~pumps.rests_on_prior
        for indices in self.meters_by_feeder.values():
            indices.sort(
                key=lambda index: (not is_usable[index], -pumps.design_cold_peak_kw[index])
            )
        return {key: best for key, (best, *_) in self.meters_by_feeder.items() if is_usable[best]}


def _overrides(
    feeders: Mapping[str, str], known_ids: Iterable[str], successors: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Return the operator's feeder for each pump id, and the listed ids that match no pump.

    A listed id may be a former one, or be in another letter case if only one pump fits it.
    """
    if not feeders:
        return {}, []
    ids = set(known_ids)
    alike = Counter(id.casefold() for id in ids)
    by_folded = {id.casefold(): id for id in ids if alike[id.casefold()] == 1}
    found = {}
    unknown = []
    for typed, name in feeders.items():
        if typed not in ids and typed.casefold() not in by_folded:
            unknown.append(typed)
        elif name and typed in ids:
            found[typed] = name
        elif name:
            found.setdefault(by_folded[typed.casefold()], name)
    for old, present in sorted(successors.items()):
        if old in found:
            found.setdefault(present, found[old])
    return found, unknown
