"""Keeps the gateway's default id, and the name of its session at the sensors' broker."""

import secrets

from heatcast.config.schema import Config
from heatcast.gateway.store import renames
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

# This holds the installation's id, and the ids of the pumps that it was last used with.
_INSTALLATION = Setting("gateway", tuple[str, list[str]], essential=True)
_SESSION = Setting("session", str, essential=True)
_FORMER_ID = Setting("former gateway {}", str, essential=True)  # by pump id
# By installation id: the name of the certificate or login that it began with, if it had one.
_NAME = Setting("gateway name {}", str, essential=True)
SETTINGS = (_INSTALLATION, _SESSION, _FORMER_ID, _NAME)


def gateway_id(database: Database, config: Config) -> str:
    """Return the configured id, or else one that is chosen once and kept."""
    return config.gateway_id or _as_gateway_id(database, _installation_id(database, config))


def foreseen_gateway_id(database: Database, config: Config) -> str:
    """Return the id too, but choose none for a new gateway, whose login may yet be corrected."""
    if _read(database)[0]:
        return gateway_id(database, config)
    return config.gateway_id or _login_name(config) or f"gw-{secrets.token_hex(4)}"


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
    dropped = _as_gateway_id(database, present_id)
    return dropped if dropped != _as_gateway_id(database, former_id) else None


def inherit(database: Database, predecessor: Database) -> None:
    """Take the predecessor's id, if this database has none of its own."""
    stored = _INSTALLATION.read_encoded(predecessor)
    if stored and not _INSTALLATION.read_encoded(database):
        _INSTALLATION.write_encoded(database, stored)
        name = _NAME.of(_read(database)[0])
        if stored_name := name.read_encoded(predecessor):
            name.write_encoded(database, stored_name)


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
            next_id = [*returning, ""][0] or _new_installation(database, config)
            for pump_id in before:
                _FORMER_ID.of(pump_id).write(database, known_id)
            _SESSION.delete(database)
            known_id = next_id
        _INSTALLATION.write(database, (known_id, pump_ids))
    return known_id


def _new_installation(database: Database, config: Config) -> str:
    installation_id = secrets.token_hex(4)
    if name := _login_name(config):
        _NAME.of(installation_id).write(database, name)
    return installation_id


def _login_name(config: Config) -> str | None:
    """Return the name by which access rules know this gateway, if it has one.

    A login for the sensors' broker does not count, since every house may have the same.
    """
    # This loads `ssl`, which takes 1.4 MiB that the worker can do without once the id is chosen.
    from heatcast.config.certificates import client_name

    broker = config.operator_broker
    return client_name(broker) if config.uplink or broker.cert_file else None


def _read(database: Database) -> tuple[str, list[str]]:
    """Return the installation's id, and the pumps that it was last used with."""
    return _INSTALLATION.read(database) or ("", [])


def _take_former(database: Database, pump_id: str) -> str:
    """Remove and return the id that the installation had when it lost this pump, or ""."""
    former_id = _FORMER_ID.of(pump_id).read(database) or ""
    _FORMER_ID.of(pump_id).delete(database)
    return former_id


def _as_gateway_id(database: Database, installation_id: str) -> str:
    return _NAME.of(installation_id).read(database) or f"gw-{installation_id}"
