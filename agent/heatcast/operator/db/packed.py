"""Packs the figures that totals need from a forecast into a NumPy row, a "packed forecast".

Thousands of them load as one array. This module also lays out the rows of stored hindcasts, and
finds the packed forecasts whose size is implausible.

The database stores each row's bytes, so a change to a layout needs a step in steps/.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from heatcast.core.arrays import Flags, Floats
from heatcast.core.findings import DROPS, most_hidden
from heatcast.core.message import (
    LADDER_PERCENTILES,
    MAX_KW,
    RESPONSE_TEMPS_C,
    Forecast,
    IssuedEnergy,
    Month,
    Response,
)
from heatcast.core.timestamps import parse_time
from heatcast.forecast.base.calendar import utc_start_s
from heatcast.forecast.hourly.loads import Loads
from heatcast.readings.spans.units import HUGE_KW

MONTH_H = 730  # on average
MONTH = np.dtype(
    [
        ("start_offset_s", "<f8"),  # from the start of the month in UTC to the local one's
        ("mean_kwh", "<f8"),
        ("quantiles_kwh", "<f8", 3),  # p10, p50 and p90
        ("measured_kwh", "<f8"),
        ("estimated_kwh", "<f8"),
        ("own_sd_kwh", "<f8"),
        ("ladder_kwh", "<f8", len(LADDER_PERCENTILES)),
        ("normal_c", "<f4"),
        ("sd_c", "<f4"),
        ("low_c", "<f4"),
        ("high_c", "<f4"),
    ]
)
DESIGN_SOURCES = ("guess", "record", "configured")
DESIGN = np.dtype([("temp_c", "<f8"), ("sd_c", "<f8"), ("source", "<i8")])
_KNOTS = len(RESPONSE_TEMPS_C)
# These are the fields of `Loads`. Sixteen bits hold the three digits that a message gives.
LOADS = np.dtype(
    [
        ("kw", "<f2", (_KNOTS, 2, 24)),
        ("hour_sd_kw", "<f2", (_KNOTS, 24)),
        *(
            (name, "<f2", _KNOTS)
            for name in (
                "day_sd_kw",
                "extrapolation_sd_kw",
                "top_kw",
                "rebound_kw",
                "single_pump_excess_kw",
                "single_pump_p90_excess_kw",
                "nameplate_kw",
            )
        ),
    ]
)
PACKED = np.dtype(
    [
        ("months", MONTH, 12),  # from January, whichever the forecast starts with
        ("design", DESIGN, 2),  # cold, then hot
        ("normal_winter_c", "<f8"),
        ("design_cold_peak_kw", "<f8"),
        ("described_kw", "<f8"),  # NaN if the message does not give it
        ("present_share", "<f8"),  # of its former load, after a lasting drop; otherwise NaN
        ("drop_s", "<f8"),  # when that drop began
        ("harsh_season_s", "<f8"),  # up to when it was read in a winter; NaN if never
        ("summer_s", "<f8"),  # the same for a whole feeder's summer
        ("hidden_share", "<f8"),  # of its load, that its findings may hide
        ("unit_kw", "<f8"),  # of `loads`; more than 1 only for a large feeder
        ("fault", "S23"),  # the cause of the finding that hides most
        ("rests_on_prior", "?"),
        ("loads", LOADS),
        ("own_shape", "?"),
        ("whole_feeder", "?"),
        ("timezone", "S46"),  # empty if unknown; the length keeps the rows aligned
    ]
)

TRACK_RECORD_MONTHS = 12
# A month is compared only if this share of it was measured. The backtest asks for as much.
MIN_COVERAGE = 0.9
# A stored hindcast has one HINDCAST for its forecast, and one HOURLY_KW for each measured hour.
# It gives only a likely peak, so it lacks the last two fields of the loads.
HINDCAST = np.dtype([("month", MONTH), ("loads", LOADS.descr[:-2])])
HOURLY_KW = np.dtype("<f2")

# Hot water for one person takes more than this, and a thousandth of a large pump takes less.
TINY_KW = 0.02

Packed = NDArray[np.void]  # an array of PACKED, with a row for each pump
ImplausibleSize = Literal["too_low", "too_high"]


def pack(forecast: Forecast, response: Response) -> Packed:
    """Return an array of one packed forecast."""
    site = response.site
    by_month = zip(forecast.months, site.normal_c, site.sd_c, site.low_c, site.high_c, strict=True)
    from_january = sorted(by_month, key=lambda row: row[0].month[5:])
    hidden_share, cause = most_hidden(forecast.basis.findings, forecast.history_days)
    whole = response.whole_feeder
    unit_kw = whole.unit_kw if whole else 1
    fields = (
        [(*_energies(month), *temps_c) for month, *temps_c in from_january],
        [
            (each.temp_c, each.sd_c, DESIGN_SOURCES.index(each.source))
            for each in (site.design_cold, site.design_hot)
        ],
        np.clip(forecast.profiles.normal.temp_c, RESPONSE_TEMPS_C[0], RESPONSE_TEMPS_C[-1]),
        max(forecast.profiles.design_cold.kw),
        response.described_kw or np.nan,
        np.nan if response.present_share is None else response.present_share,
        _drop_s(forecast),
        _harsh_season_s(forecast, response),
        utc_start_s(whole.summer) if whole and whole.summer else np.nan,
        hidden_share,
        unit_kw,
        cause.encode("ascii", "replace"),
        forecast.basis.rests_on == "fleet_prior",
        _in_own_unit(response),
        response.own_shape,
        bool(whole),
        site.timezone.encode("ascii", "replace"),
    )
    return np.array([fields], PACKED)


def _drop_s(forecast: Forecast) -> float:
    days = [
        each.first_day for each in forecast.basis.findings if each.ongoing and each.cause in DROPS
    ]
    return parse_time(f"{min(days)}T00:00Z")[0] if days else np.nan


def _harsh_season_s(forecast: Forecast, response: Response) -> float:
    month = forecast.basis.harsh_season
    # Before 0.3, a forecast says only whether the pump has ever seen a normal winter's day.
    is_old = response.described_kw is None and not response.whole_feeder
    if not month and is_old and not forecast.profiles.normal.beyond_history:
        month = (forecast.basis.last_reading_at or "")[:7]
    return utc_start_s(month) if month else np.nan


def is_accepted(packed: Packed, accepted_s: ArrayLike) -> Flags:
    """Flag the pumps whose drop began before the time at which one was accepted, if any."""
    return np.asarray(packed["drop_s"] <= np.array(accepted_s, float))


def with_accepted_drops(packed: Packed, accepted_s: ArrayLike) -> Packed:
    """Lower the loads, in place, of the pumps whose lasting drop is accepted."""
    accepted = is_accepted(packed, accepted_s) & (packed["present_share"] < 1)
    if accepted.any():
        share = packed["present_share"][accepted, None]
        loads = loads_of(packed[accepted]).scaled(share, share)
        for name, values in vars(loads.times(1 / packed["unit_kw"][accepted])).items():
            packed["loads"][name][accepted] = values
        packed["design_cold_peak_kw"][accepted] *= share[:, 0]
        packed["described_kw"][accepted] *= share[:, 0]
        settled = accepted & np.isin(packed["fault"], np.array(DROPS, "S"))
        packed["hidden_share"][settled], packed["fault"][settled] = 0, b""
    return packed


def pack_month(month: Month) -> Packed:
    """Return an array of one MONTH, with its energies filled in and its temperatures NaN."""
    return np.array([(*_energies(month), *[np.nan] * 4)], MONTH)


def pack_issued(issued: IssuedEnergy) -> Packed:
    """Return an array of one MONTH, with only those energies that add up to a feeder's."""
    energy = issued.energy_kwh
    kwh = energy.mean, (energy.p10, energy.p50, energy.p90), issued.measured_kwh, 0
    return np.array([(0, *kwh, issued.own_sd_kwh, issued.ladder_kwh, *[np.nan] * 4)], MONTH)


