"""Holds the commands that forget, rename, back up and restore a gateway's history."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from heatcast.cli.common import FILE, OUT_FILE, config_option, pump_option
from heatcast.config.schema import Config
from heatcast.core.aggregates import HOUR_S
from heatcast.core.errors import HeatcastError, StoreError, reported_as
from heatcast.core.plural import counted
from heatcast.core.timestamps import iso
from heatcast.gateway.health import orphans
from heatcast.gateway.store import locks, loss, pumps
from heatcast.gateway.store.database import FILE_NAME, Database
from heatcast.gateway.store.renames import BrokerName

_CLEARING_S = 5  # Someone is waiting at the command line.
_LONGEST_DATE = len("2026-01-12")


@click.command()
@config_option
@pump_option
@click.option(
    "--from", "start", required=True, metavar="TIME", help="Inclusive; local if it has no offset."
)
@click.option("--to", "end", required=True, metavar="TIME", help="Exclusive.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def forget(config: Config, pump_id: str | None, start: str, end: str, yes: bool) -> None:
    """Remove a span of a pump's history, after showing what will go."""
    from heatcast.gateway.maintenance import forget as forgetting

    with _exclusive(config), _existing_database(config) as database:
        if pump_id is not None and pump_id in pumps.orphans(database, config):
            zone = config.pump[0].zone
        else:
            pump = config.find_pump(pump_id)
            pump_id, zone = pump.id, pump.zone
        from_s, to_s = _time_s("--from", start, zone), _time_s("--to", end, zone)
        if from_s >= to_s:
            raise HeatcastError("--to must be later than --from, since --to itself is left out")
        span = forgetting.PumpSpan.touching(pump_id, from_s, to_s)
        if (found := forgetting.contents(database, span)) is None:
            click.echo(f"{pump_id} has no hours from {start} to {end}. Nothing was changed.")
            return
        first, last = (
            datetime.fromtimestamp(time_s, zone).isoformat(" ", "minutes")
            for time_s in (found.first_s, found.last_s + HOUR_S)
        )
        energy = "none" if found.energy_kwh is None else f"{found.energy_kwh:,.2f} kWh"
        click.echo(
            f"This removes {counted(found.hours, 'hour')} of {pump_id}, from {first} to {last}."
        )
        click.echo(f"  energy: {energy}; imported in {found.imported_hours:,} of the hours")
        click.echo(f"  signals: {', '.join(found.signals)}")
        click.echo("  and the stored forecasts and estimates that rest on them")
        if found.first_s < from_s or found.last_s + HOUR_S > to_s:
            click.echo("History is kept in whole hours, so an hour that the span touches goes too.")
        if not (yes or click.confirm("Remove them for good?")):
            raise HeatcastError("nothing was changed")
        forgetting.forget(database, config, span)
    click.echo(
        f"Removed {counted(found.hours, 'hour')}. The daemon issues a new forecast when it starts."
    )


@click.command()
@click.argument("old")
@click.argument("new")
@config_option
def rename(old: str, new: str, config: Config) -> None:
    """Give a pump another id, before or after you edit it in the configuration."""
    from heatcast.gateway.maintenance import rename as renaming

    with _exclusive(config), _existing_database(config) as database:
        renaming.rename(database, config, old, new, time.time())
        click.echo(f"Renamed {old} to {new}, which has {_extent(database, new)}.")
        in_use = {pump.id for pump in config.pump} - {old} | {new}
        _clear_leftovers(config, database, "uplink", in_use)
        _clear_leftovers(config, database, "broker", in_use)
    if any(pump.id == old for pump in config.pump):
        click.echo(f'Now change id = "{old}" to "{new}" in the configuration.')
    click.echo("Start the daemon to tell the operator.")


