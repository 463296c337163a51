"""Finds feeders, pumps, gateways and models by a part of their names."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from heatcast.core.feeder_names import feeder_key
from heatcast.operator.report.pumps.directory import Directory, Gateway, MissingPump
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import PumpRow, Report
from heatcast.operator.views.lazy import LazyList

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
    gateways: Sequence[Gateway]
    pumps: Sequence[PumpMatch]
    missing: list[MissingPump]


def search(text: str, report: Report, known: Directory) -> Matches:
    """Return all whose names hold the text, and what runs a model of just that name.

    Letter case and accents do not count. Exact matches come first in each list.
    """
    in_use = map(ModelMatch._make, Counter(known.models.values()).most_common())
    models = _ranked(text, in_use, lambda model: model.name)
    named = {model.name for model in models if _plain(model.name) == _plain(text)}
    running = (id for id in known.gateway_ids if known.gateway_models.get(id) in named)
    gateway_ids = list(dict.fromkeys([*_ranked(text, known.gateway_ids, str), *running]))
    ids = _ranked(text, [*known.models, *known.successors], str)
    found_as: dict[str, str] = {}  # the id that matches, by the present one
    for id in [*ids, *(id for id, model in known.models.items() if model in named)]:
        found_as.setdefault(known.successors.get(id, id), id)
    pump_ids = list(found_as)

    def pumps(part: slice) -> list[PumpMatch]:
        pairs = zip(pump_ids[part], known.pumps(pump_ids[part]), strict=True)
        return [
            PumpMatch(row, known.models[id], None if found_as[id] == id else found_as[id])
            for id, row in pairs
        ]

    return Matches(
        feeders=_ranked(text, report.feeders, lambda feeder: feeder.feeder or ""),
        models=models,
        gateways=LazyList(len(gateway_ids), lambda part: known.gateways(gateway_ids[part])),
        pumps=LazyList(len(pump_ids), pumps),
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
    if name.isascii():  # Nearly all ids are, and need none of the slow steps.
        return " ".join(name.lower().split())
    letters = unicodedata.normalize("NFKD", feeder_key(name)).translate(_PLAIN_LETTERS)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
