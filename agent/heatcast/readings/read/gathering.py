"""Gathers one meter's rows from its sources, in UTC and in time order."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import IO, NamedTuple

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import PLAUSIBLE_S, iso
from heatcast.readings.limits import tolerated
from heatcast.readings.read.cells import CLOCK, LINE, OFFSET, VALUES, Origin
from heatcast.readings.read.sorting import ROW, SortedRows
from heatcast.readings.read.sources import ReadOptions
from heatcast.readings.series import ColumnSpec, Series
from heatcast.tables.columns.times import Clocks
from heatcast.tables.time.clock_habits import ClockHabits
from heatcast.tables.time.local_times import (
    Change,
    beside_dated,
    filling_in_spring,
    near_a_change,
    to_utc,
    winter_time,
)


class Verdict(NamedTuple):
    """Says how a clock behaves, as all meters of an export show it together."""

    is_fixed: bool
    summed_passes: list[Change]


class Feed(NamedTuple):
    """Holds one meter's rows from one source."""

    origin: Origin
    blocks: Iterable[Floats]
    verdict: Verdict | None = None


@dataclass
class ColumnRows:
    """Holds a column's rows from all files, and its series so far."""

    rows: SortedRows
    series: Series


class Gathered(NamedTuple):
    columns: dict[tuple[ColumnSpec, str], ColumnRows]  # by the spec and the part of a sum
    origins: list[Origin]  # by each row's `source`


def gather(
    feeds: Callable[[], Iterator[Feed]], options: ReadOptions, scratch: IO[bytes] | None
) -> Gathered:
    """Return the feeds' rows, which are kept in `scratch`, or else in memory."""
    found = Gathered({}, [])
    signs = [_add(found, feed, options, scratch, in_winter_time=False) for feed in feeds()]
    # One logger's files share a header and a clock, though only one of them may show a change.
    fixed = {o.header for o, count in zip(found.origins, signs, strict=True) if count > 0}
    if fixed:
        if scratch:
            scratch.truncate(0)
        found = Gathered({}, [])
        for feed, count in zip(feeds(), signs, strict=True):
            _add(found, feed, options, scratch, feed.origin.header in fixed and count >= 0)
    return found


def refuse_false_utc(habits: ClockHabits, origin: Origin) -> None:
    """Raise InputFileError if times that are marked as UTC repeat the local clock's hour."""
    if change := habits.followed_change(autumn_only=True):
        raise InputFileError(
            f"{origin.path}: its times are marked as UTC, but repeat the hour from "
            f"{iso(change.from_s)}, as the local clocks do. Give --ignore-offsets if they are "
            "local, or else --timezone UTC"
        )


def _add(
    found: Gathered,
    feed: Feed,
    options: ReadOptions,
    scratch: IO[bytes] | None,
    in_winter_time: bool,
) -> int:
    """Gather the feed's rows, and return its signs of a fixed clock."""
    origin = feed.origin
    targets = _targets(found, origin, options, scratch)
    zone: tzinfo = options.zone
    marked = ClockHabits(zone)
    deferred: list[Floats] = [np.empty((len(targets) + 3, 0))]
    faulty: list[Floats] = []  # rows without a time, or with an unreadable value
    rows = 0

    def sort(block: Floats, time_s: Floats) -> None:
        sorted_rows = np.empty(block.shape[1], ROW)
        sorted_rows["time_s"], sorted_rows["line"] = time_s, block[LINE]
        sorted_rows["source"] = len(found.origins)
        for values, target in zip(block[VALUES], targets, strict=True):
            if (unreadable := np.isinf(values)).any():
                target.series.faults["unreadable"].append(time_s[unreadable])
            sorted_rows["value"] = np.where(unreadable, np.nan, values)
            target.rows.add(sorted_rows)

    for block in feed.blocks:
        rows += 1 + int(np.count_nonzero(np.diff(block[LINE])))
        dated = (block[CLOCK] >= PLAUSIBLE_S[0]) & (block[CLOCK] <= PLAUSIBLE_S[1])
        if (is_faulty := ~dated | np.isinf(block[VALUES]).any(axis=0)).any():
            faulty.append(block[:, is_faulty])
            _note_undated(block, dated, targets)
            block = block[:, dated]
        if in_winter_time and block.size:
            zone, in_winter_time = winter_time(zone, block[CLOCK, 0]), False
        if feed.verdict is None and (in_utc := block[OFFSET] == 0).any():
            marked.add(block[CLOCK, in_utc], origin.sizes(block)[in_utc])
        if (near := near_a_change(Clocks(*block[:2]), zone)).any():
            deferred.append(block[:, near])
            block = block[:, ~near]
        sort(block, to_utc(Clocks(*block[:2]), zone))
    refuse_false_utc(marked, origin)
    if faulty:
        _check_faulty(np.hstack(faulty), rows, origin, targets)

    signs = int(bool(feed.verdict and feed.verdict.is_fixed))
    if (block := np.hstack(deferred)).size:
        habits = ClockHabits(zone)
        habits.add(block[CLOCK], origin.sizes(block))
        signs = habits.signs_of_a_fixed_clock() or signs
        summed = habits.summed_passes(origin.stamps_end)
        if feed.verdict and not habits.repeats_an_hour():
            summed = feed.verdict.summed_passes
        block = block[:, ~filling_in_spring(block[CLOCK], origin.sizes(block), zone)]
        for change in summed:
            block = _with_both_passes(block, change, origin, targets)
        sort(block, to_utc(Clocks(*block[:2]), zone))
    if zone is not options.zone:
        for target in targets:
            target.series.notes.append(
                f"its times ignore the clock changes, so they were read as {options.zone}'s "
                "winter time"
            )
    found.origins.append(origin)
    return signs


