"""Moves a trained bundle towards a further fleet, as far as that fleet's readings support."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from heatcast.bundles.bundle import GRAPH_FILE, Manifest, read_bundle
from heatcast.bundles.runtime import BundledModel
from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.datasets.reader import Device
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.daily.pump import HourlyModel
from heatcast_trainer.forecast.examples import build_examples, capped
from heatcast_trainer.forecast.fleet_prior import moved_prior
from heatcast_trainer.learners.base import Budget, Settings, Table
from heatcast_trainer.learners.boosted import Boosted
from heatcast_trainer.learners.graph import GraphBuilder

log = logging.getLogger(__name__)

# The start counts as so many of the new pumps: for the prior, and for the learner and its range.
# These are judgements, and docs/models/evidence.md gives their results.
_PRIOR_PUMPS, _LEARNER_PUMPS = 5, 20
_FOLDS = 5
_SHARES = np.linspace(0, 1, 11)  # of the correction, that are tried
_SAMPLE_ROWS = 2000  # The ONNX export is checked on this many rows.


@dataclass(frozen=True)
class AdaptedModel:
    """Holds a bundle's model with a moved prior, a correction of its median, and a new range."""

    start: BundledModel
    prior: FleetPrior
    correction: Boosted
    share: float  # of the correction, that is applied
    range_factors: tuple[float, float]  # on the distances to p10 and p90
    scores: dict[str, float]
    sample: Floats = field(repr=False)
    name: str = "unsaved"

    @property
    def hourly(self) -> HourlyModel:
        return self.start.hourly

    def predict(self, features: Floats) -> Floats:
        change = np.outer(self.correction.predict(features), [self.share, 0, 0])
        return np.asarray(self.start.predict(features) * [1, *self.range_factors] + change)

    def export(self, graph: GraphBuilder, features: str) -> str:
        inner = onnx.load_from_string(read_bundle(self.start.folder, Manifest).graphs[GRAPH_FILE])
        start = graph.inline(inner, graph.columns(features, self.start.columns))
        scaled = graph.op("Mul", start, graph.floats([1, *self.range_factors]))
        change = self.correction.export(graph, features)
        return graph.op("Add", scaled, graph.op("Mul", change, graph.floats([self.share, 0, 0])))


def adapted_prior(start: BundledModel, devices: Sequence[Device]) -> FleetPrior:
    """Return the start's prior, moved towards these screened devices."""
    return moved_prior(start.prior, devices, _PRIOR_PUMPS)


def adapt(folder: Path, devices: Sequence[Device], seed: int) -> AdaptedModel:
    """Fit a correction to the start's errors, and keep the part that helps on unseen devices."""
    start = BundledModel(folder)
    log.info("moving %s towards %d devices", start.name, len(devices))
    devices = [device.screened() for device in devices]
    prior = adapted_prior(start, devices)
    examples = build_examples(devices, prior, seed)
    present, device = np.unique(examples.device, return_inverse=True)
    if len(present) < 2:
        raise InputFileError(f"--from needs 2 devices with a month of readings, not {len(present)}")
    table, support = examples.table, len(present) / (len(present) + _LEARNER_PUMPS)
    median, *distances = start.predict(table.features).T
    misses = replace(table, target=table.target - median)

    rng = np.random.default_rng(seed)
    unseen = _out_of_fold(misses, rng.permutation(len(present))[device] % _FOLDS, seed)
    errors = [Settings().loss(misses, share * unseen) for share in _SHARES]
    share = support * float(_SHARES[np.argmin(errors)])
    miss = misses.target - share * unseen
    below, above = (
        _needed_factor(side * miss, distance, table.weight) ** support
        for side, distance in zip((-1, 1), distances, strict=True)
    )
    left = {"signature_error": table.target, "start_error": misses.target}
    left["unseen_devices_error"] = miss
    scores = {name: float(np.average(abs(x), weights=table.weight)) for name, x in left.items()}
    sample = table.features[rng.permutation(len(table)) < _SAMPLE_ROWS]
    return AdaptedModel(start, prior, _fitted(misses, seed), share, (below, above), scores, sample)


def _fitted(misses: Table, seed: int) -> Boosted:
    """Fit a few shallow trees, since a small fleet supports no more. That takes about a second."""
    learner = Boosted(Settings(seed=seed), trees=100, depth=3, l2_leaf_reg=30)
    learner.fit(capped(misses), Budget())
    return learner


def _out_of_fold(misses: Table, fold: Ints, seed: int) -> Floats:
    """Return each row's correction by a learner that has not seen its device."""
    found = np.zeros(len(misses))
    for rows in (fold == number for number in np.unique(fold)):
        found[rows] = _fitted(misses.where(~rows), seed).predict(misses.features[rows])
    return found


def _needed_factor(miss: Floats, distance: Floats, weight: Floats) -> float:
    """Return the factor on `distance` that one miss in ten exceeds, within reason."""
    ratios = miss / np.maximum(distance, 1e-3)
    return float(np.clip(np.quantile(ratios, 0.9, weights=weight, method="inverted_cdf"), 0.25, 4))
