"""Works out how much load the flaws in each pump's evidence may hide.

Every pump that is known in any way has an entry, unless its figures rest on sound readings of a
recent harsh season. The sizes are judgements. docs/models/evidence.md gives how often they let a
false "ok" through, and how often they withhold a true one.
"""

import math
import shlex
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from heatcast.core.arrays import Floats
from heatcast.core.findings import CAUSES, UNKNOWN_CAUSE
from heatcast.core.message import STALE_AFTER_S
from heatcast.core.plural import counted, first_few
from heatcast.core.timestamps import DAY_S
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.operator.db import claims, dataset_gaps, heartbeat
from heatcast.operator.db.packed import Packed, is_whole_feeder, loads_of
from heatcast.operator.db.schema import erased_load
from heatcast.operator.planning.temperatures import WORST_GUESS_C
from heatcast.operator.planning.typical import is_off_in_frost, is_too_small
from heatcast.operator.report.measured_loads import measured_loads
from heatcast.operator.report.meters.coverage import Counted, unseen_pumps
from heatcast.operator.report.roster import Roster
from heatcast.operator.report.unheard import unheard_pumps
from heatcast.operator.views.feeder import Doubt, ErasedLoad

_MARGIN = 1.25  # A pump adds about this multiple of its busiest hour to a planning peak.
# It adds this multiple if it outweighs its neighbours, or if that hour was a mild one.
_WIDE_MARGIN = 1.6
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

    def doubts(self, key: str, counted: Counted) -> list[Doubt]:
        """Return all that may be hidden on this asset and below it, but for weather and meters."""
        roster = self._roster
        indices = [*counted.meters, *roster.pumps_below(key)]
        doubts = [*roster.doubts, *roster.grid.doubts_about(key)]
        if {roster.pumps[index].source for index in indices} != {"meter"}:
            doubts += self._stopped_collector
        doubts += _grouped(self._entries(counted.pumps, counted.unreported))
        doubts += self._erased(key)
        for ids, doubt in self._unread_files:
            doubts += [doubt] * any(roster.pumps[index].id in ids for index in indices)
        if key not in roster.grid.listed:
            return doubts
        if key not in roster.meters:
            return doubts + self._from_anywhere
        # Wherever they are, its meter has seen them, unless they are new.
        new = unseen_pumps(roster, roster.meters[key], self._stray_pumps)
        new_ids = {roster.pumps[index].id for index in new}
        return doubts + _grouped(e for e in self._unplaced if e.pump_id in new_ids)

    def whole_loads_kw(self, ids: Container[str]) -> dict[str, float]:
        """Return the most that these pumps add to each feeder, by its key. "" is any feeder."""
        roster = self._roster
        found: dict[str, float] = defaultdict(float)
        for key, everyone in roster.pumps_by_feeder.items():
            indices = [index for index in everyone if roster.pumps[index].id in ids]
            unreported = [id for id in roster.unreported.get(key, ()) if id in ids]
            meters = [i for i in roster.meters_by_feeder.get(key, ()) if roster.pumps[i].id in ids]
            if not ((devices := indices + meters) or unreported):
                continue
            measured = measured_loads(self._connection, roster, devices)
            for index, kw in zip(devices, _most_added_kw(roster.packed(devices)), strict=True):
                seen_kw = np.nanmax(measured[index].kw, initial=0) if index in measured else 0
                found[key] += float(max(kw, _WIDE_MARGIN * seen_kw))
            found[key] += self._typical_kw * len(unreported)
            found[key] += sum(entry.hidden_kw for entry in self._entries(indices, unreported))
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
        heard_s = [pump.issued_s for pump in roster.pumps if pump.source == "gateway"]
        silent_s = roster.now_s - max([*heard_s, heartbeat.read(self._connection)])
        if not heard_s or silent_s <= STALE_AFTER_S:
            return []
        days = counted(int(silent_s // DAY_S), "day")
        text = f"The collector has not run for {days}, so new pumps are missing. Start it again."
        return [Doubt(text, math.inf)]

    @cached_property
    def _dataset_gaps(self) -> list[dataset_gaps.DatasetGaps]:
        return dataset_gaps.read(self._connection)

    @cached_property
    def _unread_files(self) -> list[tuple[set[str], Doubt]]:
        """Return a doubt for each dataset with a file that could not be read, with its ids."""
        return [
            (gaps.pump_ids, Doubt(f"{cause}. Mend or remove it, and run batch again.", math.inf))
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
        for key in roster.pumps_by_feeder.keys() - roster.grid.listed:
            indices, unreported = roster.pumps_by_feeder[key], roster.unreported.get(key, [])
            ids = [*(roster.pumps[index].id for index in indices), *unreported]
            counted_kw = [
                *_most_added_kw(roster.packed(indices)),
                *[self._typical_kw] * len(unreported),
            ]
            hidden_kw = dict(zip(ids, counted_kw, strict=True))
            for entry in self._entries(indices, unreported):
                hidden_kw[entry.pump_id] += entry.hidden_kw
            entries += [Entry(pump_id, "stray", kw) for pump_id, kw in hidden_kw.items()]
        return [*entries, *self._unheard]

    @cached_property
    def _unheard(self) -> list[Entry]:
        entries = []
        unheard = list(unheard_pumps(self._connection, self._roster, self._dataset_gaps))
        unknown_kw = self._typical_kw * (1 + self._unknown_factor(len(unheard)))
        for pump_id, reason, measured_kw in unheard:
            kw = unknown_kw if measured_kw is None else _WIDE_MARGIN * measured_kw
            entries.append(Entry(pump_id, reason, max(kw, self._typical_kw)))
        return entries

    def _entries(self, indices: Sequence[int], unreported: Sequence[str]) -> Iterator[Entry]:
        """Yield the entries of one feeder's pumps."""
        roster = self._roster
        packed = roster.packed(list(indices))
        pumps = [roster.pumps[index] for index in indices]
        unread = np.array([not pump.reading_s for pump in pumps], bool) | packed["rests_on_prior"]
        unseasoned = ~(roster.now_s - packed["harsh_season_s"] < _HARSH_SEASON_LASTS_S)
        unheated = is_off_in_frost(packed)
        ignorance = np.where(unread | unheated, 1, _WITHOUT_A_HARSH_SEASON * unseasoned)
        factor = self._unknown_factor(int(np.count_nonzero(ignorance)) + len(unreported))
        yield from (Entry(id, "no_forecast", factor * self._typical_kw) for id in unreported)

        too_small = is_too_small(packed)
        own_kw = _busiest_kw(packed)
        usual_kw = np.fmax(_described_kw(packed), own_kw)
        unknown_kw = factor * ignorance * usual_kw
        unknown_for = np.select([unread, unheated], ["no_readings", "unheated"], "no_harsh_season")
        unshaped = ~packed["own_shape"]
        unshaped_kw = _WITHOUT_HOURS * own_kw * unshaped / math.sqrt(max(unshaped.sum(), 1))
        large_kw = _LARGE_PUMP * np.fmax(_described_kw(packed), self._typical_kw)
        # A fault may have shrunk the forecast, so what it hides is measured by a usual pump too.
        share, sound_kw = packed["hidden_share"], np.maximum(usual_kw, _LEAST_USUAL_KW)
        faulty_kw = share * sound_kw + np.minimum(share, 1) * (sound_kw - own_kw)
        most_kw = packed["loads"]["nameplate_kw"][:, 0]
        for row, (index, pump) in enumerate(zip(indices, pumps, strict=True)):
            hidden_kw = {
                str(unknown_for[row]): unknown_kw[row],
                "no_hours": unshaped_kw[row],
                packed["fault"][row].decode(): faulty_kw[row],
                "quiet": _QUIET_SHARE * own_kw[row] * roster.is_quiet(index),
            }
            if too_small[row]:
                hidden_kw = {"too_small": large_kw[row]}
            elif index in roster.implausible_sizes:
                hidden_kw = {"too_large": own_kw[row]}
            # These are all doubts about one pump's size, so only the largest counts.
            reason = max(hidden_kw, key=hidden_kw.__getitem__)
            if (kw := min(hidden_kw[reason], most_kw[row] - own_kw[row] / _MARGIN)) > 0:
                yield Entry(pump.id, reason, kw)
            yield from self._other_claims(pump.id, packed["design_cold_peak_kw"][row])

    def _other_claims(self, pump_id: str, counted_kw: float) -> Iterator[Entry]:
        """Yield what another gateway, or the other source, says of a pump that is counted once."""
        for claim in self._claims.get(pump_id, ()):
            claimed_kw = claim.peak_kw or 0
            if claim.is_rival:
                yield Entry(pump_id, "shared_id", max(_MARGIN * claimed_kw, self._typical_kw))
            elif claimed_kw > _AGREEING_FACTOR * counted_kw + _HOUSEHOLD_KW * claim.whole_house:
                yield Entry(pump_id, "meter_disagrees", _WIDE_MARGIN * (claimed_kw - counted_kw))

    @cached_property
    def _claims(self) -> dict[str, list[claims.OtherClaim]]:
        return claims.other_claims(self._connection, self._roster.now_s)

    @cached_property
    def _typical_kw(self) -> float:
        usual_kw = np.fmax(_busiest_kw(self._typical), _described_kw(self._typical))
        return max(float(usual_kw[0]), _LEAST_USUAL_KW)

    @cached_property
    def _read_pumps(self) -> int:
        return sum(bool(p.reading_s) and not is_whole_feeder(p.numbers) for p in self._roster.pumps)

    def _unknown_factor(self, pumps: int) -> float:
        """Return how many times its usual load each of so many unknown pumps may hide."""
        pumps = max(pumps, 1)
        shared = _SHARED / math.sqrt(1 + max(self._read_pumps - pumps, 0))
        return _OUTLIER / pumps + _SCATTER / math.sqrt(pumps) + shared


def _busiest_kw(packed: Packed, harsher_c: Floats | float = 0) -> Floats:
    """Return what each pump adds to a planning peak, from its design days or harsher ones."""
    if not len(packed):
        return np.zeros(0)
    temp_c = packed["design"]["temp_c"] + harsher_c * np.array([COLD, HOT])
    return np.asarray(_MARGIN * loads_of(packed).day_kw(temp_c).max(axis=(1, 2)))


def _most_added_kw(packed: Packed) -> Floats:
    """Return the most that each pump adds to a feeder whose figures leave it out.

    It may outweigh its neighbours there, and its design day may be a guess or a mistake.
    """
    harsher_c = np.maximum(Z_90 * packed["design"]["sd_c"], WORST_GUESS_C)
    return _WIDE_MARGIN / _MARGIN * _busiest_kw(packed, harsher_c)


def _described_kw(packed: Packed) -> Floats:
    """Return the same for a usual pump of each description, or NaN if that is not known."""
    demand = np.maximum(1 - packed["design"]["temp_c"][:, 0] / 14, 1)  # against that at 0 °C
    return np.asarray(_MARGIN * packed["described_kw"] * demand)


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
