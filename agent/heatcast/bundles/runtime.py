"""Runs ONNX graphs. This is the only module that may import onnxruntime."""

import os

# onnxruntime reports to its vendor unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from heatcast.bundles.bundle import (
    GRAPH_FILE,
    HOURLY_GRAPH_FILE,
    Bundle,
    Manifest,
    default_bundle_dir,
    read_bundle,
)
from heatcast.core.arrays import Floats
from heatcast.core.errors import BundleError
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.daily.pump import HourlyModel
from heatcast.forecast.hourly.features import HOURLY_FEATURE_NAMES

# A bundle may hold these names for the features that they map to.
_FEATURE_ALIASES = {"change_odds": "drift_probability", "step_odds": "step_probability"}
# Trees take 7 kB for each row, and a few rows stay in the cache. A multiple of 32 is quickest.
_ROWS_AT_A_TIME = 288


class Graph:
    """Runs an ONNX graph from one matrix, `features`, to one output."""

    def __init__(self, serialized: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # The arena would keep the largest batch's memory.
        options.enable_mem_pattern = False  # One block for all steps is slower than reused ones.
        options.log_severity_level = 3  # errors only
        self._session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])

    def run(self, features: Floats) -> Floats:
        (output,) = self._session.run(
            None, {"features": np.ascontiguousarray(features, np.float32)}
        )
        return np.asarray(output, dtype=float)


class _Learner:
    """Runs a bundle's graph on the columns of `known_features`, after a trial run."""

    def __init__(
        self, folder: Path, graph: bytes, features: list[str], known_features: tuple[str, ...]
    ) -> None:
        features = [_FEATURE_ALIASES.get(name, name) for name in features]
        if unknown := [name for name in features if name not in known_features]:
            raise BundleError(f"model bundle {folder} needs unknown features: {', '.join(unknown)}")
        self.columns = [known_features.index(name) for name in features]
        try:
            self._graph = Graph(graph)
            trial = self.predict(np.zeros((2, len(known_features))))
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise BundleError(f"model bundle {folder} does not run: {error}") from error
        if trial.shape != (2, 3) or not np.isfinite(trial).all():
            raise BundleError(f"model bundle {folder} does not give three numbers for each row")

    def predict(self, features: Floats) -> Floats:
        starts = range(0, len(features), _ROWS_AT_A_TIME)
        own = features.T.take(self.columns, axis=0).T
        return np.concatenate([self._graph.run(own[at : at + _ROWS_AT_A_TIME]) for at in starts])


class BundledModel(_Learner):
    """Holds a forecast bundle's prior and models, checked and ready to run. See `Model`."""

    def __init__(self, folder: Path) -> None:
        bundle = read_bundle(folder, Manifest)
        manifest = bundle.manifest
        super().__init__(folder, bundle.graphs[GRAPH_FILE], manifest.features, FEATURE_NAMES)
        self.folder = folder
        self.name = manifest.name
        self.checksum = manifest.checksum
        try:
            self.prior = msgspec.convert(manifest.prior, FleetPrior)
        except msgspec.ValidationError as error:
            raise BundleError(f"model bundle {folder} does not run: {error}") from error
        self.hourly = _own_hourly_model(folder, bundle) or shipped_hourly_model()

    def __reduce__(self) -> tuple[type["BundledModel"], tuple[Path]]:
        """Pickle only the folder, since a session cannot be sent to another process."""
        return BundledModel, (self.folder.resolve(),)


@cache
def shipped_hourly_model() -> HourlyModel:
    """Return the shipped hourly model, which serves bundles that have none.

    Its inputs are relative, so it suits any signature.
    """
    folder = default_bundle_dir()
    if (model := _own_hourly_model(folder, read_bundle(folder, Manifest))) is None:
        raise BundleError(f"model bundle {folder} has no hourly model")
    return model


def _own_hourly_model(folder: Path, bundle: Bundle[Manifest]) -> HourlyModel | None:
    if bundle.manifest.hourly is msgspec.UNSET:
        return None
    graph = bundle.graphs.get(HOURLY_GRAPH_FILE, b"")
    return _Learner(folder, graph, bundle.manifest.hourly.features, HOURLY_FEATURE_NAMES)
