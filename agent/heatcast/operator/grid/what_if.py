"""Holds a planner's questions: a harsher spell, more pumps, and growth."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from heatcast.core.errors import HeatcastError
from heatcast.core.message import RESPONSE_TEMPS_C
from heatcast.core.timestamps import DAY_S
from heatcast.forecast.base.calendar import DAYS_PER_YEAR

MOST_PUMPS = 100_000  # that can be added to a feeder, or that it can have room for
GROWTH_YEARS = 50  # nobody plans further

Part = Literal["temp", "once_in", "growth", "add_pumps", "add_to"]  # as the page's form names them
_SUBJECTS: dict[Part, str] = {
    "temp": "the temperature",
    "once_in": "the return period",
    "growth": "the yearly growth",
    "add_pumps": "the number of added pumps",
    "add_to": "the feeder of added pumps",
}


class WhatIfError(HeatcastError):
    """Says that a part of a what-if makes no sense, or names an unknown feeder."""

    def __init__(self, part: Part, rule: str) -> None:
        super().__init__(f"{_SUBJECTS[part]} {rule}")
        self.part = part
        self.rule = rule


@dataclass(frozen=True)
class WhatIf:
    """Holds what a report is to assume beyond the grid as it is."""

    temp_c: float | None = None  # a spell at this daily mean
    once_in_years: float | None = None  # or the worst spell of so many years
    added: dict[str, int] = field(default_factory=dict)  # typical pumps, by the feeder's name
    growth_percent: float | None = None  # every year: of the homes left if known, else of pumps

    @classmethod
    def parse(
        cls, temp: str | None, once_in: str | None, add: Sequence[str], growth: str | None
    ) -> "WhatIf":
        """Return the what-if that a user typed, where blank means absent. Raises WhatIfError."""
        lowest_c, *_, highest_c = RESPONSE_TEMPS_C
        temp_c = _number(temp, "temp", lowest_c, highest_c, "°C")
        years = _number(once_in, "once_in", 2, 100, "years")
        if temp_c is not None and years is not None:
            raise WhatIfError("once_in", "cannot go with a temperature: give one, not both")
        added: Counter[str] = Counter()
        for text in filter(str.strip, add):
            name, equals, count = (part.strip() for part in text.rpartition("="))
            if not equals:
                raise WhatIfError(
                    "add_pumps", f"is written as FEEDER=N, such as T1=5, not {text!r}"
                )
            if not name:
                raise WhatIfError("add_to", "must be given")
            if not (count.isdecimal() and len(count) < 10):
                raise WhatIfError("add_pumps", f"must be a whole number, such as 5, not {count!r}")
            added[name] += int(count)
            if added[name] > MOST_PUMPS:
                raise WhatIfError("add_pumps", f"can be at most {MOST_PUMPS:,} on one feeder")
        return cls(temp_c, years, dict(added), _number(growth, "growth", 0, 100, "%"))

    @property
    def has_spell(self) -> bool:
        """Return whether it asks for another spell than the worst of ten years."""
        return self.temp_c is not None or self.once_in_years is not None

    def over_in_year(
        self, pumps: int, homes_left: int | None, room: int | None, is_over: bool, now_s: float
    ) -> int | None:
        """Return the year in which `pumps` will have grown by one more than there is room for.

        Where `homes_left` is known, that share of them gets a pump each year. The year is None
        without a growth rate or a known room, and beyond `GROWTH_YEARS`.
        """
        if self.growth_percent is None or room is None:
            return None
        years = 0.0 if is_over else math.inf
        share = 0 if is_over else self.growth_percent / 100
        if share and homes_left is None and pumps:
            years = math.log1p((room + 1) / pumps) / math.log1p(share)
        elif share and homes_left is not None and homes_left > room:
            # A share never uses the homes up, so the last one goes when half of it is left.
            still_left = max(homes_left - room - 1, 0.5) / homes_left
            years = math.log(still_left) / math.log1p(-share) if share < 1 else 0
        if years > GROWTH_YEARS:
            return None
        return datetime.fromtimestamp(now_s + years * DAYS_PER_YEAR * DAY_S, UTC).year


AS_IT_IS = WhatIf()


def _number(text: str | None, part: Part, lowest: float, highest: float, unit: str) -> float | None:
    if not (text and text.strip()):
        return None
    with suppress(ValueError):
        value = float(text.strip().removesuffix(unit).replace(",", ".").replace("\u2212", "-"))
        if lowest <= value <= highest:  # which nan is not
            return round(value, 6) + 0.0  # A smaller rate could not be divided by.
    raise WhatIfError(part, f"must be from {lowest} to {highest} {unit}, not {text!r}")
