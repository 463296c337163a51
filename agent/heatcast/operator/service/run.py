"""Starts the service's parts, and ends them all if one dies, so that it is started again whole."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import Clock
from heatcast.operator.collect.collector import Collector
from heatcast.operator.db import heartbeat
from heatcast.operator.db.database import FleetDatabase, open_when_there
from heatcast.operator.service.config import ServiceConfig
from heatcast.operator.service.jobs import Job, Jobs, batch_job, weather_job
from heatcast.operator.weather.places import PlaceOptions
from heatcast.operator.weather.service import WeatherUpdater
from heatcast.operator.web.server import listening_page, read_token
from heatcast.operator.web.settings import PageSettings
from heatcast.weather.upkeep import service_for

log = logging.getLogger(__name__)


def run_service(config: ServiceConfig, clock: Clock, stop: threading.Event) -> None:
    """Run until `stop` is set. Raises HeatcastError if the collector or the page dies."""
    settings = PageSettings(
        config.db,
        _path(config.capacities),
        _path(config.feeders),
        read_token(_path(config.page.token_file)),
        other_load=_path(config.other_load),
        encoding=config.encoding,
        requests=_path(config.requests),
    )
    if (database := open_when_there(config.db, stop)) is None:
        return
    deaths: list[str] = []

    def watch(name: str, run: Callable[[], None]) -> None:
        cause = "it ended"
        try:
            run()
        except HeatcastError as error:
            cause = str(error)
        except Exception as error:
            log.exception("the %s has met a fault in heatcast", name)
            cause = repr(error)
        finally:
            if not stop.is_set():
                deaths.append(f"the {name} has stopped: {cause}")
            stop.set()

    def start(name: str, run: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=watch, args=(name, run), name=name, daemon=True)
        thread.start()
        return thread

    with database, ExitStack() as running:
        jobs = _jobs(config, settings, database, clock, stop)
        # The port is taken first, so that a second service on it changes nothing.
        serve = listening_page(settings, config.page.host, config.page.port, clock)
        with database.transaction(write=True) as connection:
            names = [job.name for job in jobs] + [heartbeat.COLLECTOR] * bool(config.broker)
            heartbeat.set_parts(connection, names)
        if config.broker:
            collector = Collector(config.broker, database, clock)
            running.callback(start("collector", partial(collector.run, stop)).join)
        running.enter_context(closing(Jobs(database, clock, stop))).start(jobs)
        start("page", serve)
        while not stop.wait(1):  # On Windows, no signal ends an endless wait.
            pass
    if deaths:
        raise HeatcastError(deaths[0])


def _jobs(
    config: ServiceConfig,
    settings: PageSettings,
    database: FleetDatabase,
    clock: Clock,
    stop: threading.Event,
) -> list[Job]:
    jobs = []
    if config.weather:
        dataset = _path(config.batch.dataset) if config.batch else None
        places = PlaceOptions(
            settings.capacities, dataset, config.weather.point, config.encoding, settings.feeders
        )
        provider = service_for(config.weather, clock, stop.wait)
        jobs.append(weather_job(WeatherUpdater(database, provider, places, config.broker)))
    if config.batch:
        jobs.append(batch_job(config.batch, config.db, config.encoding, stop))
    return jobs


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)