def _targets(
    found: Gathered, origin: Origin, options: ReadOptions, scratch: IO[bytes] | None
) -> list[ColumnRows]:
    targets = []
    for given, settled in origin.columns:
        # Each phase's file may repeat the same temperature, which is no part of a sum.
        part = origin.part if given.signal in units.ELECTRIC_SIGNALS else ""
        series = Series(
            settled,
            lambda: iter([]),
            origin.stamps_end,
            options.interval_s,
            from_home_assistant=origin.from_home_assistant,
        )
        new = ColumnRows(SortedRows(scratch), series)
        targets.append(found.columns.setdefault((given, part), new))
        if targets[-1].series.stamps_end != origin.stamps_end:
            raise InputFileError(
                f"{origin.path} and an earlier file give different ends of their intervals; "
                "import them one by one"
            )
    return targets


def _note_undated(block: Floats, dated: Flags, targets: list[ColumnRows]) -> None:
    beside_s = beside_dated(np.where(dated, block[CLOCK], np.nan))
    for values, target in zip(block[VALUES], targets, strict=True):
        target.series.skipped += Counter({"without a time": int((~dated).sum())})
        if dated.any() and (lost := ~dated & np.isfinite(values)).any():
            target.series.faults["bad_time"].append(beside_s[lost])


def _check_faulty(block: Floats, rows: int, origin: Origin, targets: list[ColumnRows]) -> None:
    """Raise InputFileError if many rows have a value but no time, or an unreadable value."""
    dated = (block[CLOCK] >= PLAUSIBLE_S[0]) & (block[CLOCK] <= PLAUSIBLE_S[1])
    for values, target in zip(block[VALUES], targets, strict=True):
        name = target.series.spec.column
        undated, unreadable = (
            np.unique(block[LINE, chosen]).astype(int).tolist()
            for chosen in (~dated & np.isfinite(values), np.isinf(values))
        )
        if len(undated) > max(tolerated(rows), 1):
            raise InputFileError(
                f"{origin.path}: {counted(len(undated), 'row has', 'rows have')} a value in "
                f"{name!r} but no time from 1990 to 2100 in {origin.time_title!r}, first line "
                f"{undated[0]}. Write the date in every row, or if this column has times of its "
                "own, import it by itself with --time"
            )
        problems = [origin.problems[line] for line in undated[:1] if line in origin.problems]
        for line in unreadable[:1]:
            unnamed = f"{origin.path}, line {line}: the cell in column {name!r} is not a number"
            problems.append(origin.problems.get(line, unnamed))
        if len(unreadable) > tolerated(rows):
            raise InputFileError(
                f"{problems[-1]} ({counted(len(unreadable), 'row is', 'rows are')} like that)"
            )
        target.series.notes += [f"skipped, for one: {problem}" for problem in problems]


def _with_both_passes(
    block: Floats, change: Change, origin: Origin, targets: list[ColumnRows]
) -> Floats:
    """Return the block with each row of autumn's hour in both passes, each with half its load."""
    clock_s = block[CLOCK] - origin.stamps_end
    once = (clock_s >= change.from_s) & (clock_s < change.to_s)
    signals = np.array([given.signal for given, _ in origin.columns])
    if not once.any() or units.COUNTER in signals:
        return block
    first = block[:, once]
    first[VALUES][np.isin(signals, units.ELECTRIC_SIGNALS)] /= 2
    second = first.copy()
    first[OFFSET], second[OFFSET] = change.before_s, change.after_s
    for signal, target in zip(signals, targets, strict=True):
        if signal in units.ELECTRIC_SIGNALS:
            both_s = [each[CLOCK] - each[OFFSET] for each in (first, second)]
            target.series.faults["clock_change"] += both_s
            target.series.notes.append(
                f"the hour that the clocks repeat on {iso(change.from_s)[:10]} holds both of its "
                "passes, and was split evenly"
            )
    return np.hstack([block[:, ~once], first, second])
