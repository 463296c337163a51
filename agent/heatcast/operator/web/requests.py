"""Defines the page that answers whether one more pump fits."""

from flask import Response, render_template, request

from heatcast.operator.grid.requests import Request, RequestError, read_requests
from heatcast.operator.render.requests import why
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.web import scenarios
from heatcast.operator.web.settings import PageSettings

_FORM = "the form"
_LABELS = {
    "feeder": "Feeder",
    "pump_type": "Heat source",
    "heat_kw": "Heat output, kW",
    "electric_kw": "Most electric input, kW",
    "heater_kw": "Backup heater, kW",
}


def connect(settings: PageSettings, fleet: Fleet) -> Response:
    """Answer the file's requests, and after them the form's."""
    waiting = read_requests(settings.requests, settings.encoding) if settings.requests else []
    typed = {name: request.args.get(name, "").strip() for name in _LABELS}
    values = {name: text.replace(",", ".") or None for name, text in typed.items()}
    del values["feeder"]
    answer = fault = None
    try:
        # A link may fill the feeder in without asking yet.
        is_asked = request.args.keys() & values.keys()
        asked = [Request.parse(_FORM, typed["feeder"], values, _FORM)] if is_asked else []
        answers = fleet.answers([*waiting, *asked], scenarios.current())
        answer = answers.pop() if asked else None
    except RequestError as error:
        if error.where != _FORM:
            raise
        answers, fault = [], error
    page = render_template(
        "connect.html",
        LABELS=_LABELS,
        why=why,
        typed=typed,
        names=fleet.feeder_names(),
        answers=answers,
        answer=answer,
        fault=fault,
    )
    return Response(page, 400 if fault else 200)
