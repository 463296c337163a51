"""Puts a scenario's spell in place of the worst spell, for the outputs that people read.

The JSON and the CSV keep the two apart.
"""

import math

from msgspec.structs import asdict, replace

from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import Report


class FeederInSpell(Feeder):
    """Holds a feeder whose peaks, verdict, doubts, room and growth are those of its scenario."""

    otherwise: Feeder  # the same feeder in its worst spell


def in_spell(feeder: Feeder) -> Feeder:
    """Return the feeder as it is in its scenario's spell, if it has one."""
    if (spell := feeder.scenario) is None:
        return feeder
    fields = asdict(feeder)
    fields |= {name: value for name, value in asdict(spell).items() if name in fields}
    fields |= {
        "peak_kw": spell.peak_p90_kw,
        "likely_peak_kw": spell.peak_kw,
        "profiles": replace(feeder.profiles, planning=spell.planning_day),
    }
    return FeederInSpell(**fields, otherwise=feeder)


def in_worst_spell(feeder: Feeder) -> Feeder:
    """Return the feeder as it was before `in_spell`."""
    return feeder.otherwise if isinstance(feeder, FeederInSpell) else feeder


def as_asked(report: Report) -> Report:
    """Return the report with its feeders in their scenario's spell, the least headroom first."""
    return replace(report, feeders=ranked_in_spell(report.feeders))


def ranked_in_spell(feeders: list[Feeder]) -> list[Feeder]:
    """Return the feeders in their scenario's spell, the least headroom first."""

    def urgency(feeder: Feeder) -> tuple[float, float]:
        if feeder.headroom_kw is None:
            return math.inf, -feeder.peak_kw
        return feeder.headroom_kw, 0

    return sorted(map(in_spell, feeders), key=urgency)
