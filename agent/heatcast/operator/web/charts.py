"""Geometry for the pages' charts. The templates draw it, and so do all of the escaping."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from heatcast.operator.calendar import index_in_year

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True)
class Frame:
    """Equal slots from left to right, and values from zero upwards."""

    slots: int
    ticks: list[float]
    # In SVG units: the whole picture, and the plot's edges, which leave room for the labels.
    width, height = 620, 270
    left, right = 58, width - 12
    top, bottom = 24, height - 40

    @property
    def slot_width(self) -> float:
        return (self.right - self.left) / self.slots

    def x(self, slot: float) -> float:
        """The middle of a slot."""
        return round(self.left + (slot + 0.5) * self.slot_width, 1)

    def y(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * value / self.ticks[-1], 1)

    def line(self, values: Iterable[float]) -> str:
        """The points of an SVG polyline, with a value in the middle of each slot."""
        return " ".join(f"{self.x(slot)},{self.y(value)}" for slot, value in enumerate(values))

    def band(self, low: Iterable[float], high: Iterable[float]) -> str:
        """The points of an SVG polygon between two lines."""
        return " ".join([self.line(high), *reversed(self.line(low).split())])

    def steps(self, values: Iterable[float], base: float = 0) -> str:
        """Each value across its whole slot, stacked on `base`."""
        return " ".join(
            f"{self.x(slot + side)},{self.y(base + value)}"
            for slot, value in enumerate(values)
            for side in (-0.5, 0.5)
        )


def frame(slots: int, values: Iterable[float | None]) -> Frame:
    """With round ticks, high enough for all of the values."""
    highest = 1.03 * max(0.1, *(value or 0 for value in values))  # with a margin on top
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if 5 * power * factor >= highest)
    return Frame(slots, [step * number for number in range(math.ceil(highest / step) + 1)])


def month_label(name: str) -> str:
    return _MONTHS[index_in_year(name)]


def month_list(names: Sequence[str]) -> str:
    return ", ".join(map(month_label, names))


def number(value: float | None, decimals: int = 0) -> str:
    """With thousands separators and a true minus sign. None is a dash."""
    return "\u2013" if value is None else f"{value:,.{decimals}f}".replace("-", "\u2212")


def tick(value: float) -> str:
    """An axis label, without the noise in a float's last digits."""
    return f"{value:,.10g}"
