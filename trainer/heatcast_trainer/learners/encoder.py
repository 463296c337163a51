"""Turns raw features into what linear models and networks need."""

from collections.abc import Mapping

import numpy as np

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.graph import GraphBuilder

_TAIL = 0.002  # This share is clipped at each end. More would resist outliers, but lose extremes.


class Encoder:
    """Gives standardised numbers, a flag for each that is missing, then categories one-hot.

    Numbers are held to the training range, so that an odd input cannot give a wild output. A
    missing one becomes the median. Each category's last slot takes unknown and missing codes.
    """

    def __init__(self, features: Floats, categories: Mapping[int, int]) -> None:
        self.categories = dict(categories)
        self.numeric = [i for i in range(features.shape[1]) if i not in categories]
        numbers = features[:, self.numeric]
        numbers = np.where(np.isnan(numbers).all(axis=0), 0, numbers)
        self._low, self._median, self._high = np.nanquantile(
            numbers, [_TAIL, 0.5, 1 - _TAIL], axis=0
        )
        sd = np.nanstd(np.clip(numbers, self._low, self._high), axis=0)
        self._sd = np.where(sd > 1e-6, sd, 1)

    def __call__(self, features: Floats) -> Floats:
        numbers = features[:, self.numeric]
        scaled = (np.clip(numbers, self._low, self._high) - self._median) / self._sd
        parts = [np.nan_to_num(scaled), np.isnan(numbers)]
        for column, count in self.categories.items():
            slots = features[:, [column]] == np.arange(count)
            parts += [slots, ~slots.any(axis=1, keepdims=True)]
        return np.hstack(parts, dtype=features.dtype)

    def export(self, graph: GraphBuilder, features: str) -> str:
        numbers = graph.columns(features, self.numeric)
        missing = graph.op("IsNaN", numbers)
        median = graph.floats(self._median)
        held = graph.op("Where", missing, median, numbers)
        held = graph.op("Max", held, graph.floats(self._low))
        held = graph.op("Min", held, graph.floats(self._high))
        scaled = graph.op("Div", graph.op("Sub", held, median), graph.floats(self._sd))
        parts = [scaled, graph.as_float(missing)]
        for column, count in self.categories.items():
            code = graph.columns(features, [column])
            slots = graph.as_float(graph.op("Equal", code, graph.floats(np.arange(count))))
            known = graph.op("ReduceSum", slots, graph.ints([1]))
            parts += [slots, graph.op("Sub", graph.floats(1), known)]
        return graph.op("Concat", *parts, axis=1)
