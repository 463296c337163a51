"""Plays a simulated district through broker, daemon and collector, and serves the page."""

import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import click
import msgspec
import numpy as np

from heatcast.config.load import load_config
from heatcast.config.schema import Broker
from heatcast.core.aggregates import hour_of
from heatcast.core.errors import StoreError
from heatcast.core.message import forecast_topic
from heatcast.core.terminal import show_progress
from heatcast.core.timestamps import iso
from heatcast.demo.broker import embedded_broker, free_port
from heatcast.demo.cold_snap import store_cold_snap
from heatcast.demo.grid import PUMPS, write_tables
from heatcast.demo.parts import TIMEOUT_S, Patience, hourly_sources, publish_all, running
from heatcast.demo.simulator import House, simulate
from heatcast.forecast.base.calendar import day_start_s, local_day, month_edges
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store.database import Database
from heatcast.mqtt.link import Link
from heatcast.mqtt.visit import visit
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import Grid
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.web.server import serve_page
from heatcast.operator.web.settings import PageSettings

_PAST_MONTHS = 3
# These faults are made up, by the house's number: heaters stuck all last month, and silent meters.
_STUCK_HEATERS_KW = {3: 1.5, 20: 0.9}
_SILENT_PUMPS = (12, 25)
_SILENT_S = 9 * 86400
_ZONE = ZoneInfo("Europe/Warsaw")
_TOPIC = "demo/district"
_PUMP = """
[[pump]]
id = "{id}"
feeder = "{feeder}"
latitude = {house.latitude}
longitude = {house.longitude}
timezone = "{zone}"
design_temp_c = -16
{sources}"""


def play_fleet(port: int | None) -> None:
    """Serve the page until stopped, on a free port unless one is given."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the other processes end too
    feeders = [name for name, count in PUMPS.items() for _ in range(count)]
    ids = [f"house-{n + 1:02}" for n in range(len(feeders))]
    now_s = hour_of(time.time())
    edges = month_edges(local_day(now_s, _ZONE), -_PAST_MONTHS, _PAST_MONTHS)
    starts_s = [day_start_s(day, _ZONE) for day in edges.tolist()]
    with TemporaryDirectory() as name, embedded_broker() as url:
        folder = Path(name)
        config = folder / "heatcast.toml"
        db = str(folder / "fleet.db")
        pumps = (
            _PUMP.format(
                id=id, feeder=feeder, house=House(), zone=_ZONE, sources=hourly_sources(_TOPIC, id)
            )
            for id, feeder in zip(ids, feeders, strict=True)
        )
        # The houses are simulated, so their last days are no secret.
        forecasting = 'forecast = {every = "10s", block = "none"}'
        config.write_text(f'broker.url = "{url}"\n{forecasting}\n{"".join(pumps)}')
        with (
            visit("demo", Broker(url=url), may_refuse=False) as link,
            running(folder, "collect", "--broker", url, "--db", db),
            running(folder, "run", "--config", config),
        ):
            click.echo(f"Started a broker at {url}, `heatcast run` and `heatcast collect`.")
            _wait(db, lambda read_until: len(read_until) == len(ids))
            click.echo(
                f"Playing {_PAST_MONTHS} months of {len(ids)} SIMULATED houses through MQTT..."
            )
            publish_all(link, _TOPIC, _readings(ids, starts_s, now_s))
            _wait(db, lambda until: until.get(ids[0]) == until.get(ids[-1]) == iso(now_s))
            _publish_past_forecasts(link, config, starts_s[1:])
            store_cold_snap(db, House(), now_s)
            click.echo("Stored a SIMULATED outlook, with a cold snap in three days.")
            tables = write_tables(db, folder, time.time())
            port = port or free_port()
            show_progress("heatcast.operator.web")
            click.echo(f"Its files are in {folder} until it ends. In another terminal, try:")
            options = ["--db", db, "--capacities", str(tables[0]), "--feeders", str(tables[1])]
            click.echo(f"  heatcast report {shlex.join(options)}")
            click.echo(f"Open http://127.0.0.1:{port} in a browser. Ctrl-C ends the demo.")
            settings = PageSettings(db, *tables, banner="SIMULATED")
            serve_page(settings, "127.0.0.1", port, time.time)


def _readings(ids: list[str], month_starts_s: list[int], now_s: int) -> Iterator[dict[str, float]]:
    """Yield one message an hour for the district, with a field for each house."""
    rng = np.random.default_rng(0)
    hours = (now_s - month_starts_s[0]) // 3600
    houses = [
        House(
            loss_kw_per_k=rng.uniform(0.1, 0.24),
            hot_water_kwh_per_day=rng.uniform(4, 11),
            hot_water_hours=(int(rng.integers(4, 9)), int(rng.integers(17, 22))),
            max_heat_kw=12,
        )
        for _ in ids
    ]
    runs = [simulate(house, month_starts_s[0], hours, seed=1) for house in houses]  # one weather
    start_s = runs[0].start_s
    kwh = np.array([run.energy_kwh for run in runs])
    kwh *= rng.lognormal(0, 0.15, kwh.shape)
    last_month = (start_s >= month_starts_s[-2]) & (start_s < month_starts_s[-1])
    for number, heater_kw in _STUCK_HEATERS_KW.items():
        kwh[number, last_month] += heater_kw
    for hour, time_s in enumerate(start_s.tolist()):
        silent = _SILENT_PUMPS if time_s > now_s - _SILENT_S else ()
        energies = {id: round(kwh[n, hour], 3) for n, id in enumerate(ids) if n not in silent}
        yield {"ts": time_s, "outdoor": round(runs[0].outdoor_c[hour], 1), **energies}


def _publish_past_forecasts(link: Link, path: Path, times_s: list[int]) -> None:
    """Publish what the gateway would have sent at those times, had it been running."""
    config = load_config(path)
    with Database(config.state_dir) as database:
        issuer = Issuer(config, database)
        for forecast in (issuer.issue(p, at_s, True) for at_s in times_s for p in config.pump):
            payload = msgspec.json.encode(forecast)
            link.publish_and_wait(forecast_topic(forecast.pump_id), payload, TIMEOUT_S)


def _wait(db: str, is_ready: Callable[[dict[str, str | None]], bool]) -> None:
    """Wait until the time of each pump's last reading, by its id, passes `is_ready`."""
    patience = Patience()
    read_until: dict[str, str | None] = {}
    while not is_ready(read_until):
        patience.check(read_until)
        time.sleep(0.5)
        with (
            suppress(StoreError),
            FleetDatabase(db) as database,
            database.transaction() as connection,
        ):
            pumps = Fleet(connection, Grid(), time.time()).pumps()
            read_until = {pump.pump_id: pump.last_reading_at for pump in pumps}
