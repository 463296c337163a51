"""Trains a network with AdamW, a running average of weights, early stopping and checkpoints."""

import copy
import logging
import math
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Settings, Table, chosen_length
from heatcast_trainer.learners.encoder import Encoder
from heatcast_trainer.learners.graph import OPSET, GraphBuilder
from heatcast_trainer.learners.networks import Network

# These three bound the time that tuning takes.
_MAX_ROUNDS = 30
_PATIENCE_ROUNDS = 6
_MAX_VALID_ROWS = 8192
_PREDICT_ROWS = 512  # at a time, which bounds the memory for attention
_WEIGHT_DECAY = 0.3  # More resists overfitting the training devices, but blurs finer effects.
_AVERAGE_DECAY = 0.98  # This averages the weights over about the last 50 steps.


class Neural:
    """Learns with one kind of `Network`."""

    def __init__(self, network: type[Network], settings: Settings, rounds: int = 10) -> None:
        self._network = network
        self._settings = settings
        self._rounds = rounds

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        sample = np.random.default_rng(0).permutation(len(valid)) < _MAX_VALID_ROWS
        losses = self._train(train, valid.where(sample), _MAX_ROUNDS, budget)
        self._rounds = chosen_length(losses)

    def fit(self, table: Table, budget: Budget) -> None:
        self._train(table, None, self._rounds, budget)

    def predict(self, features: Floats) -> Floats:
        device = next(self._model.parameters()).device
        encoded = _tensor(self._encoder(features), device)
        with torch.no_grad():
            parts = [self._model(part) for part in encoded.split(_PREDICT_ROWS)]
        return torch.cat(parts)[:, 0].cpu().numpy().astype(float)

    def export(self, graph: GraphBuilder, features: str) -> str:
        # With an example of one row, the exporter would fix the batch size at one.
        columns = len(self._encoder.numeric) + len(self._encoder.categories)
        example = _tensor(self._encoder(np.zeros((2, columns))), torch.device("cpu"))
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                copy.deepcopy(self._model).cpu().eval(),
                (example,),
                dynamic_shapes=({0: "rows"},),
                opset_version=OPSET,
                verbose=False,
            )
        assert program is not None
        return graph.inline(program.model_proto, self._encoder.export(graph, features))

    def _train(self, train: Table, valid: Table | None, rounds: int, budget: Budget) -> list[float]:
        """Train the network, and return the validation loss after each round."""
        settings = self._settings
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(settings.seed)
        torch.set_num_threads(self._network.cpu_threads)
        self._encoder = Encoder(train.features, settings.categories)
        network = self._network(self._encoder).to(device)
        averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(_AVERAGE_DECAY))
        optimizer = torch.optim.AdamW(
            network.parameters(), network.learning_rate, weight_decay=_WEIGHT_DECAY
        )
        mean = float(train.target.mean())
        sd = float(train.target.std()) or 1.0
        self._model = _InTargetUnits(averaged.module, mean, sd).eval()
        inputs = _tensor(self._encoder(train.features), device)
        target = _tensor((train.target - mean) / sd, device)
        weight = _tensor(train.weight / train.weight.mean(), device)

        checkpoint = budget.checkpoint(train, network, settings, rounds, valid and len(valid))
        parts: _Parts = {"network": network, "averaged": averaged, "optimizer": optimizer}
        losses = _resume(checkpoint, parts)
        while len(losses) < rounds and not (losses and _should_stop(losses, budget)):
            # A seed for each round makes a resumed run the same as an unbroken one.
            torch.manual_seed(settings.seed * 1000 + len(losses))
            for rows in torch.randint(len(train), (network.steps_per_round, network.batch_rows)):
                miss = target[rows] - network(inputs[rows])[:, 0]
                optimizer.zero_grad()
                (weight[rows] * _loss(miss, settings.quantile)).mean().backward()
                optimizer.step()
                averaged.update_parameters(network)
            losses.append(settings.loss(valid, self.predict(valid.features)) if valid else math.nan)
            _save(checkpoint, parts, losses)
        return losses


class _InTargetUnits(nn.Module):
    def __init__(self, network: nn.Module, mean: float, sd: float) -> None:
        super().__init__()
        self.network = network
        self.mean = mean
        self.sd = sd

    def forward(self, encoded: Tensor) -> Tensor:
        return self.network(encoded) * self.sd + self.mean  # type: ignore[no-any-return]


_Parts = dict[str, nn.Module | torch.optim.Optimizer]


def _tensor(values: Floats, device: torch.device) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device)


def _loss(miss: Tensor, quantile: float | None) -> Tensor:
    return miss**2 if quantile is None else miss * (quantile - (miss < 0).float())  # pinball


def _should_stop(losses: list[float], budget: Budget) -> bool:
    stalled = not math.isnan(losses[0]) and len(losses) - np.argmin(losses) > _PATIENCE_ROUNDS
    return bool(stalled or not budget.left_s)


def _save(checkpoint: Path | None, parts: _Parts, losses: list[float]) -> None:
    if checkpoint is not None:
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save({**states, "losses": losses}, checkpoint.with_suffix(".partial"))
        checkpoint.with_suffix(".partial").replace(checkpoint)


def _resume(checkpoint: Path | None, parts: _Parts) -> list[float]:
    if checkpoint is None or not checkpoint.exists():
        return []
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return list(saved["losses"])
