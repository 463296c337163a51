"""Defines `heatcast batch`, the command for pumps that have a smart meter but no gateway."""

import time
from pathlib import Path

import click

from heatcast.cli.common import EXIT_WITH_ERRORS, FOLDER, bundle_option, encoding_option
from heatcast.cli.operator.options import db_option
from heatcast.core.shutdown import exit_on_sigterm
from heatcast.core.timestamps import moment


@click.command()
@click.argument("dataset", type=FOLDER)
@db_option
@click.option("--at", metavar="TIME", help="Use no later readings. Local if it has no zone.")
@bundle_option("--model", default="shipped", help="The model's folder.")
@click.option("--scheduler", metavar="ADDRESS", help="Forecast on this Dask cluster.")
@click.option("--track-record", is_flag=True, help="Also forecast the past year in hindsight.")
@click.option("--partial", is_flag=True, help="Go on even if most devices lost their readings.")
@click.option(
    "--replace", is_flag=True, help="Replace forecasts even if their readings were better."
)
@encoding_option
def batch(
    dataset: Path,
    db: str,
    at: str | None,
    model: Path,
    scheduler: str | None,
    track_record: bool,
    partial: bool,
    replace: bool,
    encoding: str,
) -> None:
    """Forecast a folder of meter readings into the operator's database.

    DATASET holds devices.csv, and files or folders whose names begin with "readings".
    The exit code is 3 if the forecasts are stored, but some devices or files had errors.
    """
    from heatcast.core.memory import collect_garbage_rarely
    from heatcast.core.parallel import cluster
    from heatcast.datasets.devices import read_devices
    from heatcast.operator.batch.run import BatchOptions, issue_time_s, run_batch

    collect_garbage_rarely()
    devices = read_devices(dataset, encoding)
    at_s = issue_time_s(at, devices, time.time())
    options = BatchOptions(track_record, partial, replace, encoding)
    with exit_on_sigterm(), cluster(scheduler):
        summary = run_batch(dataset, devices, db, at_s, model, time.time, options)
    click.echo(f"Devices forecast as of {moment(at_s)}: {summary.devices:,}")
    if summary.newest_reading_s:
        click.echo(f"Newest reading: {moment(summary.newest_reading_s)}")
    if summary.unused:
        click.echo(f"With worse readings than before, and so unchanged: {len(summary.unused):,}")
    if summary.without_readings:
        click.echo(f"Without readings, and so taken as typical pumps: {summary.without_readings:,}")
    if summary.without_temperatures:
        click.echo(
            f"Without outdoor temperatures, and so less sure: {summary.without_temperatures:,}"
        )
    if months := summary.hindcast_months:
        click.echo(
            f"Track record made in hindsight for {min(months)} to {max(months)}. "
            "`heatcast report --track-record` shows it."
        )
    elif track_record:
        click.echo("No track record: no device has a measured month with readings before it.")
    if summary.errors:
        click.echo(
            f"Errors, named above: {summary.errors:,}. Feeders' loads may be too low.", err=True
        )
        raise SystemExit(EXIT_WITH_ERRORS)
