"""Defines the page that answers whether one more pump fits."""

from flask import Response, current_app, render_template, request

from heatcast.operator.grid.requests import Request, RequestError
from heatcast.operator.render.requests import why
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.views.fleet import Report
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


def answered_report(fleet: Fleet) -> Report:
    """Return the report with the answers to the file's requests."""
    report = fleet.report(scenarios.current())
    report.requests = fleet.answers(_waiting(), scenarios.current())
    return report


def _waiting() -> list[Request]:
    settings: PageSettings = current_app.config["PAGE_SETTINGS"]
    return settings.read_requests()


def connect(fleet: Fleet) -> Response:
    """Answer the file's requests, and after them the form's."""
    typed = {name: request.args.get(name, "").strip() for name in _LABELS}
    values = {name: text.replace(",", ".") or None for name, text in typed.items()}
    del values["feeder"]
    answer = fault = None
    try:
        # A link may fill the feeder in without asking yet.
        is_asked = request.args.keys() & values.keys()
        asked = [Request.parse(_FORM, typed["feeder"], values, _FORM)] if is_asked else []
        answers = fleet.answers([*_waiting(), *asked], scenarios.current())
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
