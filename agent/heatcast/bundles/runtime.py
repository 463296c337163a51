"""Runs ONNX graphs. This is the only module that may import onnxruntime."""

import os

# onnxruntime reports to its vendor unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from heatcast.bundles.bundle import Manifest, read_bundle
from heatcast.core.arrays import Floats
from heatcast.core.errors import BundleError
from heatcast.forecast.features import FEATURE_NAMES
from heatcast.forecast.prior import FleetPrior

# Names that a bundle may hold, and the features that they stand for.
_FEATURE_ALIASES = {"change_odds": "drift_probability", "step_odds": "step_probability"}


class Graph:
    """A graph from one matrix, `features`, to one output."""

    def __init__(self, serialized: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3  # errors only
        self._session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])

    def run(self, features: Floats) -> Floats:
        (output,) = self._session.run(None, {"features": features.astype(np.float32)})
        return np.asarray(output, dtype=float)


class BundledModel:
    """A forecast bundle's prior and model, checked and ready to run."""

    def __init__(self, folder: Path) -> None:
        bundle = read_bundle(folder, Manifest)
        self._folder = folder
        self.name = bundle.manifest.name
        self.checksum = bundle.manifest.checksum
        features = [_FEATURE_ALIASES.get(name, name) for name in bundle.manifest.features]
        if unknown := [name for name in features if name not in FEATURE_NAMES]:
            raise BundleError(f"model bundle {folder} needs unknown features: {', '.join(unknown)}")
        self._columns = [FEATURE_NAMES.index(name) for name in features]
        try:
            self.prior = msgspec.convert(bundle.manifest.prior, FleetPrior)
            self._graph = Graph(bundle.graph)
            trial = self.predict(np.zeros((2, len(FEATURE_NAMES))))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise BundleError(f"model bundle {folder} does not run: {error}") from error
        if trial.shape != (2, 3) or not np.isfinite(trial).all():
            raise BundleError(f"model bundle {folder} does not give three numbers for each row")

    def __reduce__(self) -> tuple[type["BundledModel"], tuple[Path]]:
        """A session cannot be sent to another process, so that one opens its own."""
        return BundledModel, (self._folder.resolve(),)

    def predict(self, features: Floats) -> Floats:
        """See `Model.predict`. The columns are those of `FEATURE_NAMES`."""
        return self._graph.run(features[:, self._columns])
