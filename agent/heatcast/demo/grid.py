"""Makes up the demo's grid, with capacities that fit the load so that each verdict shows."""

from pathlib import Path

from heatcast.demo.cold_snap import MILD_HOURS
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import GridFiles
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.views.feeder import Feeder

PUMPS = {"T12-1": 9, "T12-2": 7, "T14-1": 8, "T14-2": 5, "T20-1": 4, "T20-2": 3}
_SUBSTATION = "North"  # The transformers below it are named by their feeders' first part.
_WEAKEST = "T12-1"  # it holds today, but not in the cold snap
# Each other asset's planning peak takes this share of its capacity.
_SHARES = {
    _SUBSTATION: 0.6,
    **{"T12": 0.8, "T12-2": 0.95},
    **{"T14": 1.15, "T14-1": 0.85, "T14-2": 0.8},  # Only the transformer is over.
    **{"T20": 0.75, "T20-1": 0.66, "T20-2": 0.5},
}
_UNREPORTED = "pump_id,feeder\nhouse-37,T14-2\nhouse-38,T14-2\n"
_OTHER_KW_PER_PUMP = 2
_TRIAL_KW = 500  # every capacity, until the peaks are known


def write_tables(db: str, folder: Path, now_s: float) -> tuple[Path, Path]:
    """Write the files for `--capacities` and `--feeders`, and return their paths."""
    capacities, feeders = folder / "capacities.csv", folder / "feeders.csv"
    feeders.write_text(_UNREPORTED)
    parents = {name: name.partition("-")[0] for name in PUMPS}
    parents = {_SUBSTATION: "", **dict.fromkeys(parents.values(), _SUBSTATION), **parents}

    def write(capacities_kw: dict[str, float]) -> None:
        lines = ["feeder,parent,kind,capacity_kw,other_load_kw"]
        for name, parent in parents.items():
            kind = "feeder" if name in PUMPS else "transformer" if parent else "substation"
            other_kw = _OTHER_KW_PER_PUMP * PUMPS[name] if name in PUMPS else ""
            lines.append(f"{name},{parent},{kind},{capacities_kw[name]:.1f},{other_kw}")
        capacities.write_text("\n".join(lines))

    write(dict.fromkeys(parents, _TRIAL_KW))
    with FleetDatabase(db) as database, database.transaction() as connection:
        report = Fleet(connection, GridFiles(capacities, feeders).read(), now_s).report()
    write({feeder.feeder or "": _capacity_kw(feeder) for feeder in report.feeders})
    return capacities, feeders


def _capacity_kw(feeder: Feeder) -> float:
    other_kw = feeder.other_load_kw or 0
    if feeder.feeder != _WEAKEST:
        share = _SHARES[feeder.feeder or ""]
        # The assets that are to be ok must hold what their data may hide too.
        return round((feeder.peak_kw + other_kw) / share + feeder.unaccounted_kw * (share < 0.9))
    p90_kw = [hour.p90_kw for hour in feeder.week]
    return other_kw + (max(p90_kw[:MILD_HOURS]) + max(p90_kw)) / 2
