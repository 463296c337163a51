"""Makes up the demo's feeders, with capacities that fit the load so that each verdict shows."""

from pathlib import Path

from heatcast.demo.cold_snap import MILD_HOURS
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import GridFiles
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.views.feeder import Feeder

PUMPS = {"T12-1": 9, "T12-2": 7, "T14-1": 8, "T14-2": 5, "T20-1": 4, "T20-2": 3}
_WEAKEST = "T12-1"  # it holds today, but not in the cold snap
# Each other feeder's planning peak takes this share of its capacity.
_SHARES = {"T12-2": 0.95, "T14-1": 1.04, "T14-2": 0.8, "T20-1": 0.66, "T20-2": 0.5}
_UNREPORTED = "pump_id,feeder\nhouse-37,T14-2\nhouse-38,T14-2\n"
_OTHER_KW_PER_PUMP = 2


def write_tables(db: str, folder: Path, now_s: float) -> tuple[Path, Path]:
    """Write the files for `--capacities` and `--feeders`, and return their paths."""
    capacities, feeders = folder / "capacities.csv", folder / "feeders.csv"
    feeders.write_text(_UNREPORTED)
    with FleetDatabase(db) as database, database.transaction() as connection:
        report = Fleet(connection, GridFiles(feeders=feeders).read(), now_s).report()
    lines = ["feeder,capacity_kw,other_load_kw"]
    for feeder in report.feeders:
        other_kw = _OTHER_KW_PER_PUMP * feeder.pumps
        lines.append(f"{feeder.feeder},{_capacity_kw(feeder, other_kw):.1f},{other_kw}")
    capacities.write_text("\n".join(lines))
    return capacities, feeders


def _capacity_kw(feeder: Feeder, other_kw: float) -> float:
    if feeder.feeder != _WEAKEST:
        share = _SHARES[feeder.feeder or ""]
        # The feeders that are to be ok must hold what their data may hide too.
        return round((feeder.peak_kw + other_kw) / share + feeder.unaccounted_kw * (share < 0.9))
    p90_kw = [hour.p90_kw for hour in feeder.week]
    return other_kw + (max(p90_kw[:MILD_HOURS]) + max(p90_kw)) / 2
