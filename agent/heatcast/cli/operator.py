"""The grid operator's commands."""

import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from heatcast.cli.common import FILE, broker_from, broker_options, json_option
from heatcast.core.errors import HeatcastError
from heatcast.core.shutdown import shutdown_event
from heatcast.core.terminal import show_progress

_db_option = click.option(
    "--db",
    default="fleet.db",
    show_default=True,
    envvar="HEATCAST_DB",
    metavar="FILE|URL",
    help="An SQLite file, or a postgresql:// URL.",
)


def _grid_options(command: Callable[..., None]) -> Callable[..., None]:
    capacities = "CSV of feeder, capacity_kw and optionally other_load_kw."
    feeders = "CSV of pump_id and feeder; it overrides what gateways say."
    command = click.option("--feeders", type=FILE, help=feeders)(command)
    return click.option("--capacities", type=FILE, help=capacities)(command)


@click.command()
@broker_options
@_db_option
def collect(db: str, **connection: Any) -> None:
    """Store the fleet's forecasts and health, until stopped."""
    from heatcast.operator.collector import Collector
    from heatcast.operator.database import FleetDatabase

    broker = broker_from(connection)
    stop = shutdown_event()
    show_progress("heatcast")
    with FleetDatabase(db, create=True) as database:
        gc.freeze()  # or each collection of garbage walks through all that SQLAlchemy has loaded
        Collector(broker, database, time.time).run(stop)


@click.command()
@_db_option
@_grid_options
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each feeder and month.")
@click.option("--openadr", "event_id", metavar="EVENT_ID", help="Print an OpenADR 3.1 report body.")
@click.option("--client-name", default="heatcast", show_default=True, help="For OpenADR.")
def report(
    db: str,
    capacities: Path | None,
    feeders: Path | None,
    as_json: bool,
    as_csv: bool,
    event_id: str | None,
    client_name: str,
) -> None:
    """Show each feeder's total, peak and headroom, and the pumps that need a look."""
    from heatcast.operator import formats, openadr
    from heatcast.operator.database import FleetDatabase
    from heatcast.operator.fleet import Fleet
    from heatcast.operator.grid import read_grid

    if [as_json, as_csv, event_id is not None].count(True) > 1:
        raise HeatcastError("give only one of --json, --csv and --openadr")
    grid = read_grid(capacities, feeders)
    with FleetDatabase(db) as database, database.transaction() as connection:
        found = Fleet(connection, grid, time.time()).report()
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif event_id is not None:
        click.echo(msgspec.json.encode(openadr.report_body(found, event_id, client_name)))
    elif as_csv:
        click.echo(formats.as_csv(found), nl=False)
    else:
        click.echo(formats.as_table(found))
    if as_csv or event_id is not None:  # these formats have no place for notes
        for note in found.notes:
            click.echo(f"Note: {formats.printable(note)}", err=True)


@click.command()
@click.argument("pump_ids", metavar="PUMP...", nargs=-1, required=True)
@_db_option
@click.option("--undo", is_flag=True, help="Count them again.")
def retire(pump_ids: tuple[str, ...], db: str, undo: bool) -> None:
    """Leave pumps out of the totals, until they have new readings."""
    from heatcast.operator import store
    from heatcast.operator.database import FleetDatabase

    with FleetDatabase(db) as database:
        store.retire(database, pump_ids, None if undo else time.time())
    click.echo(f"{'Counting again' if undo else 'Retired'}: {', '.join(pump_ids)}")


@click.command()
@_db_option
@_grid_options
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True)
@click.option("--token-file", type=FILE, help="Holds the token. Default: HEATCAST_TOKEN, if set.")
def serve(
    db: str,
    capacities: Path | None,
    feeders: Path | None,
    host: str,
    port: int,
    token_file: Path | None,
) -> None:
    """Serve the operator's page and a read-only JSON API."""
    from heatcast.operator.web.server import read_token, serve_page
    from heatcast.operator.web.settings import PageSettings

    show_progress("heatcast")
    serve_page(PageSettings(db, capacities, feeders, read_token(token_file)), host, port, time.time)
