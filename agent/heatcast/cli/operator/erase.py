"""Defines `heatcast erase`."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from heatcast.cli.common import FILE, broker_from, encoding_option, optional_broker_options
from heatcast.cli.operator.options import db_option
from heatcast.core.errors import HeatcastError, reported_as

if TYPE_CHECKING:
    from heatcast.operator.erasure.plan import Plan


@click.command()
@click.argument("pump_ids", metavar="PUMP...", nargs=-1)
@db_option
@click.option("--feeders", type=FILE, help="As for report, so that the load stays on its feeder.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--undo", is_flag=True, help="Accept these pumps' or gateways' ids again.")
@click.option("--drop-load", metavar="FEEDER", help="Forget the load that its erased pumps left.")
@encoding_option
@optional_broker_options
def erase(
    pump_ids: tuple[str, ...],
    db: str,
    feeders: Path | None,
    yes: bool,
    undo: bool,
    drop_load: str | None,
    encoding: str,
    **connection: Any,
) -> None:
    """Erase pumps from the database for good. With --broker, also clear their retained topics."""
    from heatcast.operator.db.database import FleetDatabase
    from heatcast.operator.erasure import loads, rows, traces
    from heatcast.operator.erasure.plan import plan
    from heatcast.operator.grid.tables import GridFiles

    if bool(pump_ids) == (drop_load is not None):
        raise click.UsageError("give either the pumps' ids or --drop-load")
    if drop_load is not None:
        with FleetDatabase(db) as database, database.transaction(write=True) as writing:
            loads.drop(writing, drop_load)
        click.echo(f"The load of erased pumps no longer counts on {drop_load or 'any feeder'}.")
        return
    if undo:
        _undo(db, pump_ids)
        return
    broker = broker_from(connection) if connection["url"] else None
    grid = GridFiles(feeders=feeders, encoding=encoding).read()
    with FleetDatabase(db) as database:
        with database.transaction() as reading:
            found = plan(reading, pump_ids, grid, time.time())
        click.echo("\n".join(_described(found)))
        if not yes:
            click.confirm("Erase them for good?", abort=True)
        # The broker comes first, since afterwards the database no longer knows the topics.
        if broker:
            with reported_as(HeatcastError, "the database is unchanged: ", HeatcastError):
                traces.clear_topics(broker, found.topics)
        with database.transaction(write=True) as writing:
            rows.delete(writing, found.pump_ids, found.gateway_ids)
            loads.keep(writing, found.loads_kw)
        traces.rewrite_files(database)
    click.echo("Erased. Remove them from your own tables, datasets and backups too.")
    if broker:
        click.echo(f"Retained topics cleared: {len(found.topics)}")
    elif found.gateway_ids or found.shared_gateway_ids:
        click.echo(f"Without --broker, these topics stay retained: {', '.join(found.topics)}")


def _described(found: "Plan") -> list[str]:
    lines = [f"Pumps, with their other ids: {', '.join(found.pump_ids)}"]
    if found.gateway_ids:
        lines.append(f"Their gateways: {', '.join(found.gateway_ids)}")
    lines += [
        f"The gateway {id} stays under that id, as it has other pumps. Take these out of it."
        for id in found.shared_gateway_ids
    ]
    return lines + [
        f"Their load stays as a doubt of {math.ceil(kw):,} kW on {name or 'every feeder'}."
        for name, kw in found.loads_kw.items()
    ]


def _undo(db: str, ids: tuple[str, ...]) -> None:
    from heatcast.operator.db.database import FleetDatabase
    from heatcast.operator.db.erased import Erased

    with FleetDatabase(db) as database, database.transaction(write=True) as connection:
        erased = Erased(connection)
        for id in dict.fromkeys(ids):
            if not erased.remove(id):
                raise HeatcastError(f"{id!r} has not been erased; nothing was changed")
    click.echo(f"New messages and readings count again for: {', '.join(ids)}")
