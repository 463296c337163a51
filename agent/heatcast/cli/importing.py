"""Holds `heatcast import`."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from zoneinfo import ZoneInfo

import click

from heatcast.cli.common import (
    EXIT_WITH_ERRORS,
    FILE,
    OUT_FOLDER,
    config_path_option,
    encoding_option,
    pump_option,
    section_from,
)
from heatcast.config.credentials import TOKEN_VARIABLE
from heatcast.config.load import load_config
from heatcast.config.names import zone_name
from heatcast.config.schema import Config, HomeAssistant
from heatcast.core.errors import HeatcastError, reported_as
from heatcast.core.terminal import progress_bar
from heatcast.core.units import parse_duration_s
from heatcast.readings.hours.build import ImportOptions
from heatcast.readings.read.reading import read_series
from heatcast.readings.read.sources import ReadOptions, parse_where
from heatcast.readings.series import ColumnSpec

log = logging.getLogger(__name__)


@click.command("import")
@click.argument("files", metavar="[FILE]...", type=FILE, nargs=-1)
@config_path_option(type=click.Path(path_type=Path), help="The configuration file.")
@pump_option
@click.option("--dataset", type=OUT_FOLDER, help="Add many meters to this folder, for `batch`.")
@click.option(
    "--id",
    "id_source",
    metavar="SOURCE",
    help="With that, where the ids are: a column, a key in the title lines, @file or @header.",
)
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
@click.option("--ignore-offsets", is_flag=True, help="For local times that are marked as UTC.")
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
    config: Path,
    pump_id: str | None,
    dataset: Path | None,
    id_source: str | None,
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

    They go to one pump of a gateway, or with --dataset and --id, to a dataset of many. The exit
    code is then 3 if readings are stored, but some devices or files had errors.

    With --home-assistant and no --column, it lists the sensors to choose from.
    """
    if bool(files) == bool(home_assistant):
        raise click.UsageError("give either files or --home-assistant")
    if files and not columns:
        raise click.UsageError("say with --column what the files hold")
    if home_assistant and (dataset or where or interval or timezone or any(file_options.values())):
        raise click.UsageError("the options that describe files do not go with --home-assistant")
    if bool(dataset) != bool(id_source) or (dataset and pump_id):
        raise click.UsageError("give --dataset and --id together, and without --pump")
    with reported_as(HeatcastError, "--", ValueError):
        zone = ZoneInfo(zone_name(timezone or "UTC"))
    with reported_as(HeatcastError, "--interval ", ValueError):
        interval_s = parse_duration_s(interval) if interval else None
    options = ReadOptions(
        zone,
        zone_is_given=bool(timezone),
        encoding=encoding,
        interval_s=interval_s,
        where=parse_where(where),
        trust_units=trust_units,
        **file_options,
    )
    specs = list(map(ColumnSpec.parse, columns))
    if dataset and id_source:
        _into_dataset(files, dataset, id_source, specs, options, overwrite)
        return
    settings = load_config(config)
    server = _server(settings, home_assistant, token_file) if home_assistant else None
    _into_gateway(files, server, settings, pump_id, specs, options, overwrite)


def _into_dataset(
    files: tuple[Path, ...],
    folder: Path,
    id_source: str,
    specs: list[ColumnSpec],
    options: ReadOptions,
    overwrite: bool,
) -> None:
    from heatcast.datasets.importing.run import import_exports

    summary = import_exports(files, folder, id_source, specs, options, overwrite, time.time())
    for text in summary.errors:
        log.error("%s", text)
    for line in summary.lines(folder):
        click.echo(line)
    if summary.errors:
        click.echo(f"Errors, named above: {len(summary.errors):,}.", err=True)
        raise SystemExit(EXIT_WITH_ERRORS)


def _into_gateway(
    files: tuple[Path, ...],
    server: HomeAssistant | None,
    config: Config,
    pump_id: str | None,
    specs: list[ColumnSpec],
    read_options: ReadOptions,
    overwrite: bool,
) -> None:
    # An operator's computer may lack what a gateway's locks need.
    from heatcast.gateway.importing.run import import_series, summary_lines
    from heatcast.gateway.store.database import Database
    from heatcast.gateway.store.locks import sole_importer

    if server:
        from heatcast.gateway.importing import ha_statistics

        if not specs:
            click.echo(ha_statistics.likely_sensors(server))
            return
    pump = config.find_pump(pump_id)
    if not read_options.zone_is_given:
        read_options = replace(read_options, zone=pump.zone)
    keep_s = parse_duration_s(config.storage.keep)
    options = ImportOptions(overwrite, keep_s, read_options.trust_units)
    with (
        sole_importer(config.state_dir),
        Database(config.state_dir) as database,
        TemporaryFile(dir=config.state_dir) as scratch,  # On a gateway, /tmp may be in memory.
    ):
        if server:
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
