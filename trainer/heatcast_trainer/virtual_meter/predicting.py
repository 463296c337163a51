"""Runs a bundle over prepared hours, with the agent's own code."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from heatcast.bundles.bundle import read_manifest
from heatcast.bundles.virtual_meter import VirtualMeterModel
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
from heatcast.core.arrays import Floats
from heatcast.core.errors import BundleError
from heatcast.core.parallel import parallel_map
from heatcast.virtual_meter.channels import roles_of
from heatcast.virtual_meter.features import LOOKBACK_HOURS
from heatcast_trainer.virtual_meter.examples import meter_hours
from heatcast_trainer.virtual_meter.hour_files import HourFiles, Part
from heatcast_trainer.virtual_meter.layout import DEVICE, PERIOD, TRAIN

KEY = (DEVICE, "year", "month")
# A month is predicted if it has a period other than training or, without periods, is mostly
# unmeasured.
_TO_PREDICT = (pl.col(PERIOD) != TRAIN).any() | (
    (pl.col(PERIOD).is_null() & pl.col("load").is_null()).mean() > 0.5
)


def estimate_hours(files: HourFiles, bundle: Path) -> pl.DataFrame:
    """Estimate the hours of each month outside training, or of every month if there is none."""
    manifest = read_manifest(bundle, VirtualMeterManifest)
    if missing := [name for name in manifest.channels if name not in files.summary.channels]:
        raise BundleError(f"model bundle {bundle} needs {', '.join(missing)}, which the hours lack")
    every_month = not any(parallel_map(_has_months_to_predict, files.parts, "months"))
    work = partial(_estimate_part, bundle.resolve(), every_month)
    return pl.concat(parallel_map(work, files.parts, "devices"))


def monthly_means(hours: pl.DataFrame) -> pl.DataFrame:
    """Return each device's monthly means. An hour is weighted by its number of readings."""
    weighted = (pl.col("prediction", "regression") * pl.col("readings")).sum()
    means = weighted / pl.col("readings").sum()
    return hours.group_by(KEY).agg(means, pl.col(PERIOD).last()).sort(KEY)


def _with_months(hours: pl.DataFrame) -> pl.DataFrame:
    hours = hours.with_columns(year=pl.col("time").dt.year(), month=pl.col("time").dt.month())
    return hours.with_columns(wanted=_TO_PREDICT.over(KEY))


def _has_months_to_predict(part: Part) -> bool:
    return _with_months(part.hours())["wanted"].any()


def _estimate_part(bundle: Path, every_month: bool, part: Part) -> pl.DataFrame:
    model = VirtualMeterModel(bundle)
    found = []
    channels = model.manifest.channels
    _check_scales(bundle, model.manifest, part.hours())
    for device_id, hours in part.devices():
        hours = _with_months(hours).with_columns(
            regression=_regression(hours, roles_of(channels).get("outdoor")),
            wanted=pl.col("wanted") | every_month,
        )
        ahead = (pl.col("wanted").shift(-n, fill_value=False) for n in range(LOOKBACK_HOURS + 1))
        hours = hours.filter(pl.any_horizontal(ahead))
        load = model.estimate(device_id, meter_hours(hours, part.voivodeships[device_id], channels))
        hours = hours.with_columns(prediction=load).filter("wanted")
        found.append(hours.select(*KEY, "time", PERIOD, "readings", "prediction", "regression"))
    return pl.concat(found)


def _check_scales(bundle: Path, manifest: VirtualMeterManifest, hours: pl.DataFrame) -> None:
    for channel in manifest.channels:
        usual = hours.select(pl.col(f"{channel}_mean").median()).item()
        if usual is not None and not manifest.accepts(channel, usual):
            raise BundleError(
                f"model bundle {bundle} was trained on {manifest.range_text(channel)}, and these "
                f"hours have about {usual:.3g}; give them the same unit and scale"
            )


def _regression(hours: pl.DataFrame, outdoor: str | None) -> Floats:
    """Return the baseline: the device's straight line on outdoor temperature, clipped at zero."""
    known = hours.drop_nulls("load")
    if outdoor is None or not len(known):
        return np.full(len(hours), np.nan)
    fitted, every = (np.vander(each[f"{outdoor}_mean"].to_numpy(), 2) for each in (known, hours))
    return np.asarray(np.maximum(every @ np.linalg.lstsq(fitted, known["load"].to_numpy())[0], 0))
