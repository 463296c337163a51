"""Commands that move readings in and out."""

import sys
from pathlib import Path

import click

from heatcast.cli.common import FILE, config_option, pump_option
from heatcast.config.schema import Config
from heatcast.store.database import Database, sole_recorder


@click.command()
@click.argument("capture", type=FILE)
@config_option
def replay(capture: Path, config: Config) -> None:
    """Feed the output of `mosquitto_sub -F %j` through the daemon's decoding."""
    from heatcast.ingest import capture as captures

    with sole_recorder(config.state_dir), Database(config.state_dir) as database:
        report = captures.replay(capture, config, database)
    click.echo(
        f"{report.messages:,} messages ({report.on_other_topics:,} on other topics): "
        f"{report.readings:,} readings stored, {report.skipped:,} skipped, "
        f"{report.unreadable_lines:,} unreadable lines"
    )


@click.command()
@config_option
@pump_option
def export(config: Config, pump_id: str | None) -> None:
    """Print a pump's hours as CSV."""
    from heatcast.exporting import write_hours_csv

    pump = config.find_pump(pump_id)
    with Database(config.state_dir) as database:
        write_hours_csv(database, pump, sys.stdout)
