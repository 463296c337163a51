"""Builds addresses that keep the present one's arguments, and splits long lists into pages."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from flask import request, url_for

from heatcast.config.names import is_id

Item = TypeVar("Item")

PAGE_ROWS = 50  # longer lists are split, so that a large fleet's page stays quick to load


def here(**changes: object) -> str:
    """Return the present address, changed and without a fragment. None removes an argument."""
    arguments = request.args.to_dict(flat=False) | changes
    query = urlencode({key: value for key, value in arguments.items() if value is not None}, True)
    return quote(request.root_path + request.path) + (f"?{query}" if query else "")


def pump(pump_id: str) -> str:
    """Return the address of a pump's page.

    A meter's id may be any text, and browsers and servers rewrite paths with // or /.. in them.
    """
    return url_for("pump", pump_id=pump_id) if is_id(pump_id) else url_for("pump", id=pump_id)


def attention(name: str) -> str:
    """Return the address that shows one of the lists of what needs attention."""
    first_page: dict[str, Any] = {name: 1}
    return url_for("attention", _anchor=name, **first_page)


def paged(rows: Sequence[Item], name: str) -> tuple[Sequence[Item], int, int]:
    """Return the rows of the page that the argument `name` asks for, its number, and the last's."""
    last = max(math.ceil(len(rows) / PAGE_ROWS), 1)
    page = min(max(request.args.get(name, 1, int), 1), last)
    return rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS], page, last
