"""Holds `heatcast check` and `heatcast status`."""

import logging
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import click
import msgspec

from heatcast.cli.common import config_option, json_option
from heatcast.config.schema import Config
from heatcast.config.streams import configured_streams
from heatcast.config.virtual_meter import virtual_meter_notes
from heatcast.core.errors import HeatcastError
from heatcast.core.message import Implausible, forecast_topic
from heatcast.core.terminal import table
from heatcast.gateway.health import diagnosis, orphans
from heatcast.gateway.health.diagnosis import SignalReport, State
from heatcast.gateway.health.faults import Fault, source_faults
from heatcast.gateway.health.status import (
    LEVELS,
    Problem,
    Status,
    certificate_problems,
    gateway_status,
    implausible_advice,
    last_24_hours,
    noted_daemon_problems,
)
from heatcast.gateway.store import identity
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.locks import is_recording

_UNTESTED = "; its access rules could not be tested"


@click.command()
@config_option
@click.option("--seconds", type=click.FloatRange(1), default=35, help="The longest to listen.")
def check(config: Config, seconds: float) -> None:
    """Test the configuration, the model and the brokers, and show each signal's live value."""
    from heatcast.gateway.issuing.issuer import Issuer
    from heatcast.gateway.setup.access import check_discovery, check_uplink
    from heatcast.gateway.setup.listen import live_signals

    ingest_log = logging.getLogger("heatcast.gateway.ingest")
    click.get_current_context().call_on_close(partial(ingest_log.setLevel, ingest_log.level))
    ingest_log.setLevel(logging.ERROR)  # The table shows all that the log would.
    signals: dict[str, list[SignalReport]] = {}
    # These are by topic, and only their sizes are tested.
    messages = {forecast_topic(pump.id): b"" for pump in config.pump}
    implausible: dict[str, Implausible | None] = {}
    orphaned: list[str] = []
    faults: list[tuple[str, Fault]] = []  # with their pumps

    def model() -> str:
        with Database(config.state_dir) as database:
            config.gateway_id = identity.foreseen_gateway_id(database, config)
            orphaned.extend(orphans.advice(database, config))
            issuer = Issuer(config, database)
            for pump in config.pump:
                day = last_24_hours(database, pump, time.time())
                faults.extend((pump.id, fault) for fault in source_faults(day))
                forecast = issuer.issue(pump, time.time(), up_to_date=True)
                implausible[pump.id] = forecast.basis.implausible
                messages[forecast_topic(pump.id)] = msgspec.json.encode(forecast)
        return f"{forecast.model} gives a forecast"

    def uplink() -> str:
        where = config.operator_broker.url + ("" if config.uplink else " (the sensors' broker)")
        tested = config.gateway_id and check_uplink(config, config.gateway_id, messages)
        return where + ("" if tested else _UNTESTED)

    def discovery() -> str:
        return config.home_assistant.prefix + ("" if check_discovery(config) else _UNTESTED)

    def broker() -> str:
        click.echo(f"      listening for up to {seconds:g} s...", err=True)
        signals.update(live_signals(config, seconds, time.time))
        return config.broker.url

    click.echo(f"ok    configuration: {', '.join(pump.id for pump in config.pump)[:200]}")
    steps = [model, uplink, *[discovery] * config.home_assistant.discovery, broker]
    passed = [_attempt(step) for step in steps]
    for problem in certificate_problems(config, time.time()):
        passed.append(problem.level != "critical")
        click.echo(f"{'note' if passed[-1] else 'FAIL'}  {problem.text}")
    for pump_id, reports in signals.items():
        click.echo(f"\n{pump_id}\n{_signal_table(reports)}")
        for report in reports:
            if report.state != State.OK:
                click.echo(f"FAIL  {report.source}: {report.advice}")
        if any(report.state == State.NEVER_SEEN for report in reports):
            click.echo("      Some devices report only every five minutes: try --seconds 310.")
        pump = config.find_pump(pump_id)
        if not (has_energy := diagnosis.has_energy(pump, reports)):
            click.echo(f"FAIL  {diagnosis.no_energy(pump)} A forecast needs one.")
        for name in diagnosis.zero_reading_sources(reports):
            click.echo(f"FAIL  {name} reads 0 while the pump runs: check its clamps and channels")
            passed.append(False)
        if not any(report.signal == "outdoor_temp" for report in reports):
            click.echo("note  without an outdoor_temp source, forecasts are less exact")
        for note in virtual_meter_notes(pump):
            click.echo(f"note  virtual meter: {note}")
        passed += [has_energy, *(report.state == State.OK for report in reports)]
    for pump_id, found in implausible.items():
        if found and found.ongoing:
            click.echo(f"FAIL  {pump_id}: {implausible_advice(found)}")
            passed.append(False)
    for pump_id, fault in faults:
        click.echo(
            f"{'FAIL' if fault.ongoing else 'note'}  {pump_id}, in the last day: {fault.text}"
        )
        passed.append(not fault.ongoing)
    for text in orphaned:
        click.echo(f"FAIL  {text}")
        passed.append(False)
    click.echo("\nAll is well." if all(passed) else "\nSomething needs attention.")
    sys.exit(0 if all(passed) else 1)


