"""Geometry for the pages' charts. The templates draw it, and so do all of the escaping."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 620, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 12, 24, 40
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True)
class Frame:
    """Equal slots from left to right, and values from zero upwards."""

    slots: int
    ticks: list[float]
    width, height = WIDTH, HEIGHT
    left, right, bottom = _LEFT, WIDTH - _RIGHT, HEIGHT - _BOTTOM

    @property
    def slot_width(self) -> float:
        return (self.right - self.left) / self.slots

    def x(self, slot: float) -> float:
        """The middle of a slot."""
        return round(self.left + (slot + 0.5) * self.slot_width, 1)

    def y(self, value: float) -> float:
        return round(self.bottom - (self.bottom - _TOP) * value / self.ticks[-1], 1)

    def line(self, values: Iterable[float]) -> str:
        return " ".join(f"{self.x(slot)},{self.y(value)}" for slot, value in enumerate(values))

    def band(self, low: Iterable[float], high: Iterable[float]) -> str:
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
    highest = 1.03 * max(0.1, *(value or 0 for value in values))
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if 5 * power * factor >= highest)
    return Frame(slots, [step * number for number in range(math.ceil(highest / step) + 1)])


def month_label(name: str) -> str:
    return _MONTHS[int(name[5:]) - 1]


def month_list(names: Sequence[str]) -> str:
    return ", ".join(map(month_label, names))


def number(value: float | None, decimals: int = 0) -> str:
    return "\u2013" if value is None else f"{value:,.{decimals}f}".replace("-", "\u2212")


def tick(value: float) -> str:
    return f"{value:,.10g}"
