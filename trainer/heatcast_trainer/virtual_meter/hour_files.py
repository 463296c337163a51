"""Reads and writes the result of `meter prepare`: a summary, and Parquet parts in device order."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from heatcast.bundles.virtual_meter_manifest import LoadUnit
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.gateway.store.locks import locked
from heatcast_trainer.virtual_meter.layout import DEVICE

FORMAT_VERSION = 1
FOLDER = "hours"
_SUMMARY_FILE = "_summary.json"  # Parquet readers pass over names that start like this.


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    source: str
    simulated: bool
    channels: list[str]
    load_unit: LoadUnit
    parts: list[dict[str, str | None]]  # each part's devices, with their voivodeships


class _Header(msgspec.Struct):
    format_version: int


@dataclass(frozen=True)
class Part:
    """Stands for one Parquet file, which holds all the hours of some devices."""

    path: Path
    voivodeships: dict[str, str | None]

    def hours(self) -> pl.DataFrame:
        try:
            hours = pl.read_parquet(self.path, glob=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputFileError(f"{self.path} is damaged; prepare it again ({error})") from error
        return hours.with_columns(hour_s=pl.col("time").dt.epoch("s"))

    def devices(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each device's id and hours."""
        for (device_id,), own in self.hours().group_by(DEVICE, maintain_order=True):
            yield str(device_id), own


@dataclass(frozen=True)
class HourFiles:
    summary: Summary
    parts: list[Part]


def part_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05}.parquet"


def write_part(hours: pl.DataFrame, path: Path) -> None:
    time = pl.from_epoch("hour_s").dt.replace_time_zone("UTC").alias("time")
    hours = hours.select(DEVICE, time, pl.exclude(DEVICE, "hour_s"))
    hours.write_parquet(path, compression="lz4", statistics=False)


def write_summary(summary: Summary, folder: Path) -> None:
    (folder / _SUMMARY_FILE).write_bytes(msgspec.json.encode(summary))


@contextmanager
def replacing_hours(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a scratch folder, and one that becomes the result only if all goes well."""
    result = out.resolve() / FOLDER
    if result.exists() and not (result / _SUMMARY_FILE).exists():
        raise HeatcastError(f"{result} is in the way: `meter prepare` did not write it")
    out.mkdir(parents=True, exist_ok=True)
    scratch = result.with_name(".unfinished-hours")
    with locked(result.with_name(".lock"), "another `meter prepare` is already running"):
        shutil.rmtree(scratch, ignore_errors=True)  # A killed run may have left it.
        (scratch / FOLDER).mkdir(parents=True)
        try:
            yield scratch, scratch / FOLDER
            if result.exists():
                result.rename(scratch / "replaced")
            (scratch / FOLDER).rename(result)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def open_hour_files(folder: Path) -> HourFiles:
    """Open the hours in the folder that `meter prepare` was given, or in its `hours` itself."""
    hours = folder.resolve() / ("" if (folder / _SUMMARY_FILE).exists() else FOLDER)
    try:
        text = (hours / _SUMMARY_FILE).read_bytes()
        if (version := msgspec.json.decode(text, type=_Header).format_version) != FORMAT_VERSION:
            raise InputFileError(f"{hours} has format version {version}, from a newer heatcast")
        summary = msgspec.json.decode(text, type=Summary)
    except (OSError, msgspec.DecodeError) as error:
        raise InputFileError(f"{folder} holds no result of `meter prepare`") from error
    parts = [Part(part_path(hours, number), ids) for number, ids in enumerate(summary.parts)]
    return HourFiles(summary, parts)
