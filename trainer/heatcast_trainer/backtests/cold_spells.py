"""Forecasts feeders' peaks in a dataset's real cold spells, from the readings before each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from heatcast.compose.forecast import compose
from heatcast.core.arrays import Floats, Ints
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import date_of
from heatcast.forecast.daily.pump import Model
from heatcast.forecast.hourly.loads import Groups, Loads, add_up, between_knots
from heatcast.forecast.hourly.peaks import Peaks
from heatcast_trainer.backtests.backtest import inputs_on

_SPELL_DAYS = 7  # around its coldest day
_MOST_SPELLS, _DAYS_APART = 3, 21
_COLD_SHARE = 0.05  # A spell's coldest day is among so few of the dataset's.
# A pump takes part with so many days before the spell, and this share of the spell's hours.
_LEAST_HISTORY_DAYS, _LEAST_HOURS_SHARE = 30, 0.95
_FEEDER_PUMPS, _DEALS = 10, 12  # The pumps are dealt out to feeders of this size so many times.
_COLUMNS = pl.Schema(
    {
        "issued": pl.String(),
        "temp_c": pl.Float64(),
        "devices": pl.List(pl.String()),
        **dict.fromkeys(["actual_kw", "likely_kw", "p90_kw"], pl.Float64()),
    }
)


@dataclass(frozen=True)
class Spell:
    """Holds a week of cold, and the pumps that were read before and through it."""

    first_day: int
    coldest_c: float  # the lowest daily mean
    devices: list[Device]
    actual_kw: Floats  # [device, hour]


def cold_spells(devices: Sequence[Device], judged_from: dict[str, int]) -> Iterator[Spell]:
    """Yield one dataset's coldest spells. A device takes part from its day in `judged_from`."""
    pumps = [device for device in devices if not device.whole_feeder]
    frames = (pl.DataFrame({"day": d.history.days, "c": d.history.temp_c}) for d in pumps)
    by_day = pl.concat([pl.DataFrame(schema={"day": pl.Int64, "c": pl.Float64}), *frames])
    by_day = by_day.drop_nans().group_by("day").mean().sort("c", "day")
    taken: list[int] = []
    for day, temp_c in by_day.head(int(_COLD_SHARE * len(by_day))).iter_rows():
        days = day - _SPELL_DAYS // 2 + np.arange(_SPELL_DAYS)
        if len(taken) == _MOST_SPELLS or any(abs(day - other) < _DAYS_APART for other in taken):
            continue
        if read := [each for each in pumps if _takes_part(each, days, judged_from[each.id])]:
            taken.append(day)
            actual_kw = np.nan_to_num([_hours_kw(each, days) for each in read])
            coldest_c = by_day.filter(pl.col("day").is_in(days.tolist()))["c"].to_numpy().min()
            yield Spell(int(days[0]), min(temp_c, coldest_c), read, actual_kw)


def _hours_kw(device: Device, days: Ints) -> Floats:
    return device.history.between(int(days[0]), int(days[-1]) + 1).hourly_kw.ravel()


def _takes_part(device: Device, days: Ints, judged_from: int) -> bool:
    history = device.history
    return bool(
        judged_from <= days[0]
        and history.end_day > days[-1]
        and np.isfinite(history.daily_kwh[history.days < days[0]]).sum() >= _LEAST_HISTORY_DAYS
        and np.isfinite(_hours_kw(device, days)).sum() >= _LEAST_HOURS_SHARE * 24 * len(days)
    )


def feeder_peaks(models: dict[str, Model], spells: Sequence[Spell]) -> pl.DataFrame:
    """Return a row for each spell and random feeder. `models` has one for each device's id.

    The forecast is that of `report --temp`, given the spell's coldest daily mean.
    """
    return pl.concat([pl.DataFrame(schema=_COLUMNS), *(_peaks(models, each) for each in spells)])


def _peaks(models: dict[str, Model], spell: Spell) -> pl.DataFrame:
    work = [(models[device.id], device) for device in spell.devices]
    found = parallel_map(partial(_loads, spell.first_day), work, "peaks", threaded=True)
    loads = Loads(*map(np.array, zip(*(vars(each).values() for each in found), strict=True)))
    members = _dealt(len(found))
    chosen = Loads(*(values[members.ravel()] for values in vars(loads).values()))
    peaks = Peaks.of(add_up(chosen, Groups.of(np.ones_like(members).tolist())).with_rebound())
    temp_c = np.full((len(members), 1), spell.coldest_c)
    columns = {
        "issued": str(date_of(spell.first_day)),
        "temp_c": spell.coldest_c,
        "devices": [[spell.devices[index].id for index in row] for row in members],
        "actual_kw": spell.actual_kw[members].sum(axis=1).max(axis=1),
        "likely_kw": between_knots(peaks.likely_kw, temp_c)[:, 0],
        "p90_kw": between_knots(peaks.p90_kw, temp_c)[:, 0],
    }
    return pl.DataFrame(columns).cast(_COLUMNS)


def _loads(day: int, work: tuple[Model, Device]) -> Loads:
    model, device = work
    response = compose(model, inputs_on(device, day)).response
    assert response is not None
    return Loads.of_response(response)


def _dealt(pumps: int) -> Ints:
    """Return the indices of each feeder's pumps. A small fleet gets smaller feeders."""
    size = int(np.clip(pumps // 4, 1, _FEEDER_PUMPS))
    rng = np.random.default_rng(0)
    deals = [rng.permutation(pumps)[: pumps // size * size] for _ in range(_DEALS)]
    return np.reshape(deals if size > 1 else deals[0], (-1, size))
