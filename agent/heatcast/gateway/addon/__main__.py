"""Starts the add-on. The Dockerfile at the repository's root gives it its arguments."""

import logging
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from heatcast.core import units
from heatcast.core.errors import HeatcastError
from heatcast.core.shutdown import shutdown_event
from heatcast.core.terminal import show_progress
from heatcast.gateway.addon import pump_id, supervisor
from heatcast.gateway.addon.options import gateway_config, own_broker, provided_broker, read_options
from heatcast.gateway.daemon import service
from heatcast.gateway.home_assistant import statistics
from heatcast.gateway.home_assistant.connection import connected

log = logging.getLogger("heatcast.gateway.addon")

_RETRY_S = 2
_LISTED = 15  # The log lists this many sensors for each option.
_OPTIONS = {
    units.ENERGY: "energy_entities",
    units.POWER: "power_entities",
    units.OUTDOOR_TEMP: "outdoor_entity",
}

_Answer = TypeVar("_Answer")


@click.command()
@click.option("--supervisor", "url", required=True, metavar="URL")
@click.option("--data", "data_dir", required=True, type=Path, help="Options and state.")
@click.option("--ssl", "ssl_dir", required=True, type=Path, help="The uplink's certificates.")
def main(url: str, data_dir: Path, ssl_dir: Path) -> None:
    """Run heatcast as Home Assistant's add-on."""
    show_progress("heatcast")
    os.umask(0o077)
    try:
        _run(url, data_dir, ssl_dir)
    except (HeatcastError, sqlite3.Error, OSError) as error:
        log.error("%s", error)
        sys.exit(1)


def _run(url: str, data_dir: Path, ssl_dir: Path) -> None:
    stop = shutdown_event()
    options = read_options(data_dir / "options.json")
    home = _wait_for(lambda: supervisor.home(url), stop)
    if not options.has_electric_source:
        log.info("%s", _choices(url))
        return
    if options.broker_url or options.broker_username or options.broker_password:
        broker = own_broker(options)
    else:
        broker = provided_broker(_wait_for(lambda: supervisor.broker_login(url), stop))
    core, default_id = supervisor.core_settings(url), pump_id.default_id(data_dir)
    config = gateway_config(options, home, broker, core, default_id, data_dir / "state", ssl_dir)
    place = f"{home.latitude:.1f}, {home.longitude:.1f} in {home.time_zone}"
    height = "an unknown height" if home.elevation_m is None else f"{home.elevation_m:.0f} m"
    log.info("pump %s, near %s, at %s", config.pump[0].id, place, height)
    pump_id.take_history_along(config, time.time())
    if not stop.is_set():
        service.run(config, time.time)


def _wait_for(ask: Callable[[], _Answer], stop: threading.Event) -> _Answer:
    """Ask until there is an answer, and give each reason for waiting once."""
    said = set()
    while True:
        try:
            return ask()
        except supervisor.NotYetError as reason:
            if str(reason) not in said:
                said.add(str(reason))
                log.info("waiting: %s", reason)
        if stop.wait(_RETRY_S):
            sys.exit(0)


def _choices(url: str) -> str:
    """Return the sensors for each option, as text for the log."""
    with connected(supervisor.core_settings(url)) as connection:
        known = statistics.catalogue(connection)
    # An id with a colon is a statistic without an entity, and so without a state to follow.
    likely = statistics.likely({name: each for name, each in known.items() if ":" not in name})
    lines = [
        "No sensor is chosen yet. On the Configuration tab, give your heat pump's energy or power, "
        "and start the add-on again. The likeliest come first."
    ]
    for wanted, option in _OPTIONS.items():
        ids = [each.statistic_id for signal, each in likely if signal == wanted]
        lines += [f"For {option}:", *(f"  {each}" for each in ids[:_LISTED] or ["(none found)"])]
        if len(ids) > _LISTED:
            lines.append(f"  and {len(ids) - _LISTED} more")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
