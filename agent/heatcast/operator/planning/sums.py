"""Adds up pumps in a form that can be added up again.

A feeder's figures are worked out from its sums alone. So they need no pump to be read again, and a
parent's sums come from those of the assets below it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.hourly.correction import Correction
from heatcast.forecast.hourly.loads import (
    DAY_CORRELATION,
    HOUR_CORRELATION,
    KIND_SHARES,
    Groups,
    Loads,
    sd_of_sum,
)
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.packed import DESIGN_SOURCES, LOADS, Packed, loads_of
from heatcast.operator.planning.energy import MONTH_SUM, month_sums
from heatcast.operator.planning.measured_sums import MeasuredSum

_LARGEST = ("single_pump_excess_kw", "single_pump_p90_excess_kw")  # They do not add up.
_SHAPES = {name: LOADS[name].shape for name in LOADS.names or ()}
_MONTHS_C = ("normal_c", "sd_c", "low_c", "high_c")
_SITE = np.dtype(
    [
        ("weight", "f8"),
        ("normal_winter_c", "f8"),
        *((name, "f8", 12) for name in _MONTHS_C),
        # These are [cold then hot, source]. The last two hold only what has that source.
        *((f"design_{name}", "f8", (2, len(DESIGN_SOURCES))) for name in ("share", "c", "sd_c")),
    ]
)
_LOADS = np.dtype(
    [
        *((name, "f4", shape) for name, shape in _SHAPES.items() if name not in _LARGEST),
        ("hour_variance", "f4", _SHAPES["hour_sd_kw"]),
        ("day_variance", "f4", _SHAPES["day_sd_kw"]),
        ("shapeless_kw", "f4", _SHAPES["kw"]),  # of the pumps without a shape of their own
    ]
)
SUMS = np.dtype(
    [
        ("months", MONTH_SUM, 12),
        ("site", _SITE),
        ("site_rank", "i8"),
        ("largest", "f4", (len(_LARGEST), *_SHAPES["top_kw"])),
        ("loads", _LOADS),
    ]
)
# A feeder has the mean climate of its pumps of the highest rank. Typical and requested pumps have
# the whole fleet's, and a whole feeder's meter has nearly all of the load.
_STAND_IN, _PUMP, _METER = range(3)


class SummedCorrection(NamedTuple):
    """Holds the sum of the corrections that start together, with their mean temperatures."""

    correction: Correction
    with_temps: int  # how many of them have temperatures


@dataclass(frozen=True, eq=False)
class Sums:
    """Holds all that a feeder's figures need of some pumps."""

    row: Packed  # an array of one SUMS
    household_kw: float = 0.0  # in the meters of whole houses
    measured: MeasuredSum | None = None
    corrections: Sequence[SummedCorrection] = ()

    @property
    def is_sited(self) -> bool:
        """Return whether any of the pumps was forecast for this place."""
        return bool(self.row["site_rank"][0] > _STAND_IN)

    @classmethod
    def of(cls, packed: Packed, are_elsewhere: bool = False) -> "Sums":
        """Return the sums of some pumps that have no meter data."""
        return cls(add_up(as_rows(packed, are_elsewhere), Groups.of([[1] * len(packed)])))

    @classmethod
    def of_parts(cls, parts: Sequence["Sums"]) -> "Sums":
        """Return the sums of all pumps of the parts."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            add_up(joined_rows(part.row for part in parts), Groups.of([[1] * len(parts)])),
            sum(part.household_kw for part in parts),
            MeasuredSum.of_parts([part.measured for part in parts if part.measured]),
            summed_corrections(each for part in parts for each in part.corrections),
        )


def sums_of_groups(
    packed: Packed,
    groups: Groups,
    household_kw: Floats,
    measured: Sequence[DayLoads | None],
    corrections: Sequence[Correction | None],
) -> list[Sums]:
    """Return the sums of each group of pumps. All but `groups` has an entry for each pump."""
    rows = as_rows(packed)
    totals = add_up(rows, groups)
    level_kw = mean_kw(rows["loads"]["kw"]) if any(measured) else np.zeros((len(packed), 0))
    starts = groups.starts.tolist()
    return [
        Sums(
            joined_rows([totals[number : number + 1]]),
            float(household_kw[own].sum()),
            MeasuredSum.of(measured[own], level_kw[own]),
            summed_corrections(
                SummedCorrection(each, int(not np.isnan(each.temp_c[0])))
                for each in corrections[own]
                if each
            ),
        )
        for number, own in enumerate(map(slice, starts, [*starts[1:], len(packed)]))
    ]


def mean_kw(kw: Floats) -> Floats:
    """Return a week's mean of the loads [..., knot, kind of day, hour]."""
    return np.asarray((KIND_SHARES @ kw).mean(axis=-1))


