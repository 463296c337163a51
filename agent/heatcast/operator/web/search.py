"""Finds feeders, pumps and gateways by a part of their names."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from heatcast.core.feeder_names import feeder_key
from heatcast.core.message import Health
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import PumpRow, Report

Item = TypeVar("Item")

# Unicode does not split these letters into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)


@dataclass(frozen=True)
class Gateway:
    gateway_id: str
    pump_ids: list[str]
    trouble: Health | None


@dataclass(frozen=True)
class Matches:
    feeders: list[Feeder]
    empty_feeders: list[str]
    gateways: list[Gateway]
    pumps: list[PumpRow]


def search(text: str, report: Report, pumps: list[PumpRow]) -> Matches:
    """Return the feeders, gateways and pumps whose names hold the text.

    Letter case and accents do not count. Exact matches come first in each list.
    """
    unwell = {health.gateway_id: health for health in report.unwell_gateways}
    served: dict[str, list[str]] = defaultdict(list)
    for pump in pumps:
        if pump.source == "gateway":
            served[pump.gateway_id].append(pump.pump_id)
    for conflict in report.conflicts:
        for id in conflict.gateways:
            if conflict.pump_id not in served[id]:
                served[id].append(conflict.pump_id)
    gateway_ids = _ranked(text, sorted({*served, *unwell}), str)
    return Matches(
        feeders=_ranked(text, report.feeders, lambda feeder: feeder.feeder or ""),
        empty_feeders=_ranked(text, report.unmatched.feeders_without_pumps, str),
        gateways=[Gateway(id, served[id], unwell.get(id)) for id in gateway_ids],
        pumps=_ranked(text, pumps, lambda pump: pump.pump_id),
    )


def _ranked(text: str, items: Iterable[Item], name_of: Callable[[Item], str]) -> list[Item]:
    """Return the matching items: whole names, then names that start with the text, then the rest.

    Ties keep their order.
    """
    wanted = _plain(text)

    def rank(item: Item) -> tuple[bool, bool]:
        name = _plain(name_of(item))
        return name != wanted, not name.startswith(wanted)

    return sorted((item for item in items if wanted in _plain(name_of(item))), key=rank)


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", feeder_key(name)).translate(_PLAIN_LETTERS)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
