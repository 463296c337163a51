"""Checks a model update, tries it on this gateway's own history, and installs it."""

import math

from msgspec.structs import replace

from heatcast.bundles import bundle
from heatcast.bundles.signed import verify
from heatcast.config.schema import Config, Pump
from heatcast.core.atomic import make_folder, write_atomically
from heatcast.core.errors import BundleError
from heatcast.forecast.base.calendar import day_start_s, local_day, month_edges
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.installed import Installed, bundle_dir, read_installed, write_installed

# A trial has to fit into the time that the daemon gives its worker.
_TRIED_PUMPS = 10
_TRIED_MONTHS = 3
_MIN_COVERAGE = 0.9  # A month with less coverage is not compared.
# A few months of a few pumps cannot rank two good models, so this only stops a broken one.
_WORSE_FACTOR = 1.5
_WORSE_SHARE = 0.1
_MOST_CHANGE_FACTOR = 3


def install_update(config: Config, database: Database, payload: bytes, now_s: float) -> None:
    """Install the update if it passes its trial.

    Otherwise raise BundleError, and leave the model in use as it is.
    """
    assert config.updates is not None
    update = verify(payload, config.updates.public_key)
    before = read_installed(config)
    if update.version == before.active:
        return  # This is the retained message again.
    if update.version <= before.highest:
        raise BundleError(
            f"its version {update.version} is not above {before.highest}, seen before"
        )
    try:
        current = Issuer(config, database)
    except BundleError:
        current = Issuer(config, database, bundle_dir(config, version=0))
    folder = bundle_dir(config, update.version)
    make_folder(folder)
    write_atomically(folder / bundle.GRAPH_FILE, update.graph)
    if update.hourly_graph is not None:
        write_atomically(folder / bundle.HOURLY_GRAPH_FILE, update.hourly_graph)
    write_atomically(folder / bundle.MANIFEST_FILE, update.manifest)
    try:
        _compare(Issuer(config, database, folder), current, config.pump, now_s)
    except (BundleError, ArithmeticError) as error:
        write_installed(config, replace(before, highest=update.version))
        raise BundleError(f"version {update.version} failed its trial: {error}") from error
    write_installed(
        config, Installed(active=update.version, previous=before.active, highest=update.version)
    )


def _compare(new: Issuer, current: Issuer, pumps: list[Pump], now_s: float) -> None:
    year_kwh = {new: 1.0, current: 1.0}  # These are never 0, since one is divided by the other.
    miss_kwh = {new: 0.0, current: 0.0}
    actual_kwh = 0.0
    for pump in pumps[:: math.ceil(len(pumps) / _TRIED_PUMPS)]:
        for issuer in (new, current):
            forecast = issuer.issue(pump, now_s)
            year_kwh[issuer] += sum(month.energy_kwh.mean for month in forecast.months)
        # Going backwards, each forecast tells what was measured in the month that is tried next.
        edge_days = month_edges(local_day(now_s, pump.zone), -_TRIED_MONTHS, _TRIED_MONTHS)
        for first_day in reversed(edge_days[:-1].tolist()):
            measured = forecast.last_month
            month_kwh = None
            if measured.measured_kwh is not None and measured.coverage >= _MIN_COVERAGE:
                month_kwh = measured.measured_kwh / measured.coverage
                actual_kwh += month_kwh
            for issuer in (new, current):
                forecast = issuer.issue(pump, day_start_s(first_day, pump.zone), in_hindsight=True)
                if month_kwh is not None:
                    miss_kwh[issuer] += abs(forecast.months[0].energy_kwh.p50 - month_kwh)
    if miss_kwh[new] > _WORSE_FACTOR * miss_kwh[current] + _WORSE_SHARE * actual_kwh:
        raise BundleError(
            f"it misses past months by {miss_kwh[new]:.0f} kWh, against {miss_kwh[current]:.0f}"
        )
    if not 1 / _MOST_CHANGE_FACTOR < year_kwh[new] / year_kwh[current] < _MOST_CHANGE_FACTOR:
        raise BundleError(
            f"it expects {year_kwh[new]:.0f} kWh a year, against {year_kwh[current]:.0f}"
        )
