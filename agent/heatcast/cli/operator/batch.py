"""Defines `heatcast batch`, the command for pumps that have a smart meter but no gateway."""

import time
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from heatcast.cli.common import EXIT_WITH_ERRORS, FOLDER, encoding_option, moment_s
from heatcast.cli.operator.options import db_option
from heatcast.core.errors import HeatcastError
from heatcast.core.shutdown import exit_on_sigterm
from heatcast.core.timestamps import moment


@click.command()
@click.argument("dataset", type=FOLDER)
@db_option
@click.option("--at", metavar="TIME", help="Use no later readings. Local if it has no zone.")
@click.option("--model", type=FOLDER, metavar="BUNDLE", help="Default: the shipped one.")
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
    model: Path | None,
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
    from heatcast.bundles.bundle import default_bundle_dir
    from heatcast.core.parallel import cluster
    from heatcast.datasets.devices import read_devices
    from heatcast.operator.batch.run import BatchOptions, run_batch

    devices = read_devices(dataset, encoding)
    at_s = _issue_time_s(at, {device.place.zone for device in devices}, time.time())
    options = BatchOptions(track_record, partial, replace, encoding)
    with exit_on_sigterm(), cluster(scheduler):
        model = model or default_bundle_dir()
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


def _issue_time_s(text: str | None, zones: set[ZoneInfo], now_s: float) -> int:
    """Return the time that `--at` names, or else now, in seconds since 1970."""
    if text is None:
        return int(now_s)
    at_s, *others = {moment_s(text, zone) for zone in zones}
    if others:
        raise HeatcastError(f"--at: the devices' clocks differ, so add Z or an offset to {text}")
    if at_s > now_s:
        raise HeatcastError(f"--at: {text} is in the future")
    return int(at_s)
