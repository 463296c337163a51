"""Defines `heatcast weather`, which fetches the feeders' weather."""

import os
import threading
import time
from pathlib import Path
from typing import Any, get_args

import click

from heatcast.cli.common import (
    FILE,
    FOLDER,
    broker_from,
    encoding_option,
    optional_broker_options,
    section_from,
)
from heatcast.cli.operator.options import db_option
from heatcast.config.schema import WeatherService
from heatcast.core.errors import HeatcastError, reported_as
from heatcast.core.shutdown import shutdown_event
from heatcast.core.terminal import show_progress
from heatcast.core.weather_message import Provider
from heatcast.weather.place import Point, checked_elevation, checked_point

_KEY_VARIABLE = "HEATCAST_WEATHER_KEY"


@click.command()
@db_option
@click.option(
    "--provider", type=click.Choice(get_args(Provider)), default="open-meteo", show_default=True
)
@click.option("--url", "server_url", metavar="URL", help="The root of a self-hosted server.")
@click.option("--latitude", type=float, help="With --longitude: the place of every feeder.")
@click.option("--longitude", type=float)
@click.option("--elevation-m", type=float, help="That place's height above sea level.")
@click.option("--capacities", type=FILE, help="Places feeders by latitude, longitude, elevation_m.")
@click.option("--feeders", type=FILE, help="A table of pump_id and feeder, as for report.")
@click.option("--dataset", type=FOLDER, help="Its devices.csv places feeders, as after a batch.")
@click.option("--api-key-file", help=f"Holds an Open-Meteo key. Default: {_KEY_VARIABLE}, if set.")
@click.option("--contact", help="Your e-mail address or site, which MET Norway requires.")
@click.option("--once", is_flag=True, help="Fetch once. Default: every three hours, until stopped.")
@encoding_option
@optional_broker_options
def weather(
    db: str,
    provider: str,
    server_url: str | None,
    latitude: float | None,
    longitude: float | None,
    elevation_m: float | None,
    capacities: Path | None,
    feeders: Path | None,
    dataset: Path | None,
    api_key_file: str | None,
    contact: str | None,
    once: bool,
    encoding: str,
    **connection: Any,
) -> None:
    """Fetch the feeders' outlooks and climates. With --broker, also publish them to gateways.

    With --once, the exit code is 1 if a forecast could not be fetched, or a message not published.
    """
    from heatcast.operator.db.database import FleetDatabase
    from heatcast.operator.weather.places import PlaceOptions
    from heatcast.operator.weather.service import WeatherUpdater
    from heatcast.weather.upkeep import service_for

    keys = {"provider": provider, "url": server_url, "api_key_file": api_key_file}
    if provider == "open-meteo" and not api_key_file and os.environ.get(_KEY_VARIABLE):
        keys["api_key_env"] = _KEY_VARIABLE
    settings = section_from(keys | {"contact": contact}, WeatherService)
    point = _given_point(latitude, longitude, elevation_m)
    options = PlaceOptions(capacities, dataset, point, encoding, feeders)
    broker = broker_from(connection) if connection["url"] else None
    stop = threading.Event() if once else shutdown_event()
    service = service_for(settings, time.time, stop.wait)

    with FleetDatabase(db, create=True) as database:
        updater = WeatherUpdater(database, service, options, broker)
        if not once:
            show_progress("heatcast")
            updater.run(stop)
            return
        result = updater.update()
    click.echo("\n".join(result.summary))
    if failed := [failure for failure in result.failures if failure.part == "forecast"]:
        raise HeatcastError(f"{failed[0]}. The last good weather, if any, stays in use")


def _given_point(
    latitude: float | None, longitude: float | None, elevation_m: float | None
) -> Point | None:
    with reported_as(HeatcastError, "--latitude and --longitude: ", ValueError):
        point = checked_point(latitude, longitude)
    if elevation_m is None:
        return point
    if point is None:
        raise HeatcastError("--elevation-m needs --latitude and --longitude")
    with reported_as(HeatcastError, "--elevation-m: ", ValueError):
        return point._replace(elevation_m=checked_elevation(elevation_m))
