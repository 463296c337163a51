"""Keeps a what-if in the address, so that it can be shared, and links and downloads follow it."""

from typing import Any

from flask import Flask, g, redirect, request
from werkzeug import Response

from heatcast.operator.grid.what_if import AS_IT_IS, WhatIf
from heatcast.operator.web import links

_ARGUMENTS = ("temp", "once_in", "add", "growth")


def follow(app: Flask) -> None:
    """Read each request's what-if, and have `url_for` put it into every address."""
    app.before_request(_read)
    app.url_defaults(_keep)


def current() -> WhatIf:
    """What the address asks for. One that makes no sense asks for nothing."""
    what_if: WhatIf = g.get("what_if", AS_IT_IS)
    return what_if


def forget() -> None:
    """For a what-if that cannot be answered, so that links lead away from it."""
    g.pop("what_if", None)


def arguments() -> dict[str, list[str]]:
    """The current what-if, as the address spells it."""
    return {name: request.args.getlist(name) for name in _ARGUMENTS if current() != AS_IT_IS}


def marked(file_name: str) -> str:
    """So that a scenario's download cannot pass for the grid as it is."""
    return file_name if current() == AS_IT_IS else f"what-if-{file_name}"


def way_back() -> str:
    """The present address without its what-if."""
    return links.here(**dict.fromkeys(_ARGUMENTS))


def additions() -> list[tuple[str, str]]:
    """For the form: each feeder and its added pumps as they were typed, even if wrongly."""
    return [text.rpartition("=")[::2] for text in request.args.getlist("add") if text.strip()]


def _read() -> Response | None:
    given = request.args
    if "add_pumps" in given:
        return redirect(_address_of_form(), 303)
    g.what_if = WhatIf.parse(
        given.get("temp"), given.get("once_in"), given.getlist("add"), given.get("growth")
    )
    return None


def _address_of_form() -> str:
    """The form has two fields for each FEEDER=N, and sends its blank fields too."""
    given = request.args
    pairs = zip(given.getlist("add_to"), given.getlist("add_pumps"), strict=False)
    added = [f"{name}={pumps}" for name, pumps in pairs if pumps.strip() not in ("", "0")]
    blanks = {name: None for name, text in given.items() if not text.strip()}
    return links.here(**blanks | {"add": added, "add_to": None, "add_pumps": None})


def _keep(endpoint: str, values: dict[str, Any]) -> None:
    if endpoint != "static":
        values.update(arguments())
