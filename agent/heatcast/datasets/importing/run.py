"""Imports exports of many meters into a dataset, and reports what was wrong with each."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from heatcast.core import units
from heatcast.core.aggregates import HOUR_S
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.plural import counted
from heatcast.core.terminal import progress_bar
from heatcast.core.timestamps import DAY_S, iso
from heatcast.datasets import layout
from heatcast.datasets.devices import known_so_far, meter_of, write_template
from heatcast.datasets.hours import row_ends_s
from heatcast.datasets.importing.device import DeviceImport, DeviceReader
from heatcast.datasets.importing.exports import Exports
from heatcast.datasets.importing.loads import END, START
from heatcast.datasets.importing.merging import Merged, StoredRows, merged
from heatcast.datasets.importing.store import Store, sole_import
from heatcast.datasets.readings import unlisted_texts
from heatcast.readings.counter import MAX_BRIDGE_S
from heatcast.readings.read.cells import CLOCK, OFFSET
from heatcast.readings.read.gathering import Feed
from heatcast.readings.read.sources import ReadOptions
from heatcast.readings.series import ColumnSpec

log = logging.getLogger(__name__)

_MARGIN_S = 3 * DAY_S  # This covers a zone's offset, and a row of a day at either end.
_HARMLESS = {"repeated"}


@dataclass
class Summary:
    """Holds what an import has done."""

    devices: int = 0  # that had usable readings
    first_s: float = np.inf
    last_s: float = -np.inf
    added_h: float = 0.0
    added_kwh: float = 0.0
    replaced_h: float = 0.0
    skipped: Counter[str] = field(default_factory=Counter)
    notes: dict[str, list[str]] = field(default_factory=dict)  # the devices of each
    errors: list[str] = field(default_factory=list)
    template: Path | None = None  # the devices.csv that was written

    def lines(self, folder: Path) -> list[str]:
        """Return the lines that sum the import up."""
        span = f", {iso(self.first_s)} to {iso(self.last_s)}" if self.last_s > 0 else ""
        lines = [f"Read {counted(self.devices, 'device')}{span}."]
        lines += [f"  skipped {count:,}: {why}" for why, count in self.skipped.items()]
        for note, ids in self.notes.items():
            others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
            lines.append(f"Note on {ids[0]}{others}: {note}")
        hours = counted(round(self.added_h), "new or changed hour")
        lines.append(f"Stored {hours} in {folder}, with {self.added_kwh:,.2f} kWh.")
        if self.replaced_h:
            lines.append(f"Hours that replace stored ones: {round(self.replaced_h):,}")
        if self.template:
            lines.append(f"Fill in {self.template}, and then run `heatcast batch {folder}`.")
        return lines


def import_exports(
    paths: Sequence[Path],
    folder: Path,
    id_source: str,
    specs: Sequence[ColumnSpec],
    options: ReadOptions,
    overwrite: bool,
    now_s: float,
) -> Summary:
    """Add the exports to the dataset in `folder`. A faulty file or device costs only itself.

    Raises HeatcastError, and changes nothing, if no device has usable readings.
    """
    _check(paths, folder, specs)
    summary = Summary()
    with sole_import(folder) as scratch:
        listed = known_so_far(folder, options.encoding)
        (scratch / "exports").mkdir()
        zones = {device_id: zone for device_id, (zone, _) in listed.items()}
        exports = Exports(specs, options, zones, scratch / "exports")
        with progress_bar("Reading rows") as advance:
            exports.read(paths, id_source, advance)
        store = Store(folder, scratch)
        span_s = exports.first_s - _MARGIN_S, exports.last_s + _MARGIN_S
        reach_s = MAX_BRIDGE_S if any(spec.signal == units.COUNTER for spec in specs) else 0
        all_stored = store.rows(exports.numbers, span_s, reach_s, options.encoding)
        found, without_zone = [], []
        explained = False
        with progress_bar("Storing devices", len(exports.numbers)) as advance:
            for (device_id, feeds), stored in zip(exports.by_device(), all_stored, strict=True):
                advance(1)
                if _is_footer(feeds):
                    continue
                found.append(device_id)
                zone = exports.zone(device_id)
                if zone is None and _has_local_times(feeds):
                    without_zone.append(device_id)
                    continue
                if explained:  # An explanation may read the whole file again.
                    feeds = [f._replace(origin=f.origin._replace(reopen=None)) for f in feeds]
                meter = listed[device_id][1] if device_id in listed else meter_of(device_id, None)
                own_options = replace(options, zone=zone or options.zone)
                new = DeviceReader(specs, own_options, now_s, overwrite).read(meter, feeds)
                explained |= bool(new.errors)
                changes = merged(_with_lengths(stored, own_options), new, meter.max_kw, overwrite)
                store.change(device_id, changes.added, changes.removed)
                _count(summary, device_id, new, changes, overwrite)
        if without_zone:
            summary.errors.append(
                f"the times of {counted(len(without_zone), 'device')} have no zone, first "
                f"{without_zone[0]!r}. Give --timezone, or each one's timezone in devices.csv"
            )
        summary.errors[:0] = [f"{text}. The file is left out" for text in exports.failures]
        if not summary.devices:
            for text in summary.errors[1:]:
                log.error("%s", text)
            first = next(iter(summary.errors), "the files hold no readings")
            raise InputFileError(f"{first}. Nothing is stored")
        for text in exports.notes:
            log.warning("%s", text)
        store.commit()
        if not layout.table_path(folder, "devices").exists():
            summary.template = write_template(folder, found, exports.zone(found[0]))
        else:
            summary.errors += unlisted_texts(set(found) - set(listed), listed)
    return summary


def _check(paths: Sequence[Path], folder: Path, specs: Sequence[ColumnSpec]) -> None:
    others = [spec for spec in specs if spec.signal not in units.ELECTRIC_SIGNALS]
    if len(others) > 1 or any(spec.signal != units.OUTDOOR_TEMP for spec in others):
        raise HeatcastError("--column: a dataset holds only electricity and one outdoor_temp")
    if inside := next((path for path in paths if layout.is_part(folder, path)), None):
        raise HeatcastError(
            f"{inside} lies among the dataset's own readings. Move the exports out, or give "
            "--dataset another folder"
        )


def _is_footer(feeds: list[Feed]) -> bool:
    """Return whether the rows are none, or one without a time in each file, such as a total."""
    return all(np.isnan(b[CLOCK]).all() and b.shape[1] == 1 for f in feeds for b in f.blocks)


def _has_local_times(feeds: list[Feed]) -> bool:
    return any((np.isnan(b[OFFSET]) & (b[CLOCK] > 0)).any() for f in feeds for b in f.blocks)


def _with_lengths(stored: StoredRows, options: ReadOptions) -> StoredRows:
    """Fill in the lengths of the rows of files that do not state them."""
    if (unstated := np.isnan(stored["length_s"])).any():
        time_s, place = np.unique(stored["time_s"][unstated], return_inverse=True)
        ends_s = row_ends_s(time_s, np.zeros(len(time_s)), options.zone)
        stored["length_s"][unstated] = (ends_s - time_s)[place]
    return stored


def _count(
    summary: Summary, device_id: str, new: DeviceImport, changes: Merged, overwrite: bool
) -> None:
    """Add a device to the summary, and log what was skipped."""
    name = f"device {device_id!r}"
    has_rows = bool(new.load.size or len(new.temp_c) or new.ends)
    summary.devices += has_rows
    if new.load.size:
        summary.first_s = min(summary.first_s, new.load[START, 0])
        summary.last_s = max(summary.last_s, new.load[END, -1])
    added, removed = (rows[~np.isnan(rows["sound_kwh"])] for rows in changes[:2])
    summary.added_h += added["length_s"].sum(dtype=float) / HOUR_S
    summary.added_kwh += added["sound_kwh"].sum()
    summary.replaced_h += removed["length_s"].sum(dtype=float) / HOUR_S
    summary.skipped += new.skipped
    for note in dict.fromkeys(new.notes):
        summary.notes.setdefault(note, []).append(device_id)
    if skipped := [f"{n:,} {why}" for why, n in new.skipped.items() if why not in _HARMLESS]:
        log.warning("%s: rows skipped: %s", name, "; ".join(skipped))
    if not (has_rows or new.errors):
        log.warning("%s has no values", name)
    summary.errors += [f"{name}: {text}. Those readings are left out" for text in new.errors]
    if changes.disagreement:
        cure = "Take them out of the file that holds them" if overwrite else "Give --overwrite"
        summary.errors.append(
            f"{name}: the dataset has other values, such as {changes.disagreement}. They stay. "
            f"{cure} to replace them"
        )
