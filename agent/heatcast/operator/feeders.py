"""Turns the stored numbers of a feeder's pumps into its months, peaks and headroom."""

from collections.abc import Sequence

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.message import Energy
from heatcast.operator import totals
from heatcast.operator.calendar import CalendarMonth, twelve_months
from heatcast.operator.grid import Capacity
from heatcast.operator.numbers import MONTH_FIELDS, MONTH_WIDTH
from heatcast.operator.views import Day, Days, Feeder, FeederMonth, Verdict

_TIGHT_SHARE = 0.1  # of the capacity
_START, _MEAN, _P10, _P50, _P90, _MEASURED, _ESTIMATED, _OWN_SD, _COLDEST_DAY, _PEAK = range(
    len(MONTH_FIELDS)
)
_SPREAD = [_P10, _P50, _P90, _OWN_SD, *range(len(MONTH_FIELDS), MONTH_WIDTH)]


def month_numbers(numbers: Floats) -> Floats:
    """[pump, month from January, field], as a view."""
    return numbers[:, : 12 * MONTH_WIDTH].reshape(-1, 12, MONTH_WIDTH)


def profiles_kw(numbers: Floats) -> Floats:
    """[pump, (normal, design-cold), hour]"""
    return numbers[:, 12 * MONTH_WIDTH :].reshape(-1, 2, 24)


def year_kwh(numbers: Floats) -> Floats:
    return np.asarray(month_numbers(numbers)[..., _MEAN].sum(axis=1))


def lined_up(numbers: Floats, first_months: Sequence[str], present_s: float) -> list[CalendarMonth]:
    """Return the pumps' common months, and fit the numbers of older forecasts to them."""
    months = month_numbers(numbers)
    offsets_s = np.sort(months[..., _START], axis=0)[len(numbers) // 2]
    calendar = twelve_months(max(first_months), tuple(offsets_s.tolist()), present_s)
    for own, first_month in zip(months, first_months, strict=True):
        if first_month < calendar[0].name:
            _carry_over(own, int(first_month[5:]) - 1)
    return calendar


def _carry_over(months: Floats, slot: int) -> None:
    """A partly measured month now stands for a later year's, as unsure as its neighbours."""
    neighbours = months[slot - 1] + months[(slot + 1) % 12]
    if neighbours[_MEAN] > 0:
        months[slot, _SPREAD] = neighbours[_SPREAD] * months[slot, _MEAN] / neighbours[_MEAN]
    months[slot, [_MEASURED, _ESTIMATED]] = 0


def add_up(
    name: str | None,
    numbers: Floats,
    calendar: Sequence[CalendarMonth],
    capacity: Capacity | None,
    stale_pumps: int,
    flagged_pumps: int,
) -> Feeder:
    own = month_numbers(numbers)
    order = [month.slot for month in calendar]
    summed, squares = own.sum(axis=0)[order], (own[..., _OWN_SD] ** 2).sum(axis=0)[order]
    ladder_kwh, own_sd_kwh = (
        summed[:, len(MONTH_FIELDS) :],
        totals.own_sd(squares, summed[:, _OWN_SD]),
    )
    # A pump on its own knows its range best.
    quantiles_kwh = summed[:, _P10 : _P90 + 1]
    if len(numbers) > 1:
        quantiles_kwh = totals.quantiles(ladder_kwh, own_sd_kwh, summed[:, _MEASURED])
    days_kw = profiles_kw(numbers).sum(axis=0)
    peaks_kw = totals.month_peaks_kw(own[..., _COLDEST_DAY], own[..., _PEAK], days_kw)[order].round(
        3
    )

    def headroom_kw(peak_kw: float) -> float | None:
        return capacity and round(capacity.capacity_kw - capacity.other_load_kw - peak_kw, 3) + 0.0

    def day(hourly_kw: Floats) -> Day:
        peak_kw = round(float(hourly_kw.max()), 3)
        return Day(
            hourly_kw.round(3).tolist(), peak_kw, int(hourly_kw.argmax()), headroom_kw(peak_kw)
        )

    columns = [
        summed[:, [_MEAN]],
        quantiles_kwh,
        summed[:, [_MEASURED, _ESTIMATED]],
        own_sd_kwh[:, None],
        ladder_kwh,
    ]
    months = [
        FeederMonth(
            month=month.name,
            start=month.start,
            end=month.end,
            energy_kwh=Energy(*row[:4]),
            mean_kw=round(row[0] / month.hours, 3),
            peak_kw=peak_kw,
            measured_kwh=row[4],
            estimated_kwh=row[5],
            own_sd_kwh=row[6],
            ladder_kwh=row[7:],
            headroom_kw=headroom_kw(peak_kw),
        )
        for month, peak_kw, row in zip(
            calendar, peaks_kw.tolist(), np.hstack(columns).round(2).tolist(), strict=True
        )
    ]
    days = Days(*map(day, days_kw))
    highest_kw = max(days.design_cold.peak_kw, days.normal.peak_kw, *peaks_kw.tolist())
    least_kw = headroom_kw(highest_kw)
    return Feeder(
        feeder=name,
        pumps=len(numbers),
        stale_pumps=stale_pumps,
        flagged_pumps=flagged_pumps,
        capacity_kw=capacity and capacity.capacity_kw,
        other_load_kw=capacity.other_load_kw if capacity else 0.0,
        peak_kw=highest_kw,
        headroom_kw=least_kw,
        verdict=_verdict(least_kw, capacity),
        months_over=[month.month for month in months if (month.headroom_kw or 0) < 0],
        profiles=days,
        months=months,
    )


def _verdict(headroom_kw: float | None, capacity: Capacity | None) -> Verdict:
    if headroom_kw is None or capacity is None:
        return "unknown"
    if headroom_kw < 0:
        return "over"
    return "tight" if headroom_kw < _TIGHT_SHARE * capacity.capacity_kw else "ok"
