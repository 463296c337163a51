"""Keeps the gateway's made-up id, and the name of its session at the sensors' broker."""

import secrets

from heatcast.config.schema import Config
from heatcast.gateway.store import renames
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

# This holds the installation's id, and the ids of the pumps that it was last used with.
_INSTALLATION = Setting("gateway", tuple[str, list[str]], essential=True)
_SESSION = Setting("session", str, essential=True)
_FORMER_ID = Setting("former gateway {}", str, essential=True)  # by pump id
SETTINGS = (_INSTALLATION, _SESSION, _FORMER_ID)


def gateway_id(database: Database, config: Config) -> str:
    """Return the configured id, or else one that is made up once and kept."""
    return config.gateway_id or _as_gateway_id(_installation_id(database, config))


def session_id(database: Database, config: Config) -> str:
    """Return the id of the session at the sensors' broker.

    The broker queues readings under it, so it must last.
    """
    installation_id = _installation_id(database, config)
    return _SESSION.read(database) or installation_id


def undo_change(
    database: Database, pump_id: str, sent_as: str | None, keep_session: bool
) -> str | None:
    """Go back to the id that the gateway had with this pump, and return the dropped one, if any.

    An edited pump id looks like a clone until `rename` says otherwise. `sent_as` is the gateway id
    in the pump's last forecast, which is all that 0.1.0 kept of an earlier id.
    """
    present_id, pump_ids = _read(database)
    former_id = _take_former(database, pump_id)
    if not former_id and pump_id not in pump_ids and sent_as and sent_as.startswith("gw-"):
        former_id = sent_as.removeprefix("gw-")
    if not present_id or former_id in ("", present_id):
        return None
    if keep_session and not _SESSION.read(database):
        _SESSION.write(database, present_id)
    _INSTALLATION.write(database, (former_id, pump_ids))
    return _as_gateway_id(present_id)


def inherit(database: Database, predecessor: Database) -> None:
    """Take the predecessor's id, if this database has none of its own."""
    stored = _INSTALLATION.read_encoded(predecessor)
    if stored and not _INSTALLATION.read_encoded(database):
        _INSTALLATION.write_encoded(database, stored)


def _installation_id(database: Database, config: Config) -> str:
    """Return the installation's id, which is random and lasts.

    A clone of this gateway with other pumps gets its own.
    """
    pump_ids = sorted(pump.id for pump in config.pump)
    with database.transaction(sync=True):
        known_id, known_pumps = _read(database)
        if known_pumps == pump_ids:
            return known_id
        renamed = renames.read(database)
        before, now = (
            {renames.present_id(renamed, each) for each in ids} for ids in (known_pumps, pump_ids)
        )
        if before.isdisjoint(now):
            returning = filter(None, (_take_former(database, each) for each in sorted(now)))
            # The edit of a pump's id may have been undone.
            next_id = [*returning, secrets.token_hex(4)][0]
            for pump_id in before:
                _FORMER_ID.of(pump_id).write(database, known_id)
            _SESSION.delete(database)
            known_id = next_id
        _INSTALLATION.write(database, (known_id, pump_ids))
    return known_id


def _read(database: Database) -> tuple[str, list[str]]:
    """Return the installation's id, and the pumps that it was last used with."""
    return _INSTALLATION.read(database) or ("", [])


def _take_former(database: Database, pump_id: str) -> str:
    """Remove and return the id that the installation had when it lost this pump, or ""."""
    former_id = _FORMER_ID.of(pump_id).read(database) or ""
    _FORMER_ID.of(pump_id).delete(database)
    return former_id


def _as_gateway_id(installation_id: str) -> str:
    return f"gw-{installation_id}"
