"""Builds ONNX graphs from plain tensor operators."""

from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from heatcast import __version__
from heatcast.bundles.runtime import Graph
from heatcast.core.arrays import Floats
from heatcast.core.errors import BundleError

# These are pinned, so that a newer onnx library does not write what a gateway's older runtime
# cannot load.
OPSET = 18
ML_OPSET = 3
IR_VERSION = 8
TOLERANCE = 1e-4  # of the predictions' own scale
_LIBRARIES = ("catboost", "numpy", "onnx", "onnxruntime", "optuna", "scikit-learn", "torch")


class GraphBuilder:
    """Builds a graph. Methods that add a node or a constant return the name of its value."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in count())

    def floats(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, dtype=np.float32))

    def ints(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, dtype=np.int64))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add the ONNX operator of this kind."""
        output = next(self._names)
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def columns(self, matrix: str, indices: list[int]) -> str:
        return self.op("Gather", matrix, self.ints(indices), axis=1)

    def as_float(self, value: str) -> str:
        return self.op("Cast", value, to=onnx.TensorProto.FLOAT)

    def inline(self, model: onnx.ModelProto, argument: str) -> str:
        """Add a model of one input and one output, without the source paths in its notes."""
        inner = onnx.compose.add_prefix(model, f"{next(self._names)}_").graph
        self._nodes.append(helper.make_node("Identity", [argument], [inner.input[0].name]))
        for part in (*inner.node, *inner.initializer):
            part.ClearField("metadata_props")
            part.ClearField("doc_string")
        self._nodes.extend(inner.node)
        self._constants.extend(inner.initializer)
        return str(inner.output[0].name)

    def serialized(self, columns: int, output: str) -> bytes:
        """Return the bytes of the ONNX file, with one input of so many columns."""

        def matrix(name: str, width: int | None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])

        inputs = [matrix("features", columns)]
        outputs = [matrix(output, None)]
        graph = helper.make_graph(self._nodes, "heatcast", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())

    def _constant(self, values: np.ndarray[Any, Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, next(self._names)))
        return str(self._constants[-1].name)


def checked_export(
    export: Callable[[GraphBuilder, str], str], predict: Callable[[Floats], Floats], sample: Floats
) -> bytes:
    """Export a model, and fail unless onnxruntime agrees with it on `sample`."""
    graph = GraphBuilder()
    serialized = graph.serialized(sample.shape[1], export(graph, "features"))
    expected = predict(sample).reshape(len(sample), -1)
    worst = np.abs(Graph(serialized).run(sample) - expected).max()
    if not worst <= TOLERANCE * max(np.abs(expected).max(), 1e-3):
        raise BundleError(f"export failed: onnxruntime and the trained model differ by {worst:.3g}")
    return serialized


def package_versions() -> dict[str, str]:
    """Return the versions of heatcast and of the libraries that shape a trained model."""
    return {"heatcast": __version__} | {name: version(name) for name in _LIBRARIES}