@click.command()
@click.argument("out", type=OUT_FILE)
@config_option
def backup(out: Path, config: Config) -> None:
    """Copy the history to one file. The daemon may be running."""
    from heatcast.gateway.maintenance.backup import is_backup, write_backup

    if not out.parent.is_dir():
        raise HeatcastError(f"there is no folder {out.parent}")
    in_state_dir = out.parent.resolve() == Path(config.state_dir).resolve()
    if in_state_dir and out.name.partition("-")[0] in (FILE_NAME, f"{FILE_NAME}.salvaged"):
        raise HeatcastError(f"{out} belongs to the database in use; choose another name")
    if out.exists() and not (out.is_file() and (not out.stat().st_size or is_backup(out))):
        raise HeatcastError(f"{out} exists and is not a backup, so it was left as it is")
    failed = f"no backup was written to {out}: "
    with (
        reported_as(HeatcastError, failed, HeatcastError, OSError, sqlite3.Error),
        _existing_database(config) as database,
    ):
        if out.exists() and (notice := loss.notice(Path(config.state_dir))):
            raise HeatcastError(f"it may be all that is left. {notice}")
        write_backup(database, config, out, time.time())
    click.echo(f"Wrote and checked {out} ({out.stat().st_size / 2**20:,.1f} MiB).")


@click.command()
@click.argument("backup_file", metavar="BACKUP", type=FILE)
@config_option
@click.option("--force", is_flag=True, help="Take a backup that seems to be another site's.")
def restore(backup_file: Path, config: Config, force: bool) -> None:
    """Check a backup and return to it. What it replaces is set aside."""
    from heatcast.gateway.maintenance import restore as restoring

    with _exclusive(config):
        aside = restoring.restore(config, backup_file, force, time.time())
        click.echo(f"Restored {backup_file}.")
        with Database(config.state_dir) as database:
            for pump in config.pump:
                click.echo(f"  {pump.id} has {_extent(database, pump.id)}")
            for text in orphans.advice(database, config):
                click.echo(f"Note: {text}")
    if aside:
        click.echo(f"The database that it replaced is now {aside}")


@contextmanager
def _exclusive(config: Config) -> Iterator[None]:
    """Keep out daemons and imports, which hold parts of the history in memory."""
    if locks.is_recording(config.state_dir):
        raise StoreError(
            f"a heatcast daemon is running on {config.state_dir}, so nothing was changed. "
            "Stop it, as with `sudo systemctl stop heatcast`, and start it again afterwards"
        )
    with locks.sole_recorder(config.state_dir), locks.sole_importer(config.state_dir):
        yield


def _existing_database(config: Config) -> Database:
    path = Path(config.state_dir, FILE_NAME)
    if not (path.exists() and path.stat().st_size):
        raise StoreError(f"there is no database in {config.state_dir}")
    return Database(config.state_dir)


def _time_s(option: str, text: str, zone: ZoneInfo) -> float:
    """Return an option's time in seconds since 1970.

    Only ISO 8601 will do, since a misread date would remove the wrong hours.
    """
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise HeatcastError(
            f"{option}: write a time like 2027-01-14, 2027-01-14T06:00 or 2027-01-14T06:00Z, "
            f"not {text!r}"
        ) from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        at_clock_change = moment.utcoffset() != moment.replace(fold=1).utcoffset()
        if at_clock_change and len(text.strip()) > _LONGEST_DATE:
            raise HeatcastError(
                f"{option}: the clocks in {zone} skip or repeat {text}; "
                f"add an offset, as in {moment.isoformat(timespec='minutes')}"
            )
    return moment.timestamp()


def _extent(database: Database, pump_id: str) -> str:
    count, last_s = pumps.extent(database, pump_id)
    return (
        f"{counted(count, 'hour')}, up to {iso(last_s + HOUR_S)}"
        if last_s is not None
        else "no hours"
    )


def _clear_leftovers(
    config: Config, database: Database, name: BrokerName, in_use: set[str]
) -> None:
    """Try once to clear the old ids' retained messages on a broker.

    What does not get through stays noted for the daemon.
    """
    from heatcast.gateway.daemon.leftovers import Leftovers
    from heatcast.mqtt.visit import visit

    leftovers = Leftovers(config, database, name, in_use)
    if not leftovers.topics:
        leftovers.finish()
        return
    try:
        with visit(name, config.operator_broker if name == "uplink" else config.broker) as link:
            deadline_s = time.monotonic() + _CLEARING_S
            while not leftovers.cleared:
                if time.monotonic() > deadline_s:
                    raise HeatcastError(f"{name} {link.broker.url}: no answer")
                leftovers.tick(link)
                time.sleep(0.02)
    except HeatcastError as error:
        click.echo(f"Note: {error}. The daemon will clear the old id's messages there.")
