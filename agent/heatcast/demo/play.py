"""Plays a simulated pump through MQTT and the real daemon, and listens as the operator would."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

import click
import msgspec

from heatcast.config.schema import Broker
from heatcast.core.aggregates import hour_of
from heatcast.core.forecast_text import describe
from heatcast.core.message import Forecast, forecast_topic
from heatcast.core.timestamps import iso
from heatcast.demo.broker import embedded_broker
from heatcast.demo.parts import Patience, hourly_sources, publish_all, running
from heatcast.demo.simulator import House, Simulation, simulate
from heatcast.mqtt.visit import visit

_DAYS = 200
_TOPIC = "demo/heat-pump"
_CONFIG = """\
[broker]
url = "{url}"

[forecast]
every = "3s"
block = "none"  # the house is simulated, so its last days are no secret

[[pump]]
id = "simulated-house"
latitude = {house.latitude}
longitude = {house.longitude}
timezone = "Europe/Warsaw"
pump_type = "air"
{sources}
[[pump.source]]
signal = "flow_temp"
topic = "{topic}"
field = "flow"
time_field = "ts"
"""


def play() -> None:
    """Run the demo of one pump, and print its forecast."""
    house = House()
    now_s = hour_of(time.time())
    simulation = simulate(house, now_s - _DAYS * 86400, _DAYS * 24, seed=1)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    with (
        TemporaryDirectory() as folder,
        embedded_broker() as url,
        visit(
            "demo",
            Broker(url=url),
            [forecast_topic("+")],
            lambda m: inbox.put(bytes(m.payload)),
            may_refuse=False,
        ) as link,
        _daemon(Path(folder), url, house),
    ):
        click.echo(f"Started a broker at {url}, and `heatcast run`.")
        first = _receive(inbox, last_reading_at=None)
        first_kwh = sum(month.energy_kwh.mean for month in first.months)
        click.echo(f"With no readings yet, it expects {first_kwh:,.0f} kWh in twelve months.")
        click.echo(f"Playing {_DAYS} days of a SIMULATED house in Warsaw through MQTT...")
        publish_all(link, _TOPIC, _readings(simulation))
        forecast = _receive(inbox, last_reading_at=iso(now_s))
    click.echo(f"The operator received this on {forecast_topic(forecast.pump_id)}:\n")
    click.echo(describe(forecast))


def _daemon(folder: Path, url: str, house: House) -> AbstractContextManager[None]:
    text = _CONFIG.format(url=url, house=house, topic=_TOPIC, sources=hourly_sources(_TOPIC, "kwh"))
    (folder / "heatcast.toml").write_text(text)
    return running(folder, "run", "--config", folder / "heatcast.toml")


def _readings(simulation: Simulation) -> Iterator[dict[str, float]]:
    columns = (simulation.start_s, simulation.energy_kwh, simulation.outdoor_c, simulation.flow_c)
    for time_s, kwh, outdoor_c, flow_c in zip(*(c.tolist() for c in columns), strict=True):
        temps_c = {"outdoor": round(outdoor_c, 1), "flow": round(flow_c, 1)}
        yield {"ts": time_s, "kwh": round(kwh, 3), **temps_c}


def _receive(inbox: SimpleQueue[bytes], last_reading_at: str | None) -> Forecast:
    patience, read_until = Patience(), None
    while True:
        with suppress(Empty):
            forecast = msgspec.json.decode(inbox.get(timeout=1), type=Forecast)
            if (read_until := forecast.basis.last_reading_at) == last_reading_at:
                return forecast
        patience.check(read_until)
