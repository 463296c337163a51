"""Works out how much load the flaws of whole feeders' meters may hide. The sizes are judgements."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from heatcast.core.batching import in_parts
from heatcast.core.findings import CAUSES, UNKNOWN_CAUSE
from heatcast.core.plural import first_few
from heatcast.core.timestamps import DAY_S
from heatcast.operator.db.packed import Packed
from heatcast.operator.planning import sizes
from heatcast.operator.planning.other_load_rise import beyond_balance_c, needs_season
from heatcast.operator.planning.sums import Sums
from heatcast.operator.report.meters.coverage import Counted, counted_for, unseen_pumps
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.feeder import Doubt

_SEASON_LASTS_S = 2 * 365 * DAY_S
# These are shares of the meter's own peak.
_QUIET_SHARE, _OLD_SEASON_SHARE, _DAILY_SHARE = 0.25, 0.5, 2.0
_SHARE_PER_SEASON_C = 0.3  # for each degree by which a short season heats or cools
# Current transformers have ratios from 40, so a full feeder read without its own shows this much.
_LEAST_SHARE_OF_CAPACITY = 0.025
_DISAGREEING_FACTOR = 1.25
_MOST_OVERLOAD = 1.5  # times its capacity, that an asset of unknown load passes on to those above

# Each says what is wrong after "The meter of ...", and gives the cure.
_REASONS = {
    "no_readings": ("has no usable readings", "Mend them as `batch` says, or retire it."),
    "no_winter": ("has not been read in a winter", "Add such readings."),
    "no_summer": ("has not been read in a summer", "Add such readings."),
    "old_season": (
        "was last read in a winter or a summer over two years ago",
        "Add newer readings.",
    ),
    "quiet": ("has had no reading for 45 days", "Add newer readings."),
    "daily": ("has too few hourly readings", "Get hourly ones."),
    "too_small": ("reads under a fortieth of the capacity", "Check its ratio and its unit."),
    "below_its_parts": ("reads less than what is below it", "Check its ratio, and the parents."),
    "exports": ("has shown more export than the capacity", "Check that it can carry that."),
    "new_pumps": ("has seen no winter since some pumps were first read", "Add a later winter."),
    "second": ("is not the only one, and only the larger counts", "Retire or move one."),
    "missing": ("is missing, and no pump or other load is given", "Give a meter or other_load_kw."),
    "stray": (
        "is on no asset that the capacities list, and may be this one's",
        "Correct its feeder, or list that, even with a blank capacity.",
    ),
}


class _Flaw(NamedTuple):
    key: str  # of the asset
    reason: str  # a key of `_REASONS`, or the cause of a finding
    hidden_kw: float
    ids: tuple[str, ...] = ()  # of the meters or the pumps, where the asset does not tell them


class _Meter(NamedTuple):
    peak_kw: float
    # These are the degrees by which its winter heats and its summer cools, or infinity if by many.
    seasons_c: list[float]


class MeterDoubts:
    """Gives each asset's doubts about the meters that its load rests on."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._flaws: dict[str, list[_Flaw]] = {}

    def doubts(self, key: str, counted: Counted, parts: Sequence[Sums]) -> list[Doubt]:
        """Return the doubts about the meters on an asset and below it. `parts` are its sums."""
        roster = self._roster
        flaws = []
        for each in counted.assets:
            if each not in self._flaws:
                self._flaws[each] = [f for f in self._flaws_of(each) if f.hidden_kw > 0]
            most_kw = _MOST_OVERLOAD * roster.grid.capacities_kw.get(each, math.inf)
            flaws += [
                flaw._replace(hidden_kw=most_kw)
                if each != key and flaw.hidden_kw == math.inf
                else flaw
                for flaw in self._flaws[each]
            ]
        if key in roster.meters and (measured := parts[0].measured):
            export_kw = -measured.exact_load().hourly_kw.min()
            if export_kw > roster.grid.capacities_kw.get(key, math.inf):
                flaws.append(_Flaw(key, "exports", math.inf))
        elif key in roster.grid.listed and not self._is_measured(counted):
            flaws += self._strays
        return self._grouped(flaws)

    def _is_measured(self, counted: Counted) -> bool:
        """Return whether each of the assets has a meter, or else has assets below it."""
        roster = self._roster
        return all(e in roster.meters or e in roster.grid.tree.children for e in counted.assets)

    @cached_property
    def _strays(self) -> list[_Flaw]:
        """Return the largest of the meters on unlisted assets, since an asset has only one."""
        roster = self._roster
        strays = [
            _Flaw(key, "stray", self._meters[index].peak_kw)
            for key, index in roster.meters.items()
            if key not in roster.grid.listed
        ]
        return sorted(strays, key=lambda flaw: flaw.hidden_kw)[-1:]

    def _flaws_of(self, key: str) -> Iterator[_Flaw]:
        roster = self._roster
        meters = roster.meters_by_feeder.get(key, [])
        if key not in roster.meters:
            if meters:
                yield _Flaw(key, "no_readings", math.inf)
            elif self._has_no_evidence(key):
                yield _Flaw(key, "missing", math.inf)
            return
        # These are all doubts about one meter's size, so only the largest counts.
        yield _Flaw(key, *max(self._sizes_kw(key, meters[0]), key=lambda each: each[1]))
        if others := meters[1:]:
            others_kw = sum(self._meters[index].peak_kw or math.inf for index in others)
            yield _Flaw(key, "second", others_kw, tuple(roster.pumps.id[meters]))
        if not np.isnan(winter_s := float(roster.pumps.harsh_season_s[meters[0]])):
            below = roster.pumps_below(key)
            new = {*unseen_pumps(roster, meters[0], below, winter_s)}
            sized = roster.sized(sorted(new - {*unseen_pumps(roster, meters[0], below)}))
            kw = float(roster.pumps.design_cold_peak_kw[sized].sum())
            yield _Flaw(key, "new_pumps", kw, tuple(roster.pumps.id[sized]))

    @cached_property
    def _meters(self) -> dict[int, _Meter]:
        """Return what only the packed forecast says of each meter, by its index."""
        roster = self._roster
        indices = sorted(chain.from_iterable(roster.meters_by_feeder.values()))

        def read() -> list[_Meter]:
            return [each for some in in_parts(indices) for each in _meters_of(roster.packed(some))]

        found = roster.kept.get("meters", roster.versions[indices].tobytes(), read)
        return dict(zip(indices, found, strict=True))

    def _has_no_evidence(self, key: str) -> bool:
        """Return whether an asset only seems to be empty, among others that are measured."""
        roster, grid = self._roster, self._roster.grid
        is_empty = key in grid.assumed_empty and key not in roster.pumps_by_feeder
        is_below_a_meter = any(each in roster.meters for each in grid.tree.way_up(key))
        return is_empty and key not in grid.tree.children and not is_below_a_meter

    def _sizes_kw(self, key: str, index: int) -> Iterator[tuple[str, float]]:
        """Yield each reason for which a meter's forecast may be too low, with the kW."""
        roster, pumps = self._roster, self._roster.pumps
        peak_kw, seasons_c = self._meters[index]
        if peak_kw < _LEAST_SHARE_OF_CAPACITY * roster.grid.capacities_kw.get(key, 0):
            yield "too_small", math.inf
        if self._parts_kw(key) > _DISAGREEING_FACTOR * peak_kw:
            yield "below_its_parts", math.inf
        seasons = {"no_winter": pumps.harsh_season_s[index], "no_summer": pumps.summer_s[index]}
        for (reason, read_s), season_c in zip(seasons.items(), seasons_c, strict=True):
            share = _SHARE_PER_SEASON_C * season_c
            if np.isnan(read_s):
                yield reason, share if share == math.inf else share * peak_kw
            elif roster.now_s - read_s > _SEASON_LASTS_S:
                yield "old_season", min(share, _OLD_SEASON_SHARE) * peak_kw
        yield pumps.fault[index], float(pumps.hidden_share[index]) * peak_kw
        yield "daily", _DAILY_SHARE * peak_kw * (not pumps.own_shape[index])
        yield "quiet", _QUIET_SHARE * peak_kw * bool(roster.is_quiet[index])

    def _parts_kw(self, key: str) -> float:
        """Return the busiest mean hour of all that was read below a meter while it was."""
        roster = self._roster
        parts = [counted_for(roster, child) for child in roster.grid.tree.children.get(key, ())]
        pumps = [*roster.pumps_by_feeder[key], *(index for each in parts for index in each.pumps)]
        seen = roster.sized(sorted({*pumps} - {*unseen_pumps(roster, roster.meters[key], pumps)}))
        read = seen[roster.pumps.sound_days[seen] > 0].tolist()
        if not (indices := [*read, *(index for each in parts for index in each.meters)]):
            return 0.0

        def work_out() -> float:
            days_kw = (sizes.design_days_kw(roster.packed(some)) for some in in_parts(indices))
            return float(np.sum([kw.sum(axis=0) for kw in days_kw], axis=0).max())

        return roster.kept.get(("parts", key), roster.versions[indices].tobytes(), work_out)

    def _grouped(self, flaws: Iterable[_Flaw]) -> list[Doubt]:
        """Return a doubt for each reason, which names its assets, the most doubtful first."""
        by_reason: dict[str, list[_Flaw]] = defaultdict(list)
        for flaw in sorted(flaws, key=lambda each: (-each.hidden_kw, each.key)):
            by_reason[flaw.reason].append(flaw)
        doubts = []
        for reason, some in by_reason.items():
            cause = CAUSES.get(reason, UNKNOWN_CAUSE)
            what, cure = _REASONS.get(reason) or (f"has readings that {cause.text}", cause.cure)
            names = first_few([self._roster.names[each.key] for each in some])
            if ids := [id for each in some for id in each.ids]:
                what += f" ({first_few(ids)})"
            kw = float(sum(each.hidden_kw for each in some))
            size = "any load" if kw == math.inf else f"{kw:,.1f} kW"
            text = f"The meter of {'each of ' * (len(some) > 1)}{names} {what}"
            doubts.append(Doubt(f"{text}, which may hide {size}. {cure}", round(kw, 3)))
        return doubts


def _meters_of(packed: Packed) -> Iterator[_Meter]:
    normal_c = packed["months"]["normal_c"]
    seasons_c = np.where(needs_season(normal_c), np.inf, beyond_balance_c(normal_c).max(axis=1))
    return map(_Meter, sizes.meter_peak_kw(packed).tolist(), seasons_c.tolist())
