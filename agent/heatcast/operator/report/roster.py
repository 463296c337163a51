"""Lists which pumps there are at one moment, in what state, and on which feeder."""

import math
from collections import Counter, defaultdict, namedtuple
from typing import Any

from sqlalchemy import Connection, Row

from heatcast.core.feeder_names import feeder_key
from heatcast.core.timestamps import DAY_S, iso, parse_time
from heatcast.forecast.hourly.correction import Correction
from heatcast.operator.db import (
    audit_flags,
    backfill_state,
    rejected,
    renames,
    schema,
    stored_forecasts,
)
from heatcast.operator.db.metered import kept_forecasts
from heatcast.operator.db.packed import (
    ImplausibleSize,
    Packed,
    implausible_sizes,
    is_whole_feeder,
    joined,
    with_accepted_drops,
)
from heatcast.operator.db.upsert_rules import is_retired
from heatcast.operator.grid.metered import with_meters
from heatcast.operator.grid.tables import Grid
from heatcast.operator.views.feeder import Doubt
from heatcast.operator.views.fleet import PumpRow, State

STALE: tuple[State, ...] = ("silent", "stale", "no_readings")
_QUIET_S = 45 * DAY_S  # This is longer than a holiday, or than a gateway holds readings back.
# stored columns that the roster does not load
_SKIPPED_COLUMNS = ("flagged_kwh", "accepted_month")


