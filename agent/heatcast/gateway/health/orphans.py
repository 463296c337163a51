"""Tells the user of stored history that matches no configured pump."""

from heatcast.config.schema import Config
from heatcast.gateway.store import pumps, renames
from heatcast.gateway.store.database import Database


def advice(database: Database, config: Config) -> list[str]:
    """Return a text for each such history, which says what is wrong and gives the cure."""
    configured = [pump.id for pump in config.pump]
    texts = []
    for orphan in pumps.orphans(database, config):
        former = [each.old for each in renames.read(database) if each.new == orphan]
        if former and former[-1] in configured:
            cure = f'Finish the rename: change id = "{former[-1]}" to "{orphan}" there.'
        else:
            new = configured[0] if len(configured) == 1 else "NEW"
            cure = (
                f"If its id was changed, stop the daemon and run `heatcast rename {orphan} {new}`. "
                "If the pump is gone, or this gateway is a copy of another, run "
                f"`heatcast forget --pump {orphan} --from 1990-01-01 --to 2100-01-01`."
            )
        texts.append(f"The stored history of {orphan} matches no pump in the configuration. {cure}")
    return texts
