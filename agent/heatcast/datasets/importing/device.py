"""Turns one device's exported rows into its load and temperatures, by the rules of any import."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.datasets.importing import loads
from heatcast.datasets.importing.loads import END, NO_LOAD, START
from heatcast.readings.counter import Sample
from heatcast.readings.hours.aggregate import hourly_means
from heatcast.readings.hours.build import HourBuilder
from heatcast.readings.hours.screen import Meter, Screened
from heatcast.readings.hours.unit_check import check_not_too_low
from heatcast.readings.pace import Pace
from heatcast.readings.read.cells import CLOCK, VALUES
from heatcast.readings.read.gathering import Feed, Gathered, gather
from heatcast.readings.read.reading import series_in
from heatcast.readings.read.sources import ReadOptions
from heatcast.readings.series import ColumnSpec

Note = tuple[str, float, float]  # a finding's cause, and the start and end of its span


@dataclass
class DeviceImport:
    """Holds what the exports say of one device."""

    load: Floats = field(default_factory=lambda: NO_LOAD)
    temp_hours: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # since 1970
    temp_c: Floats = field(default_factory=lambda: np.zeros(0))
    ends: list[Sample] = field(default_factory=list)  # its counters' first and last total
    pace: Pace = field(default_factory=Pace)
    faults: set[Note] = field(default_factory=set)  # those that `load` does not show
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DeviceReader:
    """Reads one device after another."""

    specs: Sequence[ColumnSpec]
    options: ReadOptions
    now_s: float
    later_file_wins: bool

    def read(self, meter: Meter, feeds: list[Feed]) -> DeviceImport:
        """Return what is sound. The electricity and the temperature are each refused as a whole."""
        found = DeviceImport()
        for cause, electric in (("refused", True), ("temperature_unit", False)):
            specs = [s for s in self.specs if (s.signal in units.ELECTRIC_SIGNALS) == electric]
            if not (own := [feed for each in feeds if (feed := _only(each, specs))]):
                continue
            with _refusal(found, cause, own):
                gathered = gather(own.__iter__, self.options, None)
                (self._electricity if electric else self._temperature)(
                    found, meter, gathered, specs
                )
        return found

    def _electricity(
        self, found: DeviceImport, meter: Meter, gathered: Gathered, specs: list[ColumnSpec]
    ) -> None:
        builders = self._builders(meter, gathered, specs)
        parts: dict[str, list[Floats]] = defaultdict(list)
        faults: set[Note] = set()
        for builder in builders:
            # A sum's faulty rows are noted, since the reader cannot judge them again from the sum.
            parts[builder.series.spec.signal].append(_load(builder, faults, len(builders) > 1))
            builder.check(self.options.trust_units)
        if not self.options.trust_units:
            check_not_too_low([builder.evidence for builder in builders])
        for signal in filter(parts.__contains__, units.ELECTRIC_SIGNALS):
            load = loads.summed(parts[signal]) if len(builders) > 1 else parts[signal][0]
            found.load = loads.together(found.load, loads.without(load, *found.load[: END + 1]))
        counters = [each.counter for each in builders if each.series.spec.signal == units.COUNTER]
        if counters and all(each.first for each in counters):
            for samples in ([c.first for c in counters], [c.state.accepted[-1] for c in counters]):
                times_s, kwh = np.array(samples).T
                if np.ptp(times_s) < 1:
                    found.ends.append((round(times_s[0]), round(kwh.sum(), 6)))
            found.pace = counters[0].state.pace if len(counters) == 1 else Pace()
        found.faults |= faults
        _take_remarks(found, builders)

    def _temperature(
        self, found: DeviceImport, meter: Meter, gathered: Gathered, specs: list[ColumnSpec]
    ) -> None:
        (builder,) = self._builders(meter, gathered, specs)
        all_screened = list(builder.screened(_ignore))
        builder.check(self.options.trust_units)
        sound = [each.sound for each in all_screened]
        found.temp_hours, found.temp_c = hourly_means(sound)
        found.faults.update(*map(_notes, all_screened))
        builder.series.faults = {"out_of_range": builder.series.faults["unreadable"]}
        _take_remarks(found, [builder])

    def _builders(
        self, meter: Meter, gathered: Gathered, specs: list[ColumnSpec]
    ) -> list[HourBuilder]:
        all_series = series_in(gathered, specs, self.later_file_wins)
        return [HourBuilder(series, meter, self.now_s) for series in all_series]


def _only(feed: Feed, specs: list[ColumnSpec]) -> Feed | None:
    """Return the feed with only these columns, or None if they are missing or empty."""
    (block,) = feed.blocks
    chosen = [place for place, (given, _) in enumerate(feed.origin.columns) if given in specs]
    if np.isnan(block[VALUES][chosen]).all():
        return None
    origin = feed.origin._replace(columns=[feed.origin.columns[place] for place in chosen])
    rows = [*range(VALUES.start), *(VALUES.start + place for place in chosen)]
    return Feed(origin, [block[rows]], feed.verdict)


@contextmanager
def _refusal(found: DeviceImport, cause: str, feeds: list[Feed]) -> Iterator[None]:
    """Keep an InputFileError as the device's error, and as a fault of all of its rows."""
    try:
        yield
    except InputFileError as error:
        hint = ". For a feeder's meter, write yes under whole_feeder in devices.csv"
        found.errors.append(str(error) + hint * ("max_kw" in str(error)))
        clock_s = np.concatenate([block[CLOCK] for feed in feeds for block in feed.blocks])
        if len(clock_s := clock_s[(clock_s >= PLAUSIBLE_S[0]) & (clock_s <= PLAUSIBLE_S[1])]):
            found.faults.add((cause, clock_s.min(), clock_s.max()))


def _load(builder: HourBuilder, faults: set[Note], note_all: bool) -> Floats:
    if builder.series.spec.signal == units.COUNTER:
        start_s, end_s, kw = np.hstack([rows[:3] for _, rows in builder.counted(_ignore)])
        load = loads.as_load(start_s, end_s, kw, kw)
        gaps = np.flatnonzero(load[START, 1:] > load[END, :-1]).tolist()
        faults.update(("counter_reset", load[END, gap], load[START, gap + 1]) for gap in gaps)
        return load
    found = []
    for screened in builder.screened(_ignore):
        rows, faulty = screened.rows, np.any(list(screened.faults.values()), axis=0)
        raw_kw = np.where(faulty, rows.values, screened.values)
        found.append(loads.as_load(rows.start_s, rows.end_s, raw_kw, screened.values))
        faults.update(_notes(screened) if note_all else ())
    return np.hstack(found)


def _notes(screened: Screened) -> Iterator[Note]:
    for cause, faulty in screened.faults.items():
        rows = screened.rows.only(faulty)
        yield from ((cause, *span) for span in zip(rows.start_s, rows.end_s, strict=True))


def _take_remarks(found: DeviceImport, builders: list[HourBuilder]) -> None:
    for series in (builder.series for builder in builders):
        found.skipped += series.skipped
        found.notes += series.notes
        for cause, times_s in series.faults.items():
            inside_s = np.concatenate([[], *times_s]) - series.stamps_end
            found.faults.update((cause, each, each) for each in inside_s.tolist())


def _ignore(_rows: int) -> None:
    """Take the progress within one device, which is not shown."""
