"""Runs a virtual meter's bundle."""

from pathlib import Path

import numpy as np

from heatcast.bundles.bundle import GRAPH_FILE, read_bundle
from heatcast.bundles.runtime import Graph
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
from heatcast.core.arrays import Floats
from heatcast.core.errors import BundleError
from heatcast.virtual_meter.features import MeterHours, meter_features

_ROWS_AT_A_TIME = 64  # A transformer takes 0.25 MiB for each row.


class VirtualMeterModel:
    def __init__(self, folder: Path) -> None:
        bundle = read_bundle(folder, VirtualMeterManifest)
        self._folder = folder
        self.manifest = bundle.manifest
        try:
            self._graph = Graph(bundle.graphs[GRAPH_FILE])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise BundleError(f"model bundle {folder} does not run: {error}") from error

    def estimate(self, device_id: str, hours: MeterHours) -> Floats:
        """Return each hour's mean load, in the bundle's unit."""
        manifest = self.manifest
        features = meter_features(hours, manifest.channels, manifest.categories)
        if unknown := [name for name in manifest.features if name not in features]:
            raise BundleError(
                f"model bundle {self._folder} needs unknown features: {', '.join(unknown)}"
            )
        rows = np.column_stack([features[name] for name in manifest.features])
        load = np.empty(len(rows))
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            some = slice(start, start + _ROWS_AT_A_TIME)
            load[some] = self._graph.run(rows[some])[:, 0]
        if not np.isfinite(load).all():
            raise BundleError(f"model bundle {self._folder} gave a value that is not a number")
        return manifest.gain(device_id) * np.maximum(load, 0)