def summed_corrections(corrections: Iterable[SummedCorrection]) -> list[SummedCorrection]:
    """Return one correction for each time at which any of these starts."""
    by_start = defaultdict(list)
    for each in corrections:
        by_start[each.correction.first_s].append(each)
    found = []
    for first_s, some in sorted(by_start.items()):
        kw = np.sum([each.correction.kw for each in some], axis=0)
        temp_c = some[0].correction.temp_c
        if known := [(each.temp_c, count) for each, count in some if count]:
            temps_c, counts = zip(*known, strict=True)
            temp_c = (np.array(counts) @ temps_c / sum(counts)).astype(np.float32)
        with_temps = sum(each.with_temps for each in some)
        found.append(SummedCorrection(Correction(first_s, kw, temp_c), with_temps))
    return found


def as_rows(packed: Packed, are_elsewhere: bool = False) -> Packed:
    """Return each packed forecast as the SUMS of one pump."""
    rows = np.empty(len(packed), SUMS)
    rows["months"] = month_sums(packed["months"])
    pumps, loads = loads_of(packed), rows["loads"]
    for name, values in vars(pumps).items():
        if name in _LARGEST:
            rows["largest"][:, _LARGEST.index(name)] = values
        else:
            loads[name] = values
    np.square(pumps.hour_sd_kw, out=loads["hour_variance"])
    np.square(pumps.day_sd_kw, out=loads["day_variance"])
    is_shapeless = ~(packed["own_shape"] | packed["whole_feeder"])
    np.multiply(pumps.kw, is_shapeless[:, None, None, None], out=loads["shapeless_kw"])

    site, design = rows["site"], packed["design"]
    site["weight"], site["normal_winter_c"] = 1, packed["normal_winter_c"]
    for name in _MONTHS_C:
        site[name] = packed["months"][name]
    site["design_share"] = has = design["source"][..., None] == np.arange(len(DESIGN_SOURCES))
    site["design_c"] = has * design["temp_c"][..., None]
    site["design_sd_c"] = has * design["sd_c"][..., None]
    rank = np.where(packed["whole_feeder"], _METER, _PUMP)
    rows["site_rank"] = _STAND_IN if are_elsewhere else rank
    return rows


def add_up(rows: Packed, groups: Groups) -> Packed:
    """Return each group's SUMS. A row's site counts once, however many pumps it stands for."""
    totals = np.empty(len(groups.starts), SUMS)
    for name, kind in (("months", "f8"), ("loads", "f4")):
        _numbers(totals, name, kind)[:] = groups.total(_numbers(rows, name, kind))
    counted = rows["largest"] * (groups.counts > 0)[:, None, None]
    totals["largest"] = np.maximum.reduceat(counted, groups.starts)
    totals["site_rank"] = np.maximum.reduceat(rows["site_rank"], groups.starts)
    highest = totals["site_rank"].repeat(np.diff(groups.starts, append=len(rows)))
    sites = _numbers(rows, "site", "f8") * (rows["site_rank"] == highest)[:, None]
    _numbers(totals, "site", "f8")[:] = np.add.reduceat(sites, groups.starts)
    return totals


def _numbers(rows: Packed, name: str, kind: str) -> Floats:
    """Return a view of all numbers in one field of the rows, as [row, number]."""
    return np.asarray(rows[name].reshape(len(rows), -1).view(kind))


def joined_rows(parts: Iterable[Packed]) -> Packed:
    """Return a new array of SUMS. It joins the bytes, because NumPy would copy field by field."""
    return np.frombuffer(bytearray().join(part.view(np.uint8).data for part in parts), SUMS)


def with_more(rows: Packed, pump: Packed, counts: Floats) -> Packed:
    """Return the rows with the loads and energies of `counts` more of one pump, at least 1 each."""
    rows = joined_rows([rows])
    for name, kind in (("months", "f8"), ("loads", "f4")):
        _numbers(rows, name, kind)[:] += counts[:, None] * _numbers(pump, name, kind)
    np.maximum(rows["largest"], pump["largest"], out=rows["largest"])
    return rows


def total_loads(rows: Packed) -> Loads:
    """Return the loads of an array of SUMS."""
    sums = rows["loads"]
    found = {name: np.ascontiguousarray(sums[name]) for name in _SHAPES if name not in _LARGEST}
    found |= dict(zip(_LARGEST, rows["largest"].swapaxes(0, 1), strict=True))
    found["hour_sd_kw"] = sd_of_sum(sums["hour_variance"], sums["hour_sd_kw"], HOUR_CORRELATION)
    found["day_sd_kw"] = sd_of_sum(sums["day_variance"], sums["day_sd_kw"], DAY_CORRELATION)
    return Loads(**found)


def mean_sites(rows: Packed) -> Packed:
    """Return the mean of the sites that each of the SUMS holds."""
    means = _numbers(rows, "site", "f8") / rows["site"]["weight"][:, None]
    # A mean often lies just between two tenths, where the order of adding must not decide.
    return np.asarray(means.round(9).view(_SITE)[:, 0])