def joined(parts: Iterable[Any]) -> Packed:
    """Return a new array of packed forecasts, from their stored bytes or from other arrays.

    It joins the bytes, because NumPy would copy the rows field by field.
    """
    return np.frombuffer(bytearray().join(parts), PACKED)


def largest_value(packed: Packed) -> float:
    """Return the largest of the values that the message's own types leave unbounded."""
    months = packed["months"]
    values = [packed["design_cold_peak_kw"], *(months[name] for name in MONTH.names or ())]
    return float(np.concatenate(values, axis=None).max())


def loads_of(packed: Packed) -> Loads:
    """Return the loads by temperature and hour of packed forecasts or hindcasts."""
    loads = packed["loads"]
    found = {name: loads[name].astype(np.float32) for name in loads.dtype.names or ()}
    found.setdefault("single_pump_p90_excess_kw", found["single_pump_excess_kw"])
    found.setdefault("nameplate_kw", np.full_like(found["top_kw"], MAX_KW))
    if "unit_kw" in (packed.dtype.names or ()) and (packed["unit_kw"] != 1).any():
        return Loads(**found).times(packed["unit_kw"].astype(np.float32))
    return Loads(**found)


def as_hindcast(month: Month, response: Response) -> bytes:
    """Return the HINDCAST of a forecast's first month."""
    site = response.site
    temps_c = site.normal_c[0], site.sd_c[0], site.low_c[0], site.high_c[0]
    loads = _in_own_unit(response)[: len(HINDCAST["loads"].descr)]
    return np.array(((*_energies(month), *temps_c), loads), HINDCAST).tobytes()


def _in_own_unit(response: Response) -> tuple[Floats, ...]:
    unit_kw = response.whole_feeder.unit_kw if response.whole_feeder else 1
    return tuple(kw / unit_kw for kw in vars(Loads.of_response(response)).values())


def _energies(month: Month) -> tuple[object, ...]:
    energy = month.energy_kwh
    return (
        _start_offset_s(month.month, month.start),
        energy.mean,
        (energy.p10, energy.p50, energy.p90),
        month.measured_kwh,
        month.estimated_kwh,
        month.own_sd_kwh,
        month.ladder_kwh,
    )


@lru_cache(maxsize=1024)
def _start_offset_s(name: str, start: str) -> float:
    return parse_time(start)[0] - utc_start_s(name)


def implausible_sizes(packed: Packed) -> NDArray[np.object_]:
    """Return each packed forecast's `ImplausibleSize`, or None for one that may be right.

    Pumps are judged by the mean load of their busiest month. A feeder may have any size.
    """
    busiest_kw = packed["months"]["mean_kwh"].max(axis=1) / MONTH_H
    kinds = np.array([None, "too_high", "too_low"])
    kind = (busiest_kw > HUGE_KW) + 2 * (busiest_kw < TINY_KW)
    return np.asarray(kinds[kind * ~packed["whole_feeder"]])
