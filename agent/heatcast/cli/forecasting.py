"""Commands about forecasts."""

import time
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import click
import msgspec

from heatcast.cli.common import FILE, config_option, json_option, pump_option
from heatcast.config.schema import Config
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.timestamps import PLAUSIBLE_S, local_readings_s, parse_time
from heatcast.store.database import Database


@click.command()
@config_option
@pump_option
@click.option("--at", metavar="TIME", help="Forecast as of this time; local if it has no zone.")
@json_option
def forecast(config: Config, pump_id: str | None, at: str | None, as_json: bool) -> None:
    """Show the forecast that the daemon would publish."""
    from heatcast.core.forecast_text import describe
    from heatcast.issuing.issuer import Issuer

    pump = config.find_pump(pump_id)
    issued_s = time.time() if at is None else moment_s(at, pump.zone)
    with Database(config.state_dir) as database:
        message = Issuer(config, database).issue(pump, issued_s, in_hindsight=at is not None)
    click.echo(msgspec.json.encode(message) if as_json else describe(message))


@click.command()
@click.argument("file", type=FILE)
@config_option
@click.option("--topic", help="Default: the pumps' outlook_topic, if they have one in common.")
def outlook(file: Path, config: Config, topic: str | None) -> None:
    """Publish a weather outlook from a CSV file of date and outdoor_temp_c."""
    from heatcast.config.schema import check_topic
    from heatcast.files.temperatures import read_daily_temperatures
    from heatcast.forecast.calendar import date_of
    from heatcast.mqtt.visit import visit
    from heatcast.store.outlooks import MAX_DAYS, OutlookDay, OutlookMessage

    topics = (
        {topic} if topic else {pump.outlook_topic for pump in config.pump if pump.outlook_topic}
    )
    if len(topics) != 1:
        raise HeatcastError("give --topic, or set the same outlook_topic for the pumps")
    topic = topics.pop()
    check_topic("--topic", topic)
    now = datetime.now(UTC).replace(microsecond=0)
    record = read_daily_temperatures(file)
    days = [
        OutlookDay(date_of(day), float(c))
        for day, c in zip(record.days, record.temp_c, strict=True)
    ]
    # Yesterday in UTC is still today further west.
    days = [day for day in days if (day.date - now.date()).days >= -1][:MAX_DAYS]
    if not days:
        raise InputFileError(f"{file} has only past dates, so it is no outlook")
    name = config.forecast.outlook_from
    with visit(name, config.operator_broker if name == "uplink" else config.broker) as link:
        if problem := link.publish_and_wait(
            topic, msgspec.json.encode(OutlookMessage(1, now, days))
        ):
            raise HeatcastError(f"cannot publish to {topic}: {problem}")
    click.echo(f"Published {len(days)} days, {days[0].date} to {days[-1].date}, to {topic}")


def moment_s(text: str, zone: ZoneInfo) -> float:
    """The value of `--at`, which is in `zone` unless it has its own."""
    try:
        time_s, zoned = parse_time(text)
        if not PLAUSIBLE_S[0] < time_s < PLAUSIBLE_S[1]:
            raise ValueError(f"{text!r} is not between 1990 and 2100")
        if not (moments_s := (time_s,) if zoned else local_readings_s(time_s, zone)):
            raise ValueError(f"the clocks in {zone} skip {text}")
    except ValueError as error:
        raise HeatcastError(f"--at: {error}; write it like 2027-01-14T06:00:00Z") from None
    return moments_s[0]
