"""Decides who may see the page and the API."""

import hmac
from urllib.parse import urlsplit

from flask import abort, request

from heatcast.config.credentials import is_loopback


def check_access(token: str | None) -> None:
    """End the request unless it has the token or, without one, asks for a loopback name."""
    if request.endpoint == "static":
        return  # the static files are no secret, and a refusal's page needs them
    if token is None:
        # A web page elsewhere could point its own name at 127.0.0.1, and then read ours.
        if not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            abort(403, "Without a token, this page answers only as localhost or 127.0.0.1.")
    elif not hmac.compare_digest(_given_secret(), token.encode()):
        abort(401, "Give the token as the password, with any user name, or as a bearer token.")


def _given_secret() -> bytes:
    scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":  # Werkzeug would take a token with = inside for parameters
        return rest.strip(" \t").encode("latin-1")  # WSGI has a character for each byte
    given = request.authorization
    return (given.token or given.password or "").encode() if given else b""
