"""Builds addresses that keep the present one's arguments, and splits long lists into pages."""

import math
from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import quote, urlencode

from flask import request

Item = TypeVar("Item")

_PAGE_ROWS = 50  # longer lists are split, so that a large fleet's page stays quick to load


def here(**changes: object) -> str:
    """Return the present address, changed and without a fragment. None removes an argument."""
    arguments = request.args.to_dict(flat=False) | changes
    query = urlencode({key: value for key, value in arguments.items() if value is not None}, True)
    return quote(request.root_path + request.path) + (f"?{query}" if query else "")


def paged(rows: Sequence[Item], name: str) -> tuple[Sequence[Item], int, int]:
    """Return the rows of the page that the argument `name` asks for, its number, and the last's."""
    last = max(math.ceil(len(rows) / _PAGE_ROWS), 1)
    page = min(max(request.args.get(name, 1, int), 1), last)
    return rows[(page - 1) * _PAGE_ROWS : page * _PAGE_ROWS], page, last