class Roster:
    """Holds the fleet's pumps by their index in `pumps`, and its feeders by `feeder_key`.

    The meters of whole feeders have an index too, but are on no feeder's list of pumps.
    """

    def __init__(self, connection: Connection, grid: Grid, now_s: float) -> None:
        self.now_s = now_s
        missing = backfill_state.read(connection)
        self.doubts = (
            [Doubt(missing.sentence(), math.inf)] if missing else []
        )  # they hold for every feeder
        columns: list[Any] = [
            column for column in schema.pump.c if column.name not in _SKIPPED_COLUMNS
        ]
        columns.append(audit_flags.current_excess_kwh(now_s))
        retired = is_retired(schema.pump.c).label("retired")
        result = connection.execute(
            stored_forecasts.latest(
                *columns,
                retired,
                schema.stored_forecast.c.numbers,
                schema.stored_forecast.c.correction,
            )
        )
        # A named tuple's fields are ten times as quick to read as a row's.
        make = namedtuple("Pump", list(result.keys()))._make  # type: ignore[attr-defined]
        rows: list[Any] = list(map(make, result.all()))
        self.successors = renames.successors(connection)
        # The pumps are sorted here, since PostgreSQL's order would depend on its locale.
        self.pumps = sorted(
            (row for row in rows if row.id not in self.successors), key=lambda pump: pump.id
        )
        self.unused = kept_forecasts.read(connection)  # newer forecasts, by their pumps' ids
        self.implausible_sizes = implausible_sizes([pump.numbers for pump in self.pumps])
        self.newest_s = max((pump.issued_s for pump in self.pumps), default=0)
        self.all_silent = all(now_s > pump.silent_s for pump in self.pumps)
        self.newest_month = max((pump.first_month for pump in self.pumps), default="")
        ids = {row.id for row in rows}
        outdated = {
            id: name for id, name in rejected.outdated_pumps(connection).items() if id not in ids
        }
        self._overrides, self.unknown_ids = self._match_overrides(grid, {*ids, *outdated})
        self.states = [self._state(pump) for pump in self.pumps]
        self.keys: list[str] = []  # of each pump's feeder
        self.names = dict(grid.names)
        self.pumps_by_feeder: dict[str, list[int]] = defaultdict(list)
        self.meters_by_feeder: dict[str, list[int]] = {}  # the one that counts first
        for index, pump in enumerate(self.pumps):
            name = self._overrides.get(pump.id, pump.feeder)
            self.keys.append(key := feeder_key(name))
            self.names.setdefault(key, name or "")
            if self.states[index] == "retired":
                continue
            if is_whole_feeder(pump.numbers):
                self.meters_by_feeder.setdefault(key, []).append(index)
                self.pumps_by_feeder.setdefault(key, [])
            else:
                self.pumps_by_feeder[key].append(index)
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
        return sorted(index for each in below for index in self.pumps_by_feeder.get(each, ()))

    def meters_below(self, key: str) -> list[int]:
        """Return the indices of the whole feeders' meters on an asset and on all below it."""
        below = self.grid.tree.subtree(key)
        return [index for each in below for index in self.meters_by_feeder.get(each, ())]

    def unreported_below(self, key: str) -> list[str]:
        """Return the ids of the listed pumps without a forecast on an asset and on all below it."""
        return [id for each in self.grid.tree.subtree(key) for id in self.unreported.get(each, ())]

    def packed(self, indices: list[int]) -> Packed:
        """Return a copy of those pumps' packed forecasts, with the drops that were accepted."""
        pumps = [self.pumps[index] for index in indices]
        packed = joined(pump.numbers for pump in pumps)
        return with_accepted_drops(packed, [pump.accepted_drop_s for pump in pumps])

    def corrections(self, indices: list[int]) -> list[Correction]:
        """Return what those pumps' latest readings say of the coming hours, if anything."""
        stored = (self.pumps[index].correction for index in indices)
        return [Correction.unpacked(each) for each in stored if each]

    def listed_ids(self, keys: list[str]) -> dict[str, list[str]]:
        """Return the pumps' ids on each of these feeders, if the operator's table moves any."""
        return {
            key: [
                self.pumps[index].id
                for listed in (self.meters_by_feeder, self.pumps_by_feeder)
                for index in listed.get(key, [])
            ]
            for key in (keys if self._overrides else [])
        }

    def is_quiet(self, index: int) -> bool:
        """Return whether a pump or a meter has long had no reading."""
        pump = self.pumps[index]
        # Meter data comes late, so it is quiet only against the batch that it came with.
        now_s = pump.issued_s if pump.source == "meter" else self.now_s
        if newer := self.unused.get(pump.id):
            now_s = max(now_s, parse_time(newer.issued_at)[0])
        return bool(now_s - pump.reading_s > _QUIET_S)

    def implausible(self, index: int) -> ImplausibleSize | None:
        """Return what is wrong with a pump's size, by its forecast or by its gateway's account."""
        return self.implausible_sizes.get(index, self.pumps[index].implausible)

    def rows(self, indices: list[int]) -> list[PumpRow]:
        """Return those pumps as the report lists them."""
        packed = self.packed(indices)
        year_kwh = packed["months"]["mean_kwh"].sum(axis=1).round(2).tolist()
        further = packed["design_cold_peak_kw"].tolist(), packed["fault"].tolist()
        return list(map(self._row, indices, year_kwh, *further))

    def _row(
        self, index: int, year_kwh: float, design_cold_peak_kw: float, fault: bytes
    ) -> PumpRow:
        pump = self.pumps[index]
        key = self.keys[index]
        is_flagged = pump.flagged_kwh is not None
        since_s = {"silent": pump.issued_s, "stale": pump.reading_s}.get(self.states[index])
        return PumpRow(
            pump_id=pump.id,
            feeder=self.names[key] if key else None,
            gateway_id=pump.gateway_id,
            source=pump.source,
            issued_at=iso(pump.issued_s),
            last_reading_at=iso(pump.reading_s) if pump.reading_s else None,
            state=self.states[index],
            year_kwh=year_kwh,
            design_cold_peak_kw=design_cold_peak_kw,
            flagged_month=pump.flagged_month if is_flagged else None,
            excess_kwh=pump.flagged_kwh,
            implausible=self.implausible(index),
            flagged_since=pump.flagged_since if is_flagged else None,
            stale_since=iso(since_s) if since_s else None,
            finding=fault.decode() or ("worse" if pump.id in self.unused else None),
            returns_at=iso(pump.returns_s) if pump.retired and self._is_live(pump) else None,
            whole_feeder=is_whole_feeder(pump.numbers),
        )

    def _usable_meters(self) -> dict[str, int]:
        """Return the meter that stands for each asset: the largest that has sound readings."""

        def rank(index: int) -> tuple[bool, float]:
            (meter,) = self.packed([index])
            is_usable = self.pumps[index].sound_days and not meter["rests_on_prior"]
            return not is_usable, -meter["design_cold_peak_kw"]

        for indices in self.meters_by_feeder.values():
            indices.sort(key=rank)
        return {key: best for key, (best, *_) in self.meters_by_feeder.items() if not rank(best)[0]}

    def _match_overrides(self, grid: Grid, ids: set[str]) -> tuple[dict[str, str], list[str]]:
        """Return the operator's feeder for each pump id, and the listed ids that match no pump.

        A listed id may be a former one, or be in another letter case if only one pump fits it.
        """
        if not grid.feeders:
            return {}, []
        alike = Counter(id.casefold() for id in ids)
        by_folded = {id.casefold(): id for id in ids if alike[id.casefold()] == 1}
        found = {}
        unknown = []
        for typed, name in grid.feeders.items():
            if typed not in ids and typed.casefold() not in by_folded:
                unknown.append(typed)
            elif name and typed in ids:
                found[typed] = name
            elif name:
                found.setdefault(by_folded[typed.casefold()], name)
        for old, present in sorted(self.successors.items()):
            if old in found:
                found.setdefault(present, found[old])
        return found, unknown

    def _is_live(self, pump: Row[Any]) -> bool:
        is_silent = self.now_s > pump.silent_s
        return bool(pump.source == "gateway" and pump.status == "live" and not is_silent)

    def _state(self, pump: Row[Any]) -> State:
        if pump.retired:
            return "retired"
        if pump.source == "meter":
            return "meter_data" if pump.reading_s else "no_readings"
        return "silent" if self.now_s > pump.silent_s else pump.status
