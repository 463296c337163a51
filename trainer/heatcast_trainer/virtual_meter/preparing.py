"""Runs `meter prepare`, on 5-minute rows or on gateways' exports."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.core.parallel import parallel_map
from heatcast.core.plural import counted
from heatcast.virtual_meter.categories import Labels
from heatcast_trainer.virtual_meter import gateway_exports
from heatcast_trainer.virtual_meter.aggregation import aggregate
from heatcast_trainer.virtual_meter.hour_files import (
    Summary,
    part_path,
    replacing_hours,
    write_summary,
)
from heatcast_trainer.virtual_meter.layout import CHANNELS, SIMULATED_NOTE
from heatcast_trainer.virtual_meter.regions import Devices, read_devices


def prepare(data: Path, devices_file: Path | None, out: Path, channels: Sequence[str]) -> list[str]:
    """Write the hours of 5-minute rows or of exports to `out`, and return a report in lines."""
    devices = Devices({}, 0) if devices_file is None else read_devices(devices_file)
    folder = data if data.is_dir() else data.parent
    from_exports = data.is_dir() or gateway_exports.is_export(data)
    if channels and not from_exports:
        raise InputFileError(f"--channel is for heatcast's exports; {data} has t1 to t13")
    with replacing_hours(out) as (scratch, hours):
        if from_exports:
            files = _export_files(data, devices_file)
            channels = gateway_exports.chosen_channels(files, channels)
            work = [(file, part_path(hours, number)) for number, file in enumerate(files)]
            convert = partial(gateway_exports.convert, channels, devices.labels)
            count = sum(parallel_map(convert, work, "pumps"))
            parts = [[file.stem] for file in files]
            report = [
                f"Read {counted(count, 'hour that has', 'hours that have')} {', '.join(channels)}."
            ]
        else:
            channels = CHANNELS
            parts, report = aggregate(data, scratch, hours)
        regions = [
            {id: devices.labels.get(id, Labels()).voivodeship for id in ids} for ids in parts
        ]
        summary = Summary(
            source=data.name,
            simulated=(folder / SIMULATED_NOTE).exists(),
            channels=list(channels),
            load_unit="kW" if from_exports else "x2",
            parts=regions,
        )
        write_summary(summary, hours)
    if absent := sorted(set(devices.labels).difference(*parts)):
        report.append(f"Devices without any usable row: {len(absent)}, such as {absent[0]!r}.")
    if devices.borrowed:
        report.append(f"Devices that took a neighbour's voivodeship: {devices.borrowed}.")
    unplaced = sum(name is None for part in regions for name in part.values())
    if devices_file and unplaced:
        report.append(f"Devices with no place in Poland in {devices_file}: {unplaced}.")
    kind = "SIMULATED devices" if summary.simulated else "devices"
    return [*report, f"Wrote the hours of {sum(map(len, parts)):,} {kind} to {out}"]


def _export_files(data: Path, devices_file: Path | None) -> list[Path]:
    files = [
        file
        for file in (sorted(data.iterdir()) if data.is_dir() else [data])
        if file.suffix.lower() == ".csv" and not (devices_file and file.samefile(devices_file))
    ]
    if not files:
        raise InputFileError(f"{data} holds no exports, named like <pump id>.csv")
    if other := next((file for file in files if not gateway_exports.is_export(file)), None):
        raise InputFileError(
            f"{other} is not from `heatcast export`, as all files in a folder must be; "
            "for 5-minute rows, give the file itself"
        )
    return files
