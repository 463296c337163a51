"""Works out the geometry of the pages' charts. The templates draw it, and do all the escaping."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat

from heatcast.forecast.base.calendar import index_in_year

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True)
class Frame:
    """Maps equal slots from left to right, and values from the lowest tick up, to SVG units."""

    slots: int
    ticks: list[float]
    # The picture's size and the plot's edges, which leave room for labels, are in SVG units.
    width: int
    height: int
    left, top = 58, 24

    @property
    def right(self) -> int:
        return self.width - 12

    @property
    def bottom(self) -> int:
        return self.height - 40

    @property
    def slot_width(self) -> float:
        return (self.right - self.left) / self.slots

    def slots_for(self, label_width: float) -> int:
        """Return how many slots lie between labels that wide, as a divisor of 12 and 24."""
        return next((n for n in (1, 2, 3, 6) if n * self.slot_width >= label_width), 12)

    def x(self, slot: float) -> float:
        """Return the x of a slot's middle."""
        return round(self.left + (slot + 0.5) * self.slot_width, 1)

    def y(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.bottom - (self.bottom - self.top) * share, 1)

    def line(self, values: Iterable[float]) -> str:
        """Return the points of an SVG polyline, with a value in the middle of each slot."""
        return " ".join(f"{self.x(slot)},{self.y(value)}" for slot, value in enumerate(values))

    def steps(self, values: Iterable[float]) -> str:
        """Return the points of an SVG polyline that holds each value across its whole slot."""
        return " ".join(
            f"{self.x(slot + side)},{self.y(value)}"
            for slot, value in enumerate(values)
            for side in (-0.5, 0.5)
        )


def stacked(
    pumps_kw: Iterable[float], hourly_kw: list[float] | None, flat_kw: float | None
) -> list[float]:
    """Return the pumps' kW on top of the other load: the hourly one, the flat one, or none."""
    others_kw = hourly_kw or repeat(flat_kw or 0)
    return [round(kw + other, 3) for kw, other in zip(pumps_kw, others_kw, strict=False)]


def band(low: str, high: str) -> str:
    """Return the points of an SVG polygon between those of two polylines."""
    return " ".join([high, *reversed(low.split())])


def frame(slots: int, values: Iterable[float | None], width: int = 620) -> Frame:
    """Return a frame with round ticks that span zero and all of the values."""
    known = [value or 0 for value in values]
    lowest, highest = min(0, *known), 1.03 * max(0.1, *known)  # with a margin on top
    span = highest - lowest
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if 5 * power * factor >= span)
    ticks = [step * n for n in range(math.floor(lowest / step), math.ceil(highest / step) + 1)]
    return Frame(slots, ticks, width, height=270)


def temperature_frame(temps_c: Sequence[float], width: int) -> Frame:
    """Return a low frame with a slot for each temperature."""
    step = 5 * (1 + int(max(temps_c) - min(temps_c)) // 15)
    numbers = range(math.floor(min(temps_c) / step), math.floor(max(temps_c) / step) + 2)
    return Frame(len(temps_c), [step * number for number in numbers], width, height=135)


def month_label(name: str) -> str:
    return _MONTHS[index_in_year(name)]


def month_list(names: Sequence[str]) -> str:
    return ", ".join(map(month_label, names))


def number(value: float | None, decimals: int = 0) -> str:
    """Return the value with thousands separators, or a dash for None.

    A negative value gets a true minus sign, which a zero never has.
    """
    return "\u2013" if value is None else f"{value:z,.{decimals}f}".replace("-", "\u2212")


def cell(value: float | str | None) -> str:
    """Return text as it is, a count whole, any other number in tenths, and nothing as a dash."""
    if isinstance(value, str):
        return value.replace("-", "\u2212") or number(None)
    return number(value, 0 if isinstance(value, int) else 1)


def tick(value: float) -> str:
    """Return an axis label, without the noise in a float's last digits."""
    return f"{value:z,.10g}".replace("-", "\u2212")
