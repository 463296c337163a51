"""Works out how much load the flaws in each pump's evidence may hide.

Every pump that is known in any way has an entry, unless its figures rest on sound readings of a
recent harsh season. The sizes are judgements. docs/models/evidence.md gives how often they let a
false "ok" through, and how often they withhold a true one.
"""

import math
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.findings import CAUSES, UNKNOWN_CAUSE
from heatcast.core.message import STALE_AFTER_S
from heatcast.core.plural import counted, first_few
from heatcast.core.timestamps import DAY_S
from heatcast.operator.db import claims, dataset_gaps, heartbeat
from heatcast.operator.db.packed import Packed
from heatcast.operator.db.schema import erased_load
from heatcast.operator.planning import sizes
from heatcast.operator.report.meters.coverage import Counted, unseen_pumps
from heatcast.operator.report.pumps.measured_loads import measured_loads
from heatcast.operator.report.pumps.members import Members
from heatcast.operator.report.pumps.pump_table import Objects
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.report.unheard import unheard_pumps
from heatcast.operator.views.feeder import Doubt, ErasedLoad

# Among pumps of unknown size, one may be this many usual ones too large. All of them scatter by the
# second figure, and are off together by the third, until the fleet's other pumps show otherwise.
_OUTLIER, _SCATTER, _SHARED = 2.2, 0.8, 1.5
_WITHOUT_A_HARSH_SEASON = 0.4  # of the doubt about a pump without any readings
# Daily totals hide a heater's short runs. That is this share of one pump's load, and evens out.
_WITHOUT_HOURS = 0.35
_HARSH_SEASON_LASTS_S = 2 * 365 * DAY_S
_QUIET_SHARE = 0.25  # of its load, by which a pump may have grown unseen
# Meters with a ratio are on large pumps, so one that reads too little hides so many usual ones.
_LARGE_PUMP = 3
# A wrong latitude shrinks a pump's description too, so a house's pump is never taken for less.
_LEAST_USUAL_KW = 3.0
# Two sources of one pump agree if they differ by less than this factor, and a household's kW.
_AGREEING_FACTOR, _HOUSEHOLD_KW = 1.25, 1.5

# Each says what the figures rest on, and gives the cure.
_REASONS = {
    "no_readings": ("without readings", "Get their readings, or give their nameplates."),
    "no_forecast": ("without a forecast", "Connect them, or take them off --feeders."),
    "no_harsh_season": ("not read in a winter of the last two years", "Add such readings."),
    "unheated": ("with hardly any load in a frost", "Check the meters, or retire them."),
    "no_hours": ("with daily readings only", "Get hourly ones, or give their nameplates."),
    "quiet": ("without a reading for 45 days", "Repair or retire them."),
    "too_small": ("far smaller than described", "Check the meters' ratios, or retire them."),
    "too_large": (
        "far larger than a building's, and counted as typical",
        "Correct the unit, mark a feeder's meter as whole_feeder, or make them other load.",
    ),
    "shared_id": ("whose id another gateway uses too", "Rename one of them."),
    "meter_disagrees": (
        "whose gateway and meter data disagree",
        "Check that the gateway measures every phase and the heater.",
    ),
    "stray": (
        "on no feeder that the capacities list",
        "Name their feeders, and list those, even with a blank capacity.",
    ),
    "only_health": ("whose gateway has sent no forecast", "Run heatcast check there."),
    "rejected": ("whose forecast was rejected", "Mend the gateway, or clear its topic."),
    "unlisted": ("with readings, but not in devices.csv", "List them, or leave their rows out."),
}


class Entry(NamedTuple):
    """Says what one pump's figures rest on, and how much load that may hide."""

    pump_id: str
    reason: str  # a key of `_REASONS`, or the cause of a finding
    hidden_kw: float


