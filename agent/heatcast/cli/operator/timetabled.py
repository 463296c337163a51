"""Defines `heatcast timetabled`."""

from zoneinfo import ZoneInfo

import click
import msgspec

from heatcast.cli.operator.options import db_option
from heatcast.core.timestamps import moment_s


@click.command()
@click.argument("pump_ids", metavar="[PUMP]...", nargs=-1)
@db_option
@click.option("--since", metavar="TIME", help="Leave out earlier ones; UTC if it has no zone.")
@click.option("--json", "as_json", is_flag=True, help="Print each whole message on a line.")
def timetabled(pump_ids: tuple[str, ...], db: str, since: str | None, as_json: bool) -> None:
    """Print the forecasts that gateways sent for forecast.at, as CSV with a row for each month."""
    from heatcast.operator.db.database import FleetDatabase
    from heatcast.operator.render import csv_text
    from heatcast.operator.report.timetabled import forecasts

    since_s = 0 if since is None else moment_s(since, ZoneInfo("UTC"))
    with FleetDatabase(db) as database, database.transaction() as connection:
        found = forecasts(connection, pump_ids, since_s)
        if as_json:
            for forecast in found:
                click.echo(msgspec.json.encode(forecast))
        else:
            for lines in csv_text.timetabled(found):
                click.echo(lines, nl=False)
