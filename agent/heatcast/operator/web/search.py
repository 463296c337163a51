"""Finds feeders, pumps, gateways and models by a part of their names."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from heatcast.core.feeder_names import feeder_key
from heatcast.operator.report.directory import Directory, Gateway, MissingPump
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import PumpRow, Report

Item = TypeVar("Item")

# Unicode does not split these letters into a plain one and an accent.
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)


class ModelMatch(NamedTuple):
    name: str
    pumps: int


class PumpMatch(NamedTuple):
    pump: PumpRow
    model: str
    former_id: str | None  # if that is what matches


class Matches(NamedTuple):
    feeders: list[Feeder]
    models: list[ModelMatch]
    gateways: list[Gateway]
    pumps: list[PumpMatch]
    missing: list[MissingPump]


def search(text: str, report: Report, known: Directory) -> Matches:
    """Return all whose names hold the text, and what runs a model of just that name.

    Letter case and accents do not count. Exact matches come first in each list.
    """
    in_use = map(ModelMatch._make, Counter(known.models.values()).most_common())
    models = _ranked(text, in_use, lambda model: model.name)
    named = {model.name for model in models if _plain(model.name) == _plain(text)}
    gateways = _ranked(text, known.gateways, lambda gateway: gateway.gateway_id)
    gateways += [each for each in known.gateways if each.model in named]
    rows = {row.pump_id: row for row in known.pumps}
    ids = _ranked(text, [*rows, *known.successors], str)
    pumps: dict[str, PumpMatch] = {}
    for id in [*ids, *(id for id in rows if known.models[id] in named)]:
        present = known.successors.get(id, id)
        match = PumpMatch(rows[present], known.models[present], None if id == present else id)
        pumps.setdefault(present, match)
    return Matches(
        feeders=_ranked(text, report.feeders, lambda feeder: feeder.feeder or ""),
        models=models,
        gateways=list({each.gateway_id: each for each in gateways}.values()),
        pumps=list(pumps.values()),
        missing=_ranked(text, known.missing, lambda pump: pump.pump_id),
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
