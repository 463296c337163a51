"""Writes the files that every task has."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heatcast.core.arrays import Floats
from heatcast.core.atomic import write_atomically
from heatcast_trainer.core.frames import write_frame
from heatcast_trainer.learners.base import Learner, Settings, Table
from heatcast_trainer.learners.graph import checked_export
from heatcast_trainer.learners.importance import shuffled_losses

BLUE = "#1766b5"
ORANGE = "#e08214"
GREY = "#a8a8a8"
_SHOWN_FEATURES = 15
_IMPORTANCE_ROWS = 3000  # Each feature costs a pass over the rows, so they are sampled.


def write_csv(rows: pl.DataFrame, path: Path) -> None:
    """Write a CSV file, or raise ArithmeticError if a number is missing."""
    if not np.isfinite(rows.select(pl.selectors.float()).to_numpy()).all():
        raise ArithmeticError(f"{path} would hold a value that is not a number")
    write_frame(rows, path, decimals=6)


def write_json(value: object, path: Path) -> None:
    write_atomically(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def write_model(learner: Learner, names: Sequence[str], sample: Floats, out: Path) -> None:
    """Write model.onnx, checked on `sample`, and model.json with its features in order."""
    write_atomically(out / "model.onnx", checked_export(learner.export, learner.predict, sample))
    write_json({"format_version": 1, "features": list(names)}, out / "model.json")


def write_importance(
    learner: Learner, names: Sequence[str], held_out: Table, out: Path
) -> dict[str, float]:
    """Write importance.csv, and return its shares by feature, greatest first.

    Each is the share by which the squared error grows when that feature is shuffled.
    """
    some = held_out.where(np.random.default_rng(0).permutation(len(held_out)) < _IMPORTANCE_ROWS)
    loss, losses = shuffled_losses(learner.predict, some, Settings(quantile=None))
    rows = pl.DataFrame({"feature": names, "error_growth": (losses + 1e-12) / (loss + 1e-12) - 1})
    rows = rows.sort("error_growth", descending=True, maintain_order=True)
    write_csv(rows, out / "importance.csv")
    return dict(rows.iter_rows())


def write_chart(
    errors: Mapping[str, float],
    error_label: str,
    importance: Mapping[str, float],
    draw_fit: Callable[[Axes], None],
    out: Path,
) -> None:
    """Draw the errors, the importance, and a panel that `draw_fit` fills."""
    figure = Figure((12, 8), dpi=110, layout="constrained")
    panels = figure.subplot_mosaic("ef;pp")
    names = sorted(errors, key=errors.__getitem__, reverse=True)
    colours = [BLUE if name == "final" else GREY for name in names]
    bars = panels["e"].barh(names, [errors[name] for name in names], color=colours)
    panels["e"].bar_label(bars, fmt="%.4g", padding=3, size=8)
    panels["e"].set_xlabel(error_label)
    shown = list(importance)[:_SHOWN_FEATURES][::-1]
    panels["f"].barh(range(len(shown)), [100 * importance[name] for name in shown], color=BLUE)
    panels["f"].set_yticks(range(len(shown)), shown, parse_math=False)
    panels["f"].set(xlabel="growth in squared error when shuffled, %", xscale="symlog")
    draw_fit(panels["p"])
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    figure.savefig(out / "chart.png", metadata={"Software": None})
