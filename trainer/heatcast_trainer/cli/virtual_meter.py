"""Defines the virtual meter's commands.

Each loads its own libraries, so that `prepare` starts at once.
"""

from datetime import datetime
from pathlib import Path

import click

from heatcast.bundles.bundle import prepare_bundle_folder, read_manifest, size_mb
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
from heatcast.cli.common import FILE, FOLDER, OUT_FILE, OUT_FOLDER
from heatcast.core.errors import HeatcastError
from heatcast.core.plural import counted
from heatcast.core.terminal import table
from heatcast_trainer.cli import options

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option("--out", type=OUT_FOLDER, required=True, help="An empty folder for the files.")
@click.option("--devices", type=click.IntRange(1, 5000), default=60)
@click.option("--first-day", type=_DAY, default="2024-10-01")
@click.option("--last-day", type=_DAY, default="2025-10-31")
@options.seed_option
def simulate(out: Path, devices: int, first_day: datetime, last_day: datetime, seed: int) -> None:
    """Write a SIMULATED fleet in the Euros Energy layout: 18 MB for each device."""
    from heatcast_trainer.simulation.writing import write_fleet

    if not 0 <= (last_day - first_day).days < 730:
        raise HeatcastError("--last-day must lie within two years from --first-day")
    if out.exists() and any(out.iterdir()):
        raise HeatcastError(f"{out} is not empty; a simulated fleet needs a folder of its own")
    out.mkdir(parents=True, exist_ok=True)
    rows = write_fleet(out, devices, first_day.date(), last_day.date(), seed)
    click.echo(f"Wrote {rows:,} SIMULATED rows of {counted(devices, 'device')} to {out}")


@click.group()
def meter() -> None:
    """Learn load from temperatures: prepare, train, predict."""


@meter.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--devices", type=FILE, help="A CSV file of deviceId, latitude and longitude.")
@click.option("--out", type=OUT_FOLDER, required=True, help="The folder for the hours.")
@click.option("--channel", "channels", multiple=True, help="For exports: use only these.")
@options.scheduler_option
def prepare(data: Path, devices: Path | None, out: Path, channels: tuple[str, ...]) -> None:
    """Turn 5-minute rows, or a folder of `heatcast export` files, into hourly Parquet."""
    from heatcast_trainer.virtual_meter import preparing

    click.echo("\n".join(preparing.prepare(data.resolve(), devices, out, channels)))


@meter.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--out", type=OUT_FOLDER, required=True, help="The bundle's folder.")
@click.option(
    "--learner",
    type=click.Choice(["catboost", "transformer", "ensemble"], case_sensitive=False),
    default="catboost",
)
@options.minutes_option
@options.trials_option()
@options.seed_option
@options.scheduler_option
def train(
    folder: Path, out: Path, learner: str, minutes: float | None, trials: int, seed: int
) -> None:
    """Train a virtual meter on prepared hours, and write it as a bundle."""
    from heatcast_trainer.learners.base import Budget
    from heatcast_trainer.virtual_meter import bundling, training
    from heatcast_trainer.virtual_meter.hour_files import open_hour_files

    budget = Budget.of_minutes(minutes)
    hour_files = open_hour_files(folder)
    prepare_bundle_folder(out)
    trained = training.train(hour_files, training.Recipe(learner, seed, trials), budget)
    bundling.write_bundle(trained, hour_files.summary, out)
    click.echo(bundling.validation_text(trained.validation, hour_files.summary))
    click.echo(f"Wrote {out}: {size_mb(out):.2f} MB")


@meter.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--model", "bundle", type=FOLDER, required=True, help="From `meter train`.")
@click.option("--out", type=OUT_FILE, required=True, help="The submission, as CSV.")
@click.option("--truth", type=FILE, help="Score against this CSV of deviceId, year, month and x2.")
@click.option("--hourly", type=OUT_FILE, help="Also write each hour's estimate, as CSV.")
@options.scheduler_option
def predict(folder: Path, bundle: Path, out: Path, truth: Path | None, hourly: Path | None) -> None:
    """Estimate each device's mean load in each month that has no measurements."""
    from heatcast_trainer.virtual_meter import predicting, submission
    from heatcast_trainer.virtual_meter.hour_files import open_hour_files

    files = [path.resolve() for path in (out, truth, hourly) if path]
    if len(set(files)) < len(files):
        raise HeatcastError("--out, --truth and --hourly must be different files")
    hour_files = open_hour_files(folder)
    manifest = read_manifest(bundle, VirtualMeterManifest)
    placed = any(any(part.values()) for part in hour_files.summary.parts)
    if manifest.categories["voivodeship"] and not placed:
        click.echo("Note: the meter uses voivodeships, so `prepare` should have had --devices.")
    actual = None if truth is None else submission.read_truth(truth)
    for path in filter(None, (out, hourly)):
        path.parent.mkdir(parents=True, exist_ok=True)
    hours = predicting.estimate_hours(hour_files, bundle)
    months = predicting.monthly_means(hours)
    submission.write_submission(months, out)
    if hourly is not None:
        submission.write_hourly(hours, hourly)
    simulated = " (SIMULATED)" if hour_files.summary.simulated or manifest.simulated else ""
    click.echo(f"Wrote {len(months):,} device-months to {out}{simulated}")
    if actual is not None:
        click.echo(f"Monthly MAE{simulated}")
        click.echo(table(submission.scores(months, actual), right=range(1, 4)))
