"""Gives the add-on's pump an id, and keeps its history when the id changes.

The add-on has one pump, so all that it has stored is that pump's, under whichever id.
"""

import logging
import secrets
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from heatcast.config.schema import Config
from heatcast.core.atomic import write_atomically
from heatcast.core.errors import StoreError, reported_as
from heatcast.gateway.maintenance.rename import rename
from heatcast.gateway.store import pumps, salvage
from heatcast.gateway.store.locks import sole_recorder

log = logging.getLogger(__name__)


class _Stored(Struct):
    version: Literal[1]
    pump_id: str


def default_id(data_dir: Path) -> str:
    """Return the pump's default id, which is made up once.

    Among a million add-ons, two share one with a chance of 0.2%.
    """
    # The id is kept outside the database, so that it outlasts the database's loss.
    path = data_dir / "default-id.json"
    if not path.exists():
        write_atomically(path, msgspec.json.encode(_Stored(1, f"ha-{secrets.token_hex(6)}")))
    with reported_as(StoreError, f"{path} cannot be read: ", msgspec.MsgspecError):
        return msgspec.json.decode(path.read_bytes(), type=_Stored).pump_id


def take_history_along(config: Config, now_s: float) -> None:
    """Rename the pump if its id has changed, as `heatcast rename` would."""
    state_dir, new = Path(config.state_dir), config.pump[0].id
    with sole_recorder(state_dir), salvage.open_or_salvage(state_dir, [new], now_s) as database:
        for old in sorted(pumps.known(database) - {new}):
            rename(database, config, old, new, now_s)
            log.info("renamed %s to %s, with its history", old, new)
