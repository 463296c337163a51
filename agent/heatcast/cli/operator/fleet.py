"""Defines the commands that collect the fleet, serve its page, and retire or accept its pumps."""

import gc
import time
from pathlib import Path
from typing import Any

import click

from heatcast.cli.common import (
    FILE,
    broker_from,
    broker_options,
)
from heatcast.cli.operator.options import db_option, grid_options, requests_option
from heatcast.config import credentials
from heatcast.core.errors import ConfigError, reported_as
from heatcast.core.shutdown import shutdown_event
from heatcast.core.terminal import show_progress


@click.command()
@broker_options
@db_option
def collect(db: str, **connection: Any) -> None:
    """Store the fleet's forecasts and health, until stopped."""
    from heatcast.operator.collect.collector import Collector
    from heatcast.operator.db.database import open_when_there

    broker = broker_from(connection)
    with reported_as(ConfigError, "broker.", ConfigError):  # fail now, not after waiting for --db
        credentials.password(broker)
        credentials.tls_context(broker)
    stop = shutdown_event()
    show_progress("heatcast")
    if (database := open_when_there(db, stop)) is None:
        return
    with database:
        gc.freeze()  # Otherwise each garbage collection would scan all that SQLAlchemy has loaded.
        Collector(broker, database, time.time).run(stop)


@click.command()
@click.argument("pump_ids", metavar="PUMP...", nargs=-1, required=True)
@db_option
@click.option("--undo", is_flag=True, help="Count them again.")
def retire(pump_ids: tuple[str, ...], db: str, undo: bool) -> None:
    """Leave pumps out of the totals, until they have new readings."""
    from heatcast.operator.db import forecasts
    from heatcast.operator.db.database import FleetDatabase

    with FleetDatabase(db) as database:
        forecasts.retire(database, pump_ids, None if undo else time.time())
    click.echo(f"{'Counting again' if undo else 'Retired'}: {', '.join(pump_ids)}")


@click.command()
@click.argument("pump_ids", metavar="PUMP...", nargs=-1, required=True)
@db_option
@click.option("--undo", is_flag=True, help="Hold them against their former use again.")
def accept(pump_ids: tuple[str, ...], db: str, undo: bool) -> None:
    """Take pumps' present use as normal. That ends a flag, or lowers the peak after a drop."""
    from heatcast.operator.db.accept import accept as store_accepted
    from heatcast.operator.db.database import FleetDatabase

    with FleetDatabase(db) as database, database.transaction(write=True) as connection:
        for pump_id in dict.fromkeys(pump_ids):
            store_accepted(connection, pump_id, undo)
    click.echo(f"{'No longer accepted' if undo else 'Accepted'}: {', '.join(pump_ids)}")


@click.command()
@db_option
@grid_options
@requests_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True)
@click.option("--token-file", type=FILE, help="Holds the token. Default: HEATCAST_TOKEN, if set.")
def serve(
    db: str,
    capacities: Path | None,
    feeders: Path | None,
    other_load: Path | None,
    encoding: str,
    requests: Path | None,
    host: str,
    port: int,
    token_file: Path | None,
) -> None:
    """Serve the operator's page and a read-only JSON API."""
    from heatcast.operator.web.server import read_token, serve_page
    from heatcast.operator.web.settings import PageSettings

    show_progress("heatcast")
    settings = PageSettings(
        db,
        capacities,
        feeders,
        read_token(token_file),
        other_load=other_load,
        encoding=encoding,
        requests=requests,
    )
    serve_page(settings, host, port, time.time)
