"""Keeps a what-if in the address, so that it can be shared, and links and downloads follow it."""

from typing import Any

from flask import Flask, g, redirect, request
from werkzeug import Response

from heatcast.operator.grid.what_if import AS_IT_IS, WhatIf
from heatcast.operator.web import links

_ARGUMENTS = ("temp", "once_in", "add", "growth")


def install(app: Flask) -> None:
    """Read each request's what-if, and have `url_for` put it into every address."""
    app.before_request(_read)
    app.url_defaults(_keep)


def current() -> WhatIf:
    """Return the what-if that the address asks for, or `AS_IT_IS` if it makes no sense."""
    what_if: WhatIf = g.get("what_if", AS_IT_IS)
    return what_if


def forget() -> None:
    """Drop a what-if that cannot be answered, so that the error page's links lead away from it."""
    g.pop("what_if", None)


def arguments() -> dict[str, list[str]]:
    """Return the current what-if's arguments, as the address spells them."""
    return {name: request.args.getlist(name) for name in _ARGUMENTS if current() != AS_IT_IS}


def download_name(file_name: str) -> str:
    """Return a download's name, marked under a what-if so that it cannot pass for the real grid."""
    return file_name if current() == AS_IT_IS else f"what-if-{file_name}"


def address_without_what_if() -> str:
    """Return the present address without its what-if."""
    return links.here(**dict.fromkeys(_ARGUMENTS))


def additions() -> list[tuple[str, str]]:
    """Return each feeder and its added pumps for the form, as they were typed, even if wrongly."""
    return [text.rpartition("=")[::2] for text in request.args.getlist("add") if text.strip()]


def _read() -> Response | None:
    """Parse the request's what-if, or redirect a submitted form to the address that spells it."""
    given = request.args
    if "add_pumps" in given:
        return redirect(_address_of_form(), 303)
    g.what_if = WhatIf.parse(
        given.get("temp"), given.get("once_in"), given.getlist("add"), given.get("growth")
    )
    return None


def _address_of_form() -> str:
    """Return the address that the submitted form stands for.

    The form has two fields for each FEEDER=N, and sends its blank fields too.
    """
    given = request.args
    pairs = zip(given.getlist("add_to"), given.getlist("add_pumps"), strict=False)
    added = [f"{name}={pumps}" for name, pumps in pairs if pumps.strip() not in ("", "0")]
    blanks = {name: None for name, text in given.items() if not text.strip()}
    return links.here(**blanks | {"add": added, "add_to": None, "add_pumps": None})


def _keep(endpoint: str, values: dict[str, Any]) -> None:
    """Add the current what-if to the values of an address that `url_for` is building."""
    if endpoint != "static":
        values.update(arguments())
