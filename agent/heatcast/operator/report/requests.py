"""Answers requests to connect a pump, in order. Each that fits reserves its load."""

import math
from collections.abc import Iterator, Sequence

from heatcast.core.errors import HeatcastError
from heatcast.core.feeder_names import feeder_key
from heatcast.core.plural import first_few
from heatcast.operator.grid.requests import Request, RequestError
from heatcast.operator.report.assess import Assessment, Known
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.feeder import Feeder, Scenario
from heatcast.operator.views.fleet import Answer, Refusal

# Of several reasons, the one that is surest, and then the one that is nearest to a cure, is given.
_FIRST: tuple[Refusal | None, ...] = ("over", "no_homes_left", "unknown", "in_doubt", None)


def answers(assessment: Assessment, roster: Roster, requests: Sequence[Request]) -> list[Answer]:
    """Return the answer to each request. Raises RequestError for an unknown feeder."""
    if not requests:
        return []
    if not len(roster.pumps):
        raise HeatcastError("requests cannot be answered until the database has a forecast")
    known = {*roster.names, *roster.grid.listed}
    if unknown := [each for each in requests if feeder_key(each.feeder) not in known]:
        names = first_few(list(dict.fromkeys(repr(each.feeder) for each in unknown)))
        rule = f"must be a known one, and there is no feeder {names}"
        raise RequestError(unknown[0].where, "feeder", rule)
    ways_up = [roster.grid.tree.way_up(feeder_key(request.feeder)) for request in requests]
    # These hold all that has been reserved so far.
    reserved = assessment.known(sorted({key for way_up in ways_up for key in way_up}))
    assets = assessment.by_themselves(reserved)
    found = []
    for request, way_up in zip(requests, ways_up, strict=True):
        pump = assessment.pump_like(request.description, assets[way_up[0]].design_cold.temp_c)
        is_typical = request.description is None
        tried = {
            key: Known(reserved[key].inputs.with_request(pump, is_typical), reserved[key].facts)
            for key in way_up
        }
        with_pump = assessment.by_themselves(tried, keep=False)
        answer = _answer(request, list(with_pump.values()))
        # A pump may shift the peak to an hour or a season that is less in doubt. That is no cure.
        without = _answer(request, [assets[key] for key in way_up])
        found.append(without if answer.fits and not without.fits else answer)
        if found[-1].fits:
            reserved |= tried
            assets |= with_pump
    return found


def _answer(request: Request, way_up: Sequence[Feeder]) -> Answer:
    """Return the answer, from the assets on its way up, each as it is by itself."""

    def urgency(limit: tuple[Refusal | None, Feeder, Feeder | Scenario]) -> tuple[int, float]:
        refusal, _, spell = limit
        if spell.headroom_kw is None:
            return _FIRST.index(refusal), math.inf
        return _FIRST.index(refusal), spell.headroom_kw - spell.unaccounted_kw

    refusal, asset, spell = min(_limits(way_up), key=urgency)
    return Answer(
        request_id=request.id,
        feeder=way_up[0].feeder,
        fits=refusal is None,
        limited_by=asset.feeder,
        headroom_kw=spell.headroom_kw,
        unaccounted_kw=spell.unaccounted_kw,
        reason=refusal,
        is_typical=request.description is None,
    )


def _limits(way_up: Sequence[Feeder]) -> Iterator[tuple[Refusal | None, Feeder, Feeder | Scenario]]:
    """Yield each asset in its worst spell and in any scenario's, with why it refuses the pump."""
    for asset in way_up:
        for spell in (asset, asset.scenario) if asset.scenario else (asset,):
            refusal: Refusal | None = None
            if spell.verdict == "over":
                refusal = "over"
            elif (asset.homes_left or 0) < 0:
                refusal = "no_homes_left"
            elif spell.verdict == "unknown":
                refusal = "unknown" if spell.headroom_kw is None else "in_doubt"
            yield refusal, asset, spell
