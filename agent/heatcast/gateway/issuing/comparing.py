"""Tries a new bundle on this gateway's own history, beside the one in use."""

import math
from functools import partial
from pathlib import Path

from heatcast.config.schema import Config, Pump
from heatcast.config.virtual_meter import check_meter_update
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.errors import BundleError
from heatcast.core.updates import UpdateKind, UpdateRefusedError
from heatcast.forecast.base.calendar import day_start_s, local_day, month_edges
from heatcast.gateway.issuing.estimator import Estimator
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store import estimates, hours
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.installed import bundle_dir, update_dir

# A trial has to fit into the time that the daemon gives its worker.
_TRIED_PUMPS = 10
_TRIED_MONTHS = 3
_TRIED_HOURS = 30 * 24  # of a virtual meter
_MIN_COVERAGE = 0.9  # A month with less coverage is not compared.
# A few months of a few pumps cannot rank two good models, so this only stops a broken one.
_WORSE_FACTOR = 1.5
_WORSE_SHARE = 0.1
_MOST_CHANGE_FACTOR = 3


class _Score:
    """Sums up what one model made of the tried pumps."""

    def __init__(self) -> None:
        self.total_kwh = 1.0  # It is never 0, since one is divided by the other.
        self.measured_kwh = self.miss_kwh = 0.0

    def note(self, expected_kwh: float, measured_kwh: float) -> None:
        self.measured_kwh += measured_kwh
        self.miss_kwh += abs(expected_kwh - measured_kwh)


def try_out(
    config: Config, database: Database, kind: UpdateKind, folder: Path, now_s: float, compare: bool
) -> None:
    """Raise BundleError unless the bundle runs and, with `compare`, is near the one in use."""
    score = _score_forecasts if kind == "forecast" else _score_meter
    new = score(config, database, folder, now_s)
    if not compare:
        return
    try:
        current = score(config, database, update_dir(config, kind), now_s)
    except (BundleError, ArithmeticError):
        try:
            current = score(config, database, None, now_s)
        except (BundleError, ArithmeticError):
            return  # No other model runs, so this one is the cure.
    if new.miss_kwh > _WORSE_FACTOR * current.miss_kwh + _WORSE_SHARE * new.measured_kwh:
        text = f"it misses past months by {new.miss_kwh:.0f} kWh, against {current.miss_kwh:.0f}"
        raise UpdateRefusedError("less_accurate", text)
    if not 1 / _MOST_CHANGE_FACTOR < new.total_kwh / current.total_kwh < _MOST_CHANGE_FACTOR:
        span = "a year" if kind == "forecast" else "in 30 days"
        text = f"it expects {new.total_kwh:.0f} kWh {span}, against {current.total_kwh:.0f}"
        raise UpdateRefusedError("implausible", text)


def _score_forecasts(
    config: Config, database: Database, folder: Path | None, now_s: float
) -> _Score:
    issuer = Issuer(config, database, folder or bundle_dir(config, version=0))
    issue = partial(issuer.issue, on_trial=True)
    score = _Score()
    for pump in _some(config.pump):
        forecast = issue(pump, now_s)
        score.total_kwh += sum(month.energy_kwh.mean for month in forecast.months)
        # Going backwards, each forecast tells what was measured in the month that is tried next.
        edge_days = month_edges(local_day(now_s, pump.zone), -_TRIED_MONTHS, _TRIED_MONTHS)
        for first_day in reversed(edge_days[:-1].tolist()):
            month = forecast.last_month
            forecast = issue(pump, day_start_s(first_day, pump.zone), in_hindsight=True)
            if month.measured_kwh is not None and month.coverage >= _MIN_COVERAGE:
                score.note(forecast.months[0].energy_kwh.p50, month.measured_kwh / month.coverage)
    return score


def _score_meter(config: Config, database: Database, folder: Path | None, now_s: float) -> _Score:
    if folder is not None:
        check_meter_update(config, folder)
    estimator = Estimator(database, folder)
    score = _Score()
    for pump in _some([pump for pump in config.pump if pump.virtual_meter]):
        end_s = hour_of(estimates.newest_s(database, pump.id, now_s) or now_s) + HOUR_S
        span = range(end_s - _TRIED_HOURS * HOUR_S, end_s)
        by_hour = estimator.estimate(pump, span)
        score.total_kwh += sum(by_hour.values())
        stored = hours.summaries(database, pump.id, span.start, span.stop, pump.max_kw)
        measured = {
            start_s: kwh
            for start_s, kwh, covered_s, marks, _ in stored
            if start_s in by_hour and covered_s == HOUR_S and not marks & Mark.SUSPECT
        }
        score.note(sum(by_hour[start_s] for start_s in measured), sum(measured.values()))
    return score


def _some(pumps: list[Pump]) -> list[Pump]:
    return pumps[:: math.ceil(len(pumps) / _TRIED_PUMPS)]
