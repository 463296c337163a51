"""Reads exports of many meters, and sorts their rows by device on the disk."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.datasets.devices import checked_id
from heatcast.datasets.importing.ids import IdSource
from heatcast.datasets.spill import Spill
from heatcast.readings.limits import tolerated
from heatcast.readings.read.cells import CLOCK, LINE, OFFSET, Origin, origin_of, read_blocks
from heatcast.readings.read.gathering import Feed, Verdict, refuse_false_utc
from heatcast.readings.read.reading import refuse_twice, refuse_unused
from heatcast.readings.read.sources import ReadOptions, Source, sources_in
from heatcast.readings.series import ColumnSpec
from heatcast.tables.time.clock_habits import ClockHabits

_BLOCK_ROWS = 2**16


class Exports:
    """Holds the rows of all files. `zones` has each listed device's zone, where that is known."""

    def __init__(
        self,
        specs: Sequence[ColumnSpec],
        options: ReadOptions,
        zones: dict[str, ZoneInfo | None],
        scratch: Path,
    ) -> None:
        self.numbers: dict[str, int] = {}  # of the devices that have rows
        self.first_s, self.last_s = float(PLAUSIBLE_S[1]), 0.0  # on the files' own clocks
        self.failures: list[str] = []  # of whole files
        self.notes: list[str] = []
        self._specs = specs
        self._zones = zones
        known = Counter(filter(None, zones.values()))
        self._usual_zone = options.zone if options.zone_is_given else None
        if known and not options.zone_is_given:
            options = replace(options, zone=known.most_common(1)[0][0])
            self._usual_zone = options.zone if len(known) == 1 else None
        self._options = options
        self._row = np.dtype([("device", "i4"), ("source", "i4"), ("block", "f8", 3 + len(specs))])
        self._spill = Spill(scratch, self._row)
        self._origins: list[Origin | None] = []  # None for a source whose file has failed
        self._zone_numbers: dict[ZoneInfo | None, int] = {}
        self._zone_of_device: list[int] = []
        # The files of one export share a header and a clock.
        self._habits: dict[tuple[tuple[str, ...], ZoneInfo, bool], ClockHabits] = {}
        self._verdicts: dict[tuple[tuple[str, ...], ZoneInfo], Verdict] = {}

    def read(self, paths: Sequence[Path], id_source: str, advance: Callable[[int], object]) -> None:
        """Read the files. One that cannot be read is left out whole, unless all are like that."""
        refuse_twice(paths, self._specs)
        ids = IdSource(id_source, self._zones)
        for path in paths:
            first = len(self._origins)
            try:
                sources = partial(self._sources, ids, path, len(paths) == 1)
                for number, (source, options, file_id) in enumerate(sources()):
                    reopen = partial(lambda again, n: list(again())[n][0], sources, number)
                    self._add(source, origin_of(source, reopen), options, file_id, advance)
            except InputFileError as error:
                self.failures.append(str(error))
                self._origins[first:] = [None] * (len(self._origins) - first)
        if len(self.failures) == len(paths):
            raise InputFileError(self.failures[0])
        origins = {origin.header: origin for origin in self._origins if origin}
        if not self.failures:
            refuse_unused(self._specs, list(filter(None, self._origins)))
        for (header, zone, marked), habits in self._habits.items():
            if header in origins and marked:
                refuse_false_utc(habits, origins[header])
            elif header in origins:
                summed = habits.summed_passes(origins[header].stamps_end)
                self._verdicts[header, zone] = Verdict(habits.signs_of_a_fixed_clock() > 0, summed)

    def zone(self, device_id: str) -> ZoneInfo | None:
        """Return the zone of a device's local times, or None if that is unknown."""
        own = None if self._options.zone_is_given else self._zones.get(device_id)
        return own or self._usual_zone

    def by_device(self) -> Iterator[tuple[str, list[Feed]]]:
        """Yield the id and the rows of each device in `numbers`."""
        for device_id, rows in zip(
            self.numbers, self._spill.by_device(len(self.numbers)), strict=True
        ):
            starts = np.flatnonzero(np.diff(rows["source"], prepend=-1))
            feeds = (self._feed(device_id, some) for some in np.split(rows, starts)[1:])
            yield device_id, list(filter(None, feeds))

    def _feed(self, device_id: str, rows: NDArray[np.void]) -> Feed | None:
        if (origin := self._origins[rows["source"][0]]) is None:
            return None
        block = np.ascontiguousarray(rows["block"].T[: 3 + len(origin.columns)])
        verdict = self._verdicts.get((origin.header, self.zone(device_id) or self._options.zone))
        return Feed(origin, [block], verdict or Verdict(False, []))

    def _sources(
        self, ids: IdSource, path: Path, needs_all: bool
    ) -> Iterator[tuple[Source, ReadOptions, str]]:
        table, options, file_id = ids.open(path, self._specs, self._options, needs_all)
        for source in sources_in(table, self._specs, options, needs_all):
            yield source, options, file_id

    def _add(
        self,
        source: Source,
        origin: Origin,
        options: ReadOptions,
        file_id: str,
        advance: Callable[[int], object],
    ) -> None:
        self._origins.append(origin)
        index = source.timed.table.index(options.id_column) if options.id_column else None
        rows_read, nameless, first_nameless = 0, 0, 0
        for chunk, block in read_blocks(source, origin, options, _BLOCK_ROWS):
            texts = [file_id] * len(chunk.lines) if index is None else chunk.cells[index]
            numbers = {text: self._number(text, origin) for text in dict.fromkeys(texts)}
            rows = np.zeros(len(texts), self._row)
            rows["device"] = np.fromiter(map(numbers.get, texts), np.int32, len(texts))
            rows["source"] = len(self._origins) - 1
            rows["block"][:, : len(block)] = block.T
            named = rows["device"] >= 0
            dated = (block[CLOCK] >= PLAUSIBLE_S[0]) & (block[CLOCK] <= PLAUSIBLE_S[1])
            sizes = origin.sizes(block)
            if (lost := ~named & dated & ~np.isnan(sizes)).any():
                nameless += int(lost.sum())
                first_nameless = first_nameless or int(block[LINE, lost.argmax()])
            self._spill.add(rows.compress(named))
            usable = named & dated
            self._see_times(origin, block[:2, usable], sizes[usable], rows["device"][usable])
            rows_read += len(texts)
            advance(len(texts))
        if nameless:
            text = (
                f"{origin.path}: {counted(nameless, 'row has', 'rows have')} no id, first line "
                f"{first_nameless}"
            )
            if nameless > tolerated(rows_read):
                raise InputFileError(f"{text}. Write the id in every row")
            self.notes.append(f"{text}. Such rows are skipped")

    def _number(self, text: str, origin: Origin) -> int:
        """Return the number of the device with this id, or -1 for an empty cell."""
        if text in self.numbers:
            return self.numbers[text]
        if not (device_id := checked_id(text, str(origin.path))):
            return -1
        if device_id not in self.numbers:
            self.numbers[device_id] = len(self.numbers)
            zone = self.zone(device_id)
            self._zone_of_device.append(
                self._zone_numbers.setdefault(zone, len(self._zone_numbers))
            )
        return self.numbers[device_id]

    def _see_times(self, origin: Origin, clocks: Floats, sizes: Floats, devices: Ints) -> None:
        self.first_s = clocks[CLOCK].min(initial=self.first_s)
        self.last_s = clocks[CLOCK].max(initial=self.last_s)
        zone_of_row = np.array(self._zone_of_device, dtype=int)[devices]
        for zone, number in self._zone_numbers.items():
            for marked, of_kind in ((False, np.isnan(clocks[OFFSET])), (True, clocks[OFFSET] == 0)):
                if zone and (rows := of_kind & (zone_of_row == number)).any():
                    key = origin.header, zone, marked
                    habits = self._habits.setdefault(key, ClockHabits(zone))
                    habits.add(clocks[CLOCK, rows], sizes[rows])
