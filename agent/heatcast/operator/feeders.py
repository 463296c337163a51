"""Turns the stored numbers of a feeder's pumps into its months, peaks and headroom."""

from collections.abc import Sequence

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.message import Energy
from heatcast.operator import totals
from heatcast.operator.calendar import CalendarMonth, index_in_year, twelve_months
from heatcast.operator.grid import Capacity
from heatcast.operator.numbers import Numbers
from heatcast.operator.views import Day, Days, Feeder, FeederMonth, Verdict

# A feeder is "tight" with less than this share of its capacity left. The page states it too.
_TIGHT_SHARE = 0.1


def line_up(numbers: Numbers, first_months: Sequence[str], present_s: float) -> list[CalendarMonth]:
    """Return the pumps' common months, and change the numbers of older forecasts to fit them."""
    # The median is the time zone of most of the pumps.
    offsets_s = np.sort(numbers["months"]["start_offset_s"], axis=0)[len(numbers) // 2]
    calendar = twelve_months(max(first_months), tuple(offsets_s.tolist()), present_s)
    for months, first_month in zip(numbers["months"], first_months, strict=True):
        if first_month < calendar[0].name:
            _carry_over(months, index_in_year(first_month))
    return calendar


def _carry_over(months: Numbers, index: int) -> None:
    """A partly measured month now stands for a later year's, as unsure as its neighbours."""
    month = months[index]
    neighbours = months[[index - 1, (index + 1) % 12]]
    if (neighbours_kwh := neighbours["mean_kwh"].sum()) > 0:
        for name in ("quantiles_kwh", "own_sd_kwh", "ladder_kwh"):
            month[name] = neighbours[name].sum(axis=0) * month["mean_kwh"] / neighbours_kwh
    month["measured_kwh"] = month["estimated_kwh"] = 0


def add_up(
    name: str | None,
    numbers: Numbers,
    calendar: Sequence[CalendarMonth],
    capacity: Capacity | None,
    stale_pumps: int,
    flagged_pumps: int,
) -> Feeder:
    """A feeder's figures, from the numbers and the months that `line_up` gave."""
    profiles_kw = np.array([numbers[day].sum(axis=0) for day in ("normal_kw", "design_cold_kw")])
    days = Days(*(_day(hourly_kw, capacity) for hourly_kw in profiles_kw))
    months = _months(numbers["months"], profiles_kw, calendar, capacity)
    peak_kw = max(days.design_cold.peak_kw, days.normal.peak_kw, *(m.peak_kw for m in months))
    headroom_kw = _headroom_kw(peak_kw, capacity)
    return Feeder(
        feeder=name,
        pumps=len(numbers),
        stale_pumps=stale_pumps,
        flagged_pumps=flagged_pumps,
        capacity_kw=capacity.capacity_kw if capacity else None,
        other_load_kw=capacity.other_load_kw if capacity else 0.0,
        peak_kw=peak_kw,
        headroom_kw=headroom_kw,
        verdict=_verdict(headroom_kw, capacity),
        months_over=[month.month for month in months if (month.headroom_kw or 0) < 0],
        profiles=days,
        months=months,
    )


def _months(
    own: Numbers, profiles_kw: Floats, calendar: Sequence[CalendarMonth], capacity: Capacity | None
) -> list[FeederMonth]:
    """`own` is [pump, month from January]."""
    additive = ("mean_kwh", "measured_kwh", "estimated_kwh", "ladder_kwh")
    total = {name: own[name].sum(axis=0) for name in additive}
    total["own_sd_kwh"] = totals.own_sd(own["own_sd_kwh"])
    if len(own) == 1:  # a pump on its own knows its range best
        total["quantiles_kwh"] = own["quantiles_kwh"][0]
    else:
        total["quantiles_kwh"] = totals.quantiles(
            total["ladder_kwh"], total["own_sd_kwh"], total["measured_kwh"]
        )
    shown = {name: values.round(2).tolist() for name, values in total.items()}
    peaks_kw = totals.month_peaks_kw(own["coldest_day_kw"], own["peak_kw"], profiles_kw)
    shown["peak_kw"] = peaks_kw.round(3).tolist()

    def figures(month: CalendarMonth) -> FeederMonth:
        index = index_in_year(month.name)
        return FeederMonth(
            month=month.name,
            start=month.start,
            end=month.end,
            energy_kwh=Energy(shown["mean_kwh"][index], *shown["quantiles_kwh"][index]),
            mean_kw=round(shown["mean_kwh"][index] / month.hours, 3),
            peak_kw=shown["peak_kw"][index],
            measured_kwh=shown["measured_kwh"][index],
            estimated_kwh=shown["estimated_kwh"][index],
            own_sd_kwh=shown["own_sd_kwh"][index],
            ladder_kwh=shown["ladder_kwh"][index],
            headroom_kw=_headroom_kw(shown["peak_kw"][index], capacity),
        )

    return [figures(month) for month in calendar]


def _day(hourly_kw: Floats, capacity: Capacity | None) -> Day:
    peak_kw = round(float(hourly_kw.max()), 3)
    peak_hour = int(hourly_kw.argmax())
    return Day(hourly_kw.round(3).tolist(), peak_kw, peak_hour, _headroom_kw(peak_kw, capacity))


def _headroom_kw(peak_kw: float, capacity: Capacity | None) -> float | None:
    if capacity is None:
        return None
    # Adding zero turns a rounded -0.0 into 0.0.
    return round(capacity.capacity_kw - capacity.other_load_kw - peak_kw, 3) + 0.0


def _verdict(headroom_kw: float | None, capacity: Capacity | None) -> Verdict:
    if headroom_kw is None or capacity is None:
        return "unknown"
    if headroom_kw < 0:
        return "over"
    return "tight" if headroom_kw < _TIGHT_SHARE * capacity.capacity_kw else "ok"
