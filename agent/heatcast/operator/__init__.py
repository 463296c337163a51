"""The grid operator's side. The daemon never imports it."""

from importlib.util import find_spec

from heatcast.core.errors import HeatcastError

if find_spec("sqlalchemy") is None:
    raise HeatcastError("this command needs SQLAlchemy, from heatcast's `operator` extra")
