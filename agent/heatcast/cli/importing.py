"""Holds `heatcast import`."""

import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from zoneinfo import ZoneInfo

import click

from heatcast.cli.common import FILE, config_option, encoding_option, pump_option, section_from
from heatcast.config.credentials import TOKEN_VARIABLE
from heatcast.config.names import zone_name
from heatcast.config.schema import Config, HomeAssistant
from heatcast.core.errors import HeatcastError, reported_as
from heatcast.core.terminal import progress_bar
from heatcast.core.units import parse_duration_s
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.locks import sole_importer


@click.command("import")
@click.argument("files", metavar="[FILE]...", type=FILE, nargs=-1)
@config_option
@pump_option
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=SIGNAL[:UNIT]",
    help="Such as Total=counter:kWh, Used=energy:Wh, P=power:W or Outside=outdoor_temp.",
)
@click.option("--home-assistant", metavar="URL", help="Read its statistics; NAME is an entity.")
@click.option("--token-file", type=FILE, help=f"For that. Default: {TOKEN_VARIABLE}.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Read only such rows.")
@click.option("--sum", "summed", is_flag=True, help="Add the files up. Default: join them.")
@click.option("--time", "time_column", metavar="NAME", help="Default: the first column of times.")
@click.option(
    "--stamps",
    type=click.Choice(["start", "end"]),
    help="Which end of its interval a row's time is. Default: as the file says, or the start.",
)
@click.option("--interval", help="What each row covers, such as 15m. Default: the rows' distance.")
@click.option("--timezone", help="Of times without a zone. Default: the pump's.")
@click.option(
    "--decimal", type=click.Choice(["point", "comma"]), help="Where the file leaves it open."
)
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy"]), help="Where the file leaves it open."
)
@encoding_option
@click.option("--overwrite", is_flag=True, help="Prefer this file to what is stored for its hours.")
@click.option("--trust-units", is_flag=True, help="Take values that look like another unit's.")
def import_file(
    files: tuple[Path, ...],
    config: Config,
    pump_id: str | None,
    columns: tuple[str, ...],
    home_assistant: str | None,
    token_file: Path | None,
    where: tuple[str, ...],
    interval: str | None,
    timezone: str | None,
    encoding: str,
    overwrite: bool,
    trust_units: bool,
    **file_options: Any,
) -> None:
    """Load past readings from CSV, Excel or Parquet files, or from Home Assistant.

    With --home-assistant and no --column, it lists the sensors to choose from.
    """
    from heatcast.gateway.importing.run import import_series, summary_lines
    from heatcast.readings.hours.build import ImportOptions
    from heatcast.readings.read.reading import read_series
    from heatcast.readings.read.sources import ReadOptions, parse_where
    from heatcast.readings.series import ColumnSpec

    if bool(files) == bool(home_assistant):
        raise click.UsageError("give either files or --home-assistant")
    if files and not columns:
        raise click.UsageError("say with --column what the files hold")
    if home_assistant:
        from heatcast.gateway.importing import ha_statistics

        if where or interval or timezone or any(file_options.values()):
            raise click.UsageError(
                "the options that describe files do not go with --home-assistant"
            )
        server = _server(config, home_assistant, token_file)
        if not columns:
            click.echo(ha_statistics.likely_sensors(server))
            return
    pump = config.find_pump(pump_id)
    with reported_as(HeatcastError, "--", ValueError):
        zone = ZoneInfo(zone_name(timezone or pump.timezone))
    with reported_as(HeatcastError, "--interval ", ValueError):
        interval_s = parse_duration_s(interval) if interval else None
    keep_s = parse_duration_s(config.storage.keep)
    options = ImportOptions(overwrite=overwrite, keep_s=keep_s, trust_units=trust_units)
    read_options = ReadOptions(
        zone,
        zone_is_given=bool(timezone),
        encoding=encoding,
        interval_s=interval_s,
        where=parse_where(where),
        trust_units=trust_units,
        **file_options,
    )
    specs = list(map(ColumnSpec.parse, columns))
    with (
        sole_importer(config.state_dir),
        Database(config.state_dir) as database,
        TemporaryFile(dir=config.state_dir) as scratch,  # On a gateway, /tmp may be in memory.
    ):
        if home_assistant:
            all_series = ha_statistics.read_statistics(server, specs, keep_s, pump.max_kw)
        else:
            with progress_bar("Reading rows") as advance:
                all_series = read_series(files, specs, read_options, scratch, advance)
        outcome = import_series(database, pump, all_series, options, time.time())
    for line in summary_lines(outcome, pump.id, config.storage.keep):
        click.echo(line)


def _server(config: Config, url: str, token_file: Path | None) -> HomeAssistant:
    """Return the settings for the Home Assistant at `url`.

    The configuration's token is for the configuration's address only.
    """
    if token_file is None and url.rstrip("/") == (config.home_assistant.url or "").rstrip("/"):
        return config.home_assistant
    options = {"url": url, "token_file": token_file and str(token_file)}
    return section_from(options, HomeAssistant, url_option="home-assistant")
