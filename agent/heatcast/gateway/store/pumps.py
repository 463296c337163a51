"""Lists the pumps that the database knows, whatever the configuration says."""

from heatcast.config.schema import Config
from heatcast.gateway.store.database import Database


def with_history(database: Database) -> list[str]:
    """Return the ids that have stored hours."""
    having = "SELECT id FROM pump WHERE EXISTS (SELECT 1 FROM hour WHERE hour.pump = pump.id)"
    return [pump_id for (pump_id,) in database.query(having)]


def orphans(database: Database, config: Config) -> list[str]:
    """Return the ids that have stored hours, and are not configured."""
    return sorted({*with_history(database)} - {pump.id for pump in config.pump})


def known(database: Database) -> set[str]:
    """Return the ids that have streams or a forecast, even if they have no hours."""
    rows = database.query("SELECT pump FROM stream UNION SELECT pump FROM forecast")
    return {pump_id for (pump_id,) in rows}


def extent(database: Database, pump_id: str) -> tuple[int, int | None]:
    """Return how many hours the pump has, and the start of the last."""
    ((count, last_s),) = database.query(
        "SELECT count(*), max(start_s) FROM hour WHERE pump = ?", pump_id
    )
    return count, last_s
