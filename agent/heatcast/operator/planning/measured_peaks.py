"""Finds the highest load that groups of pumps have drawn, below which no planning peak may lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.timestamps import DAY_S
from heatcast.forecast.hourly.loads import between_knots
from heatcast.operator.db.packed import Packed
from heatcast.operator.planning.feeder_peaks import Conditions, FeederPeaks
from heatcast.operator.planning.measured_sums import MeasuredSum
from heatcast.operator.planning.sums import mean_kw

_MILD_C = 16  # Load grows on both sides of this daily mean.


class Highest(NamedTuple):
    """Holds a group's highest measured hour or quarter hour."""

    kw: float
    at: datetime  # its start, in local time
    joint_kw: float  # the highest sum with other load by the hour, which may come at another time
    temp_c: float  # of its day; NaN if that is unknown


def highest(
    measured: MeasuredSum | None, zone: tzinfo, other_kw: Floats
) -> tuple[Highest | None, Highest | None]:
    """Return the highest hour and quarter hour of any group of pumps, where they were measured.

    `other_kw` is [month, local hour].
    """
    if measured is None:
        return None, None
    group = measured.exact_load()

    def of(kw: Floats) -> Highest:
        slot_s = DAY_S // kw.shape[1]
        day, slot = divmod(int(kw.argmax()), kw.shape[1])
        at = datetime.fromtimestamp(int(group.days[day]) * DAY_S + slot * slot_s, zone)
        joint_kw = (
            kw + other_kw[_month_and_hour(group.days, slot_s, zone)] if other_kw.any() else kw
        )
        return Highest(float(kw.max()), at, float(joint_kw.max()), float(group.temp_c[day]))

    return of(group.hourly_kw), of(group.kw) if group.by_quarter else None


def _month_and_hour(days: Ints, slot_s: int, zone: tzinfo) -> tuple[Ints, Ints]:
    """Return the month from January and the local hour of each slot, as [day, slot]."""
    noons = [datetime.fromtimestamp((day + 0.5) * DAY_S, zone) for day in days.tolist()]
    offset_s = np.array([(at.replace(tzinfo=UTC) - at).total_seconds() for at in noons], int)
    hour = np.add.outer(offset_s, np.arange(0, DAY_S, slot_s)) // 3600 % 24
    return np.array([[at.month - 1] for at in noons]), hour


@dataclass(frozen=True)
class MeasuredPeaks:
    """Holds what feeders have drawn. The arrays have a row for each, with NaN where it is unknown.

    Pumps that were not read on the day of the highest hour add their mean load in its weather.
    """

    hours: list[Highest | None]
    quarters: list[Highest | None]
    temp_c: Floats
    own_kw: Floats
    joint_kw: Floats  # with other load by the hour
    joint_quarter_kw: Floats

    @classmethod
    def of(
        cls, measured: Sequence[MeasuredSum | None], sums: Packed, conditions: Conditions
    ) -> "MeasuredPeaks":
        """Find the highest of each feeder's `measured` load. `sums` are those of all its pumps."""
        found = list(map(highest, measured, conditions.temps.zones, conditions.other_kw))
        hours, quarters = [each[0] for each in found], [each[1] for each in found]
        unread_kw, pumps = mean_kw(sums["loads"]["kw"]), sums["months"]["pumps"][:, 0]
        for row, (own, hour) in enumerate(zip(measured, hours, strict=True)):
            if own and hour:
                day = int(hour.at.timestamp()) // DAY_S
                unread_kw[row] = own.unread_kw(day, pumps[row], unread_kw[row])

        def column(some: list[Highest | None], name: str) -> Floats:
            return np.array([getattr(each, name, np.nan) for each in some])

        temp_c = column(hours, "temp_c")
        temp_c = np.where(np.isnan(temp_c), conditions.temps.normal_winter_c, temp_c)
        rest_kw = between_knots(unread_kw, temp_c[:, None])[:, 0]
        kw = column(hours, "kw"), column(hours, "joint_kw"), column(quarters, "joint_kw")
        return cls(hours, quarters, temp_c, *(each + rest_kw for each in kw))

    def holds(self, conditions: Conditions) -> Flags:
        """Flag the feeders whose spell is no milder than the day that was measured."""
        milder_c = (self.temp_c - conditions.asked_c) * np.sign(self.temp_c - _MILD_C)
        return np.asarray(~(milder_c > 0))

    def raised(self, peaks: FeederPeaks, conditions: Conditions, joint: bool) -> FeederPeaks:
        """Return the peaks, with no planning peak below what was measured."""
        kw = np.where(self.holds(conditions), self.joint_kw if joint else self.own_kw, np.nan)
        return replace(peaks, planning_kw=np.fmax(peaks.planning_kw, kw))

    def joint_kw_with(self, pump_kw: Floats, rows: Ints, counts: Ints) -> Floats:
        """Return some feeders' `joint_kw` with so many more pumps, each with the load `pump_kw`."""
        each_kw = between_knots(mean_kw(pump_kw), self.temp_c[rows])
        return np.asarray(self.joint_kw[rows] + counts * each_kw)