class Ledger:
    """Gives each feeder's doubts about its pumps. `typical` stands for a pump of unknown size."""

    def __init__(self, connection: Connection, roster: Roster, typical: Packed) -> None:
        self._connection = connection
        self._roster = roster
        self._typical = typical

    def doubts(self, counted: Mapping[str, Counted]) -> dict[str, list[Doubt]]:
        """Return all that may be hidden on each asset and below it, but for weather and meters."""
        roster, assets = self._roster, counted.values()
        entries = self._entries([each.pumps for each in assets], [e.unreported for e in assets])
        below = Members([each.below for each in assets])
        is_all_metered = (below.count(roster.pumps.from_meter) == below.sizes) & (below.sizes > 0)
        unread = [(below.count(flags) > 0, doubt) for flags, doubt in self._unread_files]
        return {
            key: [
                *roster.doubts,
                *roster.grid.doubts_about(key),
                *(() if is_all_metered[row] else self._stopped_collector),
                *_grouped(entries[row]),
                *self._erased(key),
                *(doubt for has, doubt in unread if has[row]),
                *self._from_elsewhere(key),
            ]
            for row, key in enumerate(counted)
        }

    def _from_elsewhere(self, key: str) -> list[Doubt]:
        """Return the doubts about the pumps that could be on this asset, as on any."""
        roster = self._roster
        if key not in roster.grid.listed:
            return []
        if key not in roster.meters:
            return self._from_anywhere
        # Wherever they are, its meter has seen them, unless they are new.
        new_ids = set(roster.pumps.id[unseen_pumps(roster, roster.meters[key], self._stray_pumps)])
        return _grouped(
            [each for each in self._unplaced if each.pump_id in new_ids] if new_ids else []
        )

    def whole_loads_kw(self, ids: Collection[str]) -> dict[str, float]:
        """Return the most that these pumps add to each feeder, by its key. "" is any feeder."""
        roster, is_chosen = self._roster, self._roster.flags_of(ids).tolist()
        found: dict[str, float] = defaultdict(float)
        for key, everyone in roster.pumps_by_feeder.items():
            indices = [index for index in everyone if is_chosen[index]]
            unreported = [id for id in roster.unreported.get(key, ()) if id in ids]
            meters = [index for index in roster.meters_by_feeder.get(key, ()) if is_chosen[index]]
            if not ((devices := indices + meters) or unreported):
                continue
            measured = measured_loads(self._connection, roster, devices)
            for index, kw in zip(devices, roster.pumps.most_added_kw[devices], strict=True):
                seen_kw = np.nanmax(measured[index].kw, initial=0) if index in measured else 0
                found[key] += float(max(kw, sizes.WIDE_MARGIN * seen_kw))
            found[key] += self._typical_kw * len(unreported)
            found[key] += sum(each.hidden_kw for each in self._entries([indices], [unreported])[0])
        for entry in self._unheard:
            if entry.pump_id in ids:
                found[""] += entry.hidden_kw
        return found

    def _erased(self, key: str) -> list[Doubt]:
        """Return a doubt for the erased pumps on an asset or below it, or on no listed one."""
        grid = self._roster.grid
        below = grid.tree.subtree(key) if self._erased_kw else []
        return [
            ErasedLoad(
                f"Erased pumps on {self._roster.names.get(each, each) or 'no known feeder'} may "
                f"still draw {kw:,} kW. If they are gone, or counted as other load, run "
                f"heatcast erase --drop-load {shlex.quote(each)}.",
                kw,
            )
            for each, kw in self._erased_kw.items()
            if each in below or (key in grid.listed and each not in grid.listed)
        ]

    @cached_property
    def _erased_kw(self) -> dict[str, int]:
        return dict(sorted(map(tuple, self._connection.execute(erased_load.select()))))

    @cached_property
    def _stopped_collector(self) -> list[Doubt]:
        roster = self._roster
        heard_s = roster.pumps.issued_s[~roster.pumps.from_meter]
        silent_s = roster.now_s - heard_s.max(initial=heartbeat.read(self._connection))
        if not len(heard_s) or silent_s <= STALE_AFTER_S:
            return []
        days = counted(int(silent_s // DAY_S), "day")
        text = f"The collector has not run for {days}, so new pumps are missing. Start it again."
        return [Doubt(text, math.inf)]

    @cached_property
    def _dataset_gaps(self) -> list[dataset_gaps.DatasetGaps]:
        return dataset_gaps.read(self._connection)

    @cached_property
    def _unread_files(self) -> list[tuple[Flags, Doubt]]:
        """Return a doubt for each dataset with a file that could not be read, with its pumps."""
        return [
            (
                self._roster.flags_of(gaps.pump_ids),
                Doubt(f"{cause}. Mend or remove it, and run batch again.", math.inf),
            )
            for gaps in self._dataset_gaps
            for cause in gaps.unreadable_files[:1]
        ]

    @cached_property
    def _stray_pumps(self) -> list[int]:
        by_feeder = self._roster.pumps_by_feeder
        return [
            index for key in by_feeder.keys() - self._roster.grid.listed for index in by_feeder[key]
        ]

    @cached_property
    def _from_anywhere(self) -> list[Doubt]:
        return _grouped(self._unplaced)

    @cached_property
    def _unplaced(self) -> list[Entry]:
        """Return the entries of pumps that could be on any feeder, with all of their load."""
        roster = self._roster
        entries = []
        keys = sorted(roster.pumps_by_feeder.keys() - roster.grid.listed)
        strays = [roster.pumps_by_feeder[key] for key in keys]
        listed = [roster.unreported.get(key, []) for key in keys]
        for indices, unreported, own in zip(
            strays, listed, self._entries(strays, listed), strict=True
        ):
            counted_kw = roster.pumps.most_added_kw[indices].tolist()
            hidden_kw = dict(zip(roster.pumps.id[indices].tolist(), counted_kw, strict=True))
            hidden_kw |= dict.fromkeys(unreported, self._typical_kw)
            for entry in own:
                hidden_kw[entry.pump_id] += entry.hidden_kw
            entries += [Entry(pump_id, "stray", kw) for pump_id, kw in hidden_kw.items()]
        return [*entries, *self._unheard]

    @cached_property
    def _unheard(self) -> list[Entry]:
        entries = []
        unheard = list(unheard_pumps(self._connection, self._roster, self._dataset_gaps))
        unknown_kw = self._typical_kw * (1 + float(self._unknown_factor(np.array(len(unheard)))))
        for pump_id, reason, measured_kw in unheard:
            kw = unknown_kw if measured_kw is None else sizes.WIDE_MARGIN * measured_kw
            entries.append(Entry(pump_id, reason, max(kw, self._typical_kw)))
        return entries

    def _entries(
        self, indices: Sequence[Sequence[int]], unreported: Sequence[Sequence[str]]
    ) -> list[list[Entry]]:
        """Return the entries of some feeders, from the pumps and the unreported ids of each."""
        pumps, members = self._roster.pumps, Members(indices)
        unknown = members.count(self._ignorance > 0) + list(map(len, unreported))
        factors = self._unknown_factor(unknown.astype(np.int64))
        found = [
            [Entry(id, "no_forecast", factor * self._typical_kw) for id in ids]
            for factor, ids in zip(factors.tolist(), unreported, strict=True)
        ]
        is_flawed = self._is_flawed[members.pump]
        some, owner = members.pump[is_flawed], members.owner[is_flawed]
        unshaped = members.count(~pumps.own_shape)
        reasons, hidden_kw = self._hidden_kw(some, factors[owner], unshaped[owner])
        hides = hidden_kw > 0
        columns = (each[hides].tolist() for each in (pumps.id[some], reasons, hidden_kw))
        for row, entry in zip(owner[hides].tolist(), map(Entry, *columns), strict=True):
            found[row].append(entry)
        is_claimed = self._roster.flags_of(self._claims)[members.pump]
        for row, index in zip(members.owner[is_claimed], members.pump[is_claimed], strict=True):
            found[row] += self._other_claims(pumps.id[index], pumps.design_cold_peak_kw[index])
        return found

    @cached_property
    def _ignorance(self) -> Floats:
        """Return the doubt about each pump's size, as a share of that without any readings."""
        pumps, now_s = self._roster.pumps, self._roster.now_s
        unseasoned = ~(now_s - pumps.harsh_season_s < _HARSH_SEASON_LASTS_S)
        is_unknown = (pumps.reading_s == 0) | pumps.rests_on_prior | pumps.is_off_in_frost
        return np.where(is_unknown, 1, _WITHOUT_A_HARSH_SEASON * unseasoned)

    @cached_property
    def _is_flawed(self) -> Flags:
        """Flag the pumps that have any of the flaws that `_hidden_kw` weighs."""
        pumps = self._roster.pumps
        is_doubted = (self._ignorance > 0) | (pumps.hidden_share > 0) | self._roster.is_quiet
        return is_doubted | ~pumps.own_shape | pumps.is_too_small | pumps.has_implausible_size

    def _hidden_kw(self, some: Ints, factor: Floats, unshaped: Ints) -> tuple[Objects, Floats]:
        """Return some pumps' main flaws, and the kW that these hide.

        Each pump's feeder has that `_unknown_factor`, and so many pumps without hourly readings.
        """
        pumps = self._roster.pumps
        own_kw, described_kw = pumps.busiest_kw[some], pumps.described_kw[some]
        usual_kw = np.fmax(described_kw, own_kw)
        # A fault may have shrunk the forecast, so what it hides is measured by a usual pump too.
        share, sound_kw = pumps.hidden_share[some], np.maximum(usual_kw, _LEAST_USUAL_KW)
        kinds_kw = {
            "no_harsh_season": factor * self._ignorance[some] * usual_kw,
            "no_hours": _WITHOUT_HOURS
            * own_kw
            * ~pumps.own_shape[some]
            / np.sqrt(unshaped.clip(1)),
            "fault": share * sound_kw + np.minimum(share, 1) * (sound_kw - own_kw),
            "quiet": _QUIET_SHARE * own_kw * self._roster.is_quiet[some],
        }
        # These are all doubts about one pump's size, so only the largest counts.
        all_kw = np.array(list(kinds_kw.values()))
        kind, kw = all_kw.argmax(axis=0), all_kw.max(axis=0)
        reasons = np.where(kind == 2, pumps.fault[some], np.array(list(kinds_kw), object)[kind])
        is_unread = (pumps.reading_s[some] == 0) | pumps.rests_on_prior[some]
        reasons[(kind == 0) & pumps.is_off_in_frost[some]] = "unheated"
        reasons[(kind == 0) & is_unread] = "no_readings"
        large_kw = _LARGE_PUMP * np.fmax(described_kw, self._typical_kw)
        for reason, flags, size_kw in (
            ("too_large", pumps.has_implausible_size[some], own_kw),
            ("too_small", pumps.is_too_small[some], large_kw),
        ):
            reasons[flags], kw[flags] = reason, size_kw[flags]
        return reasons, np.minimum(kw, pumps.nameplate_kw[some] - own_kw / sizes.MARGIN)

    def _other_claims(self, pump_id: str, counted_kw: float) -> Iterator[Entry]:
        """Yield what another gateway, or the other source, says of a pump that is counted once."""
        for claim in self._claims.get(pump_id, ()):
            claimed_kw = claim.peak_kw or 0
            if claim.is_rival:
                yield Entry(pump_id, "shared_id", max(sizes.MARGIN * claimed_kw, self._typical_kw))
            elif claimed_kw > _AGREEING_FACTOR * counted_kw + _HOUSEHOLD_KW * claim.whole_house:
                yield Entry(
                    pump_id, "meter_disagrees", sizes.WIDE_MARGIN * (claimed_kw - counted_kw)
                )

    @cached_property
    def _claims(self) -> dict[str, list[claims.OtherClaim]]:
        return claims.other_claims(self._connection, self._roster.now_s, self._roster.rivals)

    @cached_property
    def _typical_kw(self) -> float:
        usual_kw = np.fmax(sizes.busiest_kw(self._typical), sizes.described_kw(self._typical))
        return max(float(usual_kw[0]), _LEAST_USUAL_KW)

    def _unknown_factor(self, pumps: Ints) -> Floats:
        """Return how many times its usual load each of so many unknown pumps may hide."""
        fleet = self._roster.pumps
        read = np.count_nonzero((fleet.reading_s > 0) & ~fleet.whole_feeder)
        pumps = np.maximum(pumps, 1)
        shared = _SHARED / np.sqrt(1 + np.maximum(read - pumps, 0))
        return np.asarray(_OUTLIER / pumps + _SCATTER / np.sqrt(pumps) + shared)


def _grouped(entries: Iterable[Entry]) -> list[Doubt]:
    """Return a doubt for each reason, which names its pumps, the most doubtful first."""
    by_reason: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda each: (-each.hidden_kw, each.pump_id)):
        by_reason[entry.reason].append(entry)
    doubts = []
    for reason, some in by_reason.items():
        cause = CAUSES.get(reason, UNKNOWN_CAUSE)
        what, cure = _REASONS.get(reason) or (f"whose readings {cause.text}", cause.cure)
        kw = float(sum(each.hidden_kw for each in some))
        ids = list(dict.fromkeys(each.pump_id for each in some))
        text = f"{counted(len(ids), 'pump')} {what} may hide {kw:,.1f} kW: {first_few(ids)}. {cure}"
        doubts.append(Doubt(text, round(kw, 3)))
    return doubts
