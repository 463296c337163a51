"""Holds the commands that move readings in and out."""

import sys
import time
from pathlib import Path

import click

from heatcast.cli.common import FILE, OUT_FOLDER, config_option, pump_option
from heatcast.config.schema import Config
from heatcast.core.errors import BundleError, HeatcastError
from heatcast.core.plural import counted
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.locks import sole_recorder


@click.command()
@click.argument("capture", type=FILE)
@config_option
def replay(capture: Path, config: Config) -> None:
    """Feed the output of `mosquitto_sub -F %j` through the daemon's decoding."""
    from heatcast.gateway.ingest import capture as captures

    with sole_recorder(config.state_dir), Database(config.state_dir) as database:
        report = captures.replay(capture, config, database)
    click.echo(
        f"{counted(report.messages, 'message')} ({report.on_other_topics:,} on other topics): "
        f"{counted(report.readings, 'reading')} stored, {report.skipped:,} skipped, "
        f"{counted(report.unreadable_lines, 'unreadable line')}"
    )


@click.command()
@config_option
@pump_option
@click.option("--dataset", type=OUT_FOLDER, help="Add all pumps, or --pump, to the dataset here.")
@click.option("--daily", is_flag=True, help="Print local days in place of hours.")
def export(config: Config, pump_id: str | None, dataset: Path | None, daily: bool) -> None:
    """Print a pump's hours or days as CSV, or write a dataset."""
    from heatcast.gateway.store.exporting import write_dataset, write_days_csv, write_hours_csv

    if daily and dataset:
        raise HeatcastError("--daily does not go with --dataset, which holds hours")
    pumps = config.pump if dataset and pump_id is None else [config.find_pump(pump_id)]
    with Database(config.state_dir) as database:
        if dataset is None and pumps[0].virtual_meter:
            from heatcast.gateway.issuing.estimator import Estimator
            from heatcast.gateway.store.installed import update_dir

            try:
                Estimator(database, update_dir(config, "meter")).update(pumps[0], time.time())
            # A broken model must not keep the readings from being exported.
            except BundleError as error:
                click.echo(f"Warning: the estimates are not up to date: {error}", err=True)
        with database.transaction(write=False):
            if dataset is None:
                (write_days_csv if daily else write_hours_csv)(database, pumps[0], sys.stdout)
            else:
                click.echo(
                    f"Wrote {counted(write_dataset(database, pumps, dataset), 'hour')} to {dataset}"
                )
