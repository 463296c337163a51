"""The gateway's made-up id, and the name of its session at the sensors' broker."""

import secrets

import msgspec

from heatcast.config.schema import Config
from heatcast.gateway.store import renames
from heatcast.gateway.store.database import Database

_KEY = "gateway"
_SESSION_KEY = "session"


def gateway_id(database: Database, config: Config) -> str:
    """The configured id, or else one that is made up once and kept."""
    return config.gateway_id or _as_gateway_id(_installation_id(database, config))


def session_id(database: Database, config: Config) -> str:
    """The broker queues readings under this, so it must last."""
    installation_id = _installation_id(database, config)
    return _text(database, _SESSION_KEY) or installation_id


def undo_change(
    database: Database, pump_id: str, sent_as: str | None, keep_session: bool
) -> str | None:
    """Return to the id that the gateway had with this pump, and give the one that it drops.

    An edited pump id looks like a clone until `rename` says otherwise. `sent_as` is the gateway id
    in the pump's last forecast, which is all that 0.1.0 kept of an earlier id.
    """
    present_id, pump_ids = _read(database)
    former_id = _take_former(database, pump_id)
    if not former_id and pump_id not in pump_ids and sent_as and sent_as.startswith("gw-"):
        former_id = sent_as.removeprefix("gw-")
    if not present_id or former_id in ("", present_id):
        return None
    if keep_session and not database.value(_SESSION_KEY):
        database.set_value(_SESSION_KEY, msgspec.json.encode(present_id))
    database.set_value(_KEY, msgspec.json.encode([former_id, pump_ids]))
    return _as_gateway_id(present_id)


def inherit(database: Database, predecessor: Database) -> None:
    """Take the predecessor's id, if this database has none of its own."""
    if not database.value(_KEY) and (stored := predecessor.value(_KEY)):
        database.set_value(_KEY, stored)


def _installation_id(database: Database, config: Config) -> str:
    """Random and lasting, except that a clone of this gateway with other pumps gets its own."""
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
            next_id = [*returning, secrets.token_hex(4)][0]  # the edit may have been undone
            for pump_id in before:
                database.set_value(_former_key(pump_id), msgspec.json.encode(known_id))
            database.delete_value(_SESSION_KEY)
            known_id = next_id
        database.set_value(_KEY, msgspec.json.encode([known_id, pump_ids]))
    return known_id


def _read(database: Database) -> tuple[str, list[str]]:
    """The installation's id, and the pumps that it was last used with."""
    decoder = msgspec.json.Decoder(tuple[str, list[str]])
    return database.decode(decoder.decode, database.value(_KEY) or b'["", []]')


def _text(database: Database, key: str) -> str:
    return database.decode(msgspec.json.Decoder(str).decode, database.value(key) or b'""')


def _take_former(database: Database, pump_id: str) -> str:
    """The id that the installation had when it lost this pump, if any. It is given only once."""
    former_id = _text(database, _former_key(pump_id))
    database.delete_value(_former_key(pump_id))
    return former_id


def _former_key(pump_id: str) -> str:
    return f"former gateway {pump_id}"


def _as_gateway_id(installation_id: str) -> str:
    return f"gw-{installation_id}"
