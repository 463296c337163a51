"""Writes a trained virtual meter as a bundle."""

from pathlib import Path

import numpy as np

from heatcast.bundles import bundle
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest, device_key
from heatcast.forecast.base.calendar import date_of
from heatcast_trainer.learners.graph import checked_export, package_versions
from heatcast_trainer.virtual_meter.hour_files import Summary
from heatcast_trainer.virtual_meter.training import TrainedVirtualMeter
from heatcast_trainer.virtual_meter.validation import Validation

_CHECKED_ROWS = 500  # The ONNX export must agree with the learner on this many rows.


def write_bundle(trained: TrainedVirtualMeter, summary: Summary, folder: Path) -> None:
    examples = trained.examples
    validation = trained.validation
    sample = examples.features[:: max(len(examples.load) // _CHECKED_ROWS, 1)]
    graph = checked_export(trained.learner.export, trained.learner.predict, sample)
    days = examples.start_s // 86400
    data = bundle.TrainingData(
        name=summary.source,
        devices=len(examples.device_ids),
        days=len(np.unique(examples.device * 10**6 + days)),
        first_day=str(date_of(days.min())),
        last_day=str(date_of(days.max())),
        sha256=examples.sha256(),
    )
    gains = zip(examples.device_ids, trained.gains.by_device.tolist(), strict=True)
    manifest = VirtualMeterManifest(
        name=folder.resolve().name,
        learner=trained.recipe.learner,
        seed=trained.recipe.seed,
        features=examples.names,
        training_data=[data],
        scores={"monthly_mae": round(validation.monthly_mae, 6)},
        versions=package_versions(),
        simulated=summary.simulated,
        mean_load=round(float(examples.load.mean()), 6),
        channels=summary.channels,
        load_unit=summary.load_unit,
        categories=examples.vocabulary,
        fleet_gain=round(trained.gains.fleet, 4),
        device_gains={device_key(id): round(min(gain, 1000), 4) for id, gain in gains},
        known_device_error=round(validation.known_device_error, 3),
        new_device_error=round(validation.new_device_error, 3),
        input_ranges={channel: examples.range_of(channel) for channel in summary.channels},
    )
    bundle.write_bundle(
        folder, manifest, {bundle.GRAPH_FILE: graph}, _card(manifest, validation, summary)
    )


def validation_text(validation: Validation, summary: Summary) -> str:
    """Return the validation's errors in words, for the terminal and the model card."""
    title = "Validation (SIMULATED)" if summary.simulated else "Validation"
    return (
        f"{title} on {validation.device_months:,} "
        f"device-months from {date_of(validation.split_day)}: monthly MAE "
        f"{validation.monthly_mae:.5f}, at a mean of {validation.mean_load:.4f} "
        f"{summary.load_unit}.\nForecasts allow for a month's estimate to be off by "
        f"{validation.known_device_error:.0%} for these devices, and by "
        f"{validation.new_device_error:.0%} for others (with few devices, partly assumed)."
    )


def _card(manifest: VirtualMeterManifest, validation: Validation, summary: Summary) -> str:
    (data,) = manifest.training_data
    warning = "\n\n**It was trained on SIMULATED data. Do not use it for a real pump.**"
    return f"""\
# Model card: {manifest.name}

Estimates a heat pump's hourly load, in {manifest.load_unit}, from {", ".join(manifest.channels)}.
It is not meant for billing.{warning if manifest.simulated else ""}

## Method

The learner (`{manifest.learner}`, seed {manifest.seed}) gives an hour's median load from
{len(manifest.features)} features. A gain for each training device, and one for all others, makes
that a mean.

## Training data

{data.name}: {data.devices} devices, {data.days:,} device-days, {data.first_day} to {data.last_day}.

## Scores

{validation_text(validation, summary)}

## Limits

It knows only these machines, with their sensors in these places, and these seasons. In other
seasons its relative error is larger than on validation.
"""
