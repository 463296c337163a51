"""`heatcast import`."""

import time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from heatcast.cli.common import FILE, config_option, pump_option
from heatcast.config.schema import Config, zone_name
from heatcast.core.errors import HeatcastError, reported_as
from heatcast.core.timestamps import iso
from heatcast.core.units import parse_duration_s
from heatcast.store.database import Database
from heatcast.store.locks import sole_importer


@click.command("import")
@click.argument("file", type=FILE)
@config_option
@pump_option
@click.option(
    "--column",
    "columns",
    multiple=True,
    required=True,
    metavar="NAME=SIGNAL[:UNIT]",
    help="Such as Total=counter:kWh, Used=energy:Wh, P=power:W or Outside=outdoor_temp.",
)
@click.option("--time", "time_column", metavar="NAME", help="Default: the first column of times.")
@click.option(
    "--stamps",
    type=click.Choice(["start", "end"]),
    default="start",
    help="Which end of its interval a row's time is.",
)
@click.option("--interval", help="What each row covers, such as 15m. Default: the rows' distance.")
@click.option("--timezone", help="Of times without a zone. Default: the pump's.")
@click.option(
    "--decimal", type=click.Choice(["point", "comma"]), help="Where the file leaves it open."
)
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy"]), help="Where the file leaves it open."
)
@click.option("--overwrite", is_flag=True, help="Prefer this file to what is stored for its hours.")
def import_file(
    file: Path,
    config: Config,
    pump_id: str | None,
    columns: tuple[str, ...],
    stamps: str,
    interval: str | None,
    timezone: str | None,
    overwrite: bool,
    **spelling: Any,
) -> None:
    """Load past readings from a CSV or Parquet file."""
    from heatcast.importing.booking import ALREADY_IMPORTED, Options
    from heatcast.importing.importer import import_series
    from heatcast.importing.series import Mapping, Spelling, read_series

    pump = config.find_pump(pump_id)
    with reported_as(HeatcastError, "--", ValueError):
        zone = ZoneInfo(zone_name(timezone or pump.timezone))
    with reported_as(HeatcastError, "--interval ", ValueError):
        interval_s = parse_duration_s(interval) if interval else None
    options = Options(stamps == "end", interval_s, overwrite, parse_duration_s(config.storage.keep))
    all_series = read_series(file, list(map(Mapping.parse, columns)), Spelling(zone, **spelling))
    keep = f"storage.keep ({config.storage.keep})"
    with sole_importer(config.state_dir), Database(config.state_dir) as database:
        outcome = import_series(database, pump, all_series, options, time.time())

    for series, readings in zip(all_series, outcome.readings, strict=True):
        span = f"{iso(series.time_s[0])} to {iso(series.time_s[-1])}"
        click.echo(
            f"{series.mapping.column}: {readings:,} {series.mapping.signal} readings, {span}"
        )
        for reason, count in series.skipped.items():
            click.echo(f"  skipped {count:,}: {reason}")
    for note in dict.fromkeys(note for series in all_series for note in series.notes):
        click.echo(f"Note: {note}")
    energy = f", with {outcome.energy_kwh:,.2f} kWh" if outcome.energy_kwh else ""
    click.echo(f"Stored {outcome.hours_stored:,} new or changed hours for {pump.id}{energy}.")
    if outcome.hours_incomplete:
        click.echo(
            f"Hours left as gaps, since a summed column is empty: {outcome.hours_incomplete:,}"
        )
    if outcome.hours_kept:
        click.echo(
            f"Hours that keep the energy they had, unless you --overwrite: {outcome.hours_kept:,}"
        )
    if any(ALREADY_IMPORTED in series.skipped for series in all_series):
        click.echo("To replace an import, use --overwrite. Only columns of one import are summed.")
    if outcome.hours_pruned:
        click.echo(f"Hours dropped as {keep} older than the newest: {outcome.hours_pruned:,}")
    elif min(series.time_s[0] for series in all_series) < time.time() - options.keep_s:
        click.echo(f"Hours will be dropped once they are {keep} older than the newest reading.")
