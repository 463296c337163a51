"""Folders of a fleet's readings, as `heatcast batch` and the trainer take them."""

from importlib.util import find_spec

from heatcast.core.errors import HeatcastError

if not all(map(find_spec, ("joblib", "pyarrow", "threadpoolctl", "tqdm"))):
    raise HeatcastError("reading a dataset needs heatcast's `operator` or `trainer` extra")
