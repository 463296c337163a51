"""Writes a trained model as a bundle."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from msgspec.structs import replace

from heatcast.bundles import bundle
from heatcast.bundles.bundle import Manifest
from heatcast.datasets.reader import Dataset
from heatcast.forecast.daily.prior import ColdPrior
from heatcast.forecast.hourly.features import HOURLY_FEATURE_NAMES
from heatcast_trainer.forecast import trained_on
from heatcast_trainer.forecast.adapting import AdaptedModel
from heatcast_trainer.forecast.training import Recipe, TrainedModel
from heatcast_trainer.learners.graph import checked_export, package_versions


def write_bundle(
    model: TrainedModel | AdaptedModel,
    datasets: Sequence[Dataset],
    recipe: Recipe,
    name: str,
    folder: Path,
) -> None:
    """Write the model's checked ONNX graphs, its manifest and its model card into `folder`."""
    keys = {each.summary.sha256: trained_on.keys_of(each.devices) for each in datasets}
    manifest = Manifest(
        name=name,
        learner=recipe.learner,
        seed=recipe.seed,
        features=list(recipe.features),
        prior=asdict(model.prior),
        training_data=[each.summary for each in datasets],
        scores={key: round(value, 4) for key, value in model.scores.items()},
        versions=package_versions(),
    )
    if isinstance(model, AdaptedModel):
        start = bundle.read_bundle(model.start.folder, Manifest)
        graph = checked_export(model.export, model.predict, model.sample)
        files = start.graphs | {bundle.GRAPH_FILE: graph}
        keys |= trained_on.TrainedOn(model.start.folder).keys
        manifest = replace(
            manifest,
            learner=f"{start.manifest.learner}, corrected",
            training_data=[*start.manifest.training_data, *manifest.training_data],
            hourly=start.manifest.hourly,
            started_from=start.manifest.name,
        )
    else:
        graph = checked_export(model.export, model.predict_own_columns, model.sample.features)
        files = {bundle.GRAPH_FILE: graph}
        if (hourly := model.own_hourly) is not None:
            graph = checked_export(hourly.export, hourly.predict, hourly.sample)
            files[bundle.HOURLY_GRAPH_FILE] = graph
            described = bundle.Hourly(list(HOURLY_FEATURE_NAMES), round(hourly.coldest_c, 1))
            manifest = replace(manifest, hourly=described)
    files[bundle.DEVICES_FILE] = trained_on.encoded(keys)
    bundle.write_bundle(folder, manifest, files, _model_card(manifest, model.prior.cold))


def _model_card(manifest: Manifest, cold: ColdPrior) -> str:
    air_loss, ground_loss = cold.losses_per_c
    data = "\n".join(
        f"- **{part.name}**: {part.devices} device{'s' * (part.devices != 1)}, "
        f"{part.days:,} device-days, {part.first_day} to {part.last_day}. {part.credit}".rstrip()
        for part in manifest.training_data
    )
    hourly = "The data had too few hourly readings, so heatcast's shipped hourly model serves."
    if manifest.hourly:
        hourly = (
            f"Three more tree models give each hour's mean and scatter, from "
            f"{len(manifest.hourly.features)} features. Peaks and\nthe coming week rest on them. "
            f"They have seen days down to {manifest.hourly.coldest_c} °C."
        )
    started = ""
    if manifest.started_from:
        started = (
            f"\n\nIt started from `{manifest.started_from}`, whose hourly model it keeps. Its "
            "prior, median and range were\nmoved towards the last datasets below, which its scores "
            "are for."
        )
    return f"""\
# Model card: {manifest.name}

Forecasts one heat pump's electricity use and peaks for grid planning. It is not meant for billing.

## Method

A fleet prior and the pump's own days give an energy signature. The learner (`{manifest.learner}`,
seed {manifest.seed}) predicts the change from that signature under given weather, from
{len(manifest.features)} features. Two small tree models, fitted to its errors on unseen devices,
give the range. heatcast integrates all three over the site's climate.{started}

{hourly}

## In the cold

| | Air-source | Ground-source |
|---|---|---|
| More electricity for a unit of heat, for each degree | {air_loss:.1%} | {ground_loss:.1%} |
| Pumps with a backup heater | {cold.heater_shares[0]:.0%} | {cold.heater_shares[1]:.0%} |

A fleet's load is uncertain by {cold.shared_sd_per_c:.1%} for each degree beyond its coldest days.

## Training data

{data}

Copies of these devices were varied with standby or household load, shorter histories, and missing
sensors or metadata.

## Scores

Mean absolute error with the weather known, as a share of the expected load. The rows are training
rows, varied copies included. For forecast accuracy, run `heatcast-trainer backtest`.

| Model | Error |
|---|---|
| The signature alone | {manifest.scores["signature_error"]:.1%} |
| With the learner, on unseen devices | {manifest.scores["unseen_devices_error"]:.1%} |

## Limits

The model knows only the climates, buildings and years above. Elsewhere, a pump's first months lean
on a fleet that may not resemble it, and ranges may be too narrow until it has seen a winter.
"""