@click.command()
@config_option
@json_option
def status(config: Config, as_json: bool) -> None:
    """Show how the gateway is doing. Exit code: 0 ok, 1 warning, 2 critical."""
    found = _read_status(config)
    if as_json:
        click.echo(msgspec.json.encode(found))
    else:
        daemon = "running" if found.running else "stopped"
        click.echo(f"{found.level.upper()}: daemon {daemon}, {found.outbox} in the outbox")
        for pump in found.pumps:
            click.echo(
                f"\n{pump.id}: {pump.coverage_24h:.0%} of the last 24 hours measured, "
                f"last forecast {pump.last_forecast_at or 'never'}"
            )
            click.echo(_signal_table(pump.signals))
        for problem in found.problems:
            click.echo(f"\n{problem.level}: {problem.pump_id or 'gateway'}: {problem.text}")
    sys.exit(LEVELS.index(found.level))


def _read_status(config: Config) -> Status:
    running = is_recording(config.state_dir)
    try:
        with Database(config.state_dir) as database:
            if not running:
                _update_local_views(config, database)
            noted = noted_daemon_problems(database) if running else None
            return gateway_status(config, configured_streams(config), database, noted, time.time())
    except sqlite3.OperationalError as error:  # Even reading takes some room.
        text = f"Cannot use the database in {config.state_dir} ({error}). Is the disk full?"
        return Status("critical", running, 0, [Problem("store_failing", "critical", text)], [])


def _update_local_views(config: Config, database: Database) -> None:
    """Update each pump's local view, as a running daemon does with each forecast."""
    from heatcast.gateway.issuing.issuer import Issuer

    with suppress(HeatcastError):  # `check` reports a faulty model or climate file.
        issuer = Issuer(config, database)
        for pump in config.pump:
            issuer.update_local_view(pump, time.time())


def _attempt(step: Callable[[], str]) -> bool:
    try:
        click.echo(f"ok    {step.__name__}: {step()}")
    except HeatcastError as error:
        click.echo(f"FAIL  {error}")
        return False
    return True


def _signal_table(reports: list[SignalReport]) -> str:
    rows = [["signal", "state", "value", "age", "source", "skipped"]]
    for report in reports:
        value = "" if report.value is None else f"{round(report.value, 3):.10g} {report.unit}"
        age = _age(report.age_s) if value else ""
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in report.skipped.items())
        rows.append([report.signal, report.state, value, age, report.source, skipped])
    return table(rows)


def _age(age_s: float | None) -> str:
    if age_s is None:
        return "retained"
    for unit, length_s in (("d", 86400), ("h", 3600), ("min", 60)):
        if age_s >= 2 * length_s:
            return f"{age_s / length_s:.0f} {unit}"
    return f"{age_s:.0f} s"
