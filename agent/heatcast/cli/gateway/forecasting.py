"""Holds the commands that show a forecast and publish an outlook."""

import time
from pathlib import Path
from zoneinfo import ZoneInfo

import click
import msgspec

from heatcast.cli.common import (
    FILE,
    config_option,
    encoding_option,
    json_option,
    pump_option,
)
from heatcast.config.names import check_topic, zone_name
from heatcast.config.schema import Config
from heatcast.core.errors import HeatcastError
from heatcast.core.plural import counted
from heatcast.core.timestamps import iso, moment_s
from heatcast.core.weather_message import RecordMessage, credits_of, decoded
from heatcast.gateway.store import outlooks
from heatcast.gateway.store.database import Database


@click.command()
@config_option
@pump_option
@click.option("--at", metavar="TIME", help="Forecast as of this time; local if it has no zone.")
@click.option("--hours", is_flag=True, help="Show the next 168 hours.")
@json_option
def forecast(
    config: Config, pump_id: str | None, at: str | None, hours: bool, as_json: bool
) -> None:
    """Show the latest forecast. --json gives the message, which holds the last days back."""
    from heatcast.compose.own_week import own_week, week_table
    from heatcast.core.forecast_text import describe
    from heatcast.gateway.issuing.issuer import Issuer

    pump = config.find_pump(pump_id)
    issued_s = time.time() if at is None else moment_s(at, pump.zone)
    with Database(config.state_dir) as database:
        issuer = Issuer(config, database)
        message = issuer.issue(pump, issued_s, at is not None, up_to_date=hours or not as_json)
        found = outlooks.for_pump(database, config, pump, issued_s)
        record = decoded(outlooks.record_for_pump(database, config, pump), RecordMessage)
    week = own_week(message, found) if hours else None
    if as_json:
        more = {"week": week} if week else {}
        click.echo(msgspec.json.encode(msgspec.structs.asdict(message) | more))
        return
    click.echo(week_table(week, pump.zone) + "\n" if week else describe(message))
    if found:
        found_s = found.issued_at.timestamp()
        click.echo(f"Outlook: from {iso(found_s)}, {(issued_s - found_s) / 3600:,.0f} h old.")
    elif week:
        click.echo("There is no outlook, so these are the climate's temperatures.")
    providers = record.providers if record else []
    for credit in credits_of(found.provider if found else None, *providers):
        click.echo(credit)


@click.command()
@click.argument("file", type=FILE)
@config_option
@click.option("--topic", help="Default: the pumps' outlook_topic, if they have one in common.")
@click.option("--time-column", metavar="NAME", help="Default: time, date or the like.")
@click.option("--temp-column", metavar="NAME", help="Default: outdoor_temp_c or the like.")
@click.option("--timezone", help="Of times that give none. Default: the first pump's.")
@encoding_option
def outlook(
    file: Path,
    config: Config,
    topic: str | None,
    time_column: str | None,
    temp_column: str | None,
    timezone: str | None,
    encoding: str,
) -> None:
    """Publish a weather outlook from a table of daily means or hourly temperatures."""
    from heatcast.mqtt.visit import visit
    from heatcast.weather.files.climate import check_outlook
    from heatcast.weather.files.outlook import read_outlook

    topics = (
        {topic} if topic else {pump.outlook_topic for pump in config.pump if pump.outlook_topic}
    )
    if len(topics) != 1:
        raise HeatcastError("give --topic, or set the same outlook_topic for the pumps")
    topic = topics.pop()
    check_topic("--topic", topic)
    try:
        zone = ZoneInfo(zone_name(timezone)) if timezone else config.pump[0].zone
    except ValueError as error:
        raise HeatcastError(f"--{error}") from None
    message = read_outlook(file, time_column, temp_column, zone, time.time(), encoding)
    if served := [pump for pump in config.pump if pump.outlook_topic == topic]:
        check_outlook(file, message, served[0].latitude, served[0].longitude)
    name = config.forecast.outlook_from
    with visit(name, config.operator_broker if name == "uplink" else config.broker) as link:
        if problem := link.publish_and_wait(topic, msgspec.json.encode(message)):
            raise HeatcastError(f"cannot publish to {topic}: {problem}")
    days = message.days
    span = counted(len(days), "day") + (" by the hour" if message.hours else "")
    click.echo(f"Published {span}, {days[0].date} to {days[-1].date}, to {topic}")
