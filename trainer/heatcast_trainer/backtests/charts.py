"""Draws the backtest report's charts, as inline SVG."""

import io
from collections.abc import Mapping

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heatcast_trainer.backtests.scoring import AGAINST, BASELINES, coverage, error_kwh, rivals

_BLUE = "#1766b5"
_COLOURS = {"p50": _BLUE, AGAINST: "#8e5bb5"} | dict(
    zip(BASELINES, ("#e08214", "#6a9f58", "#9a9a9a"), strict=True)
)
_LABELS = {"p50": "the model", AGAINST: "the other bundle"}
_SHOWN_FEATURES = 15


def error_by(rows: pl.DataFrame, group: pl.Expr, label: str) -> str:
    """Draw bars of the model's and its rivals' errors, for each value of `group`."""
    axes = _panel(label, "mean error, kWh a month")
    parts = rows.with_columns(group=group).sort("group").partition_by("group")
    # Bars beside each other must be of the same cases.
    columns = ["p50", *(each for each in rivals(rows) if not rows[each].has_nulls())]
    width = 0.84 / len(columns)
    for slot, column in enumerate(columns):
        errors_kwh = [part.select(error_kwh(column)).item() for part in parts]
        places = np.arange(len(parts)) + width * (slot - (len(columns) - 1) / 2)
        name = _LABELS.get(column, column)
        axes.bar(places, errors_kwh, 0.95 * width, color=_COLOURS[column], label=name)
    ticks = [f"{part['group'][0]}\n({len(part)})" for part in parts]
    axes.set_xticks(range(len(parts)), ticks, size=9 if len(parts) < 8 else 7)
    axes.figure.legend(
        loc="outside upper center", ncols=3 if len(columns) > 4 else 4, frameon=False, fontsize=8
    )
    return _svg(axes)


def coverage_by_lead(rows: pl.DataFrame) -> str:
    """Draw the share of actuals that lie between p10 and p90, for each lead."""
    axes = _panel("lead, months", "actuals inside p10 to p90, %")
    shares = {
        lead: 100 * coverage(part)
        for (lead,), part in rows.sort("lead").group_by("lead", maintain_order=True)
    }
    axes.axhspan(75, 85, color="#dfeedd", label="aim: 80 ± 5")
    axes.plot(list(shares), list(shares.values()), "o-", color=_BLUE)
    axes.set(ylim=(min(50, *shares.values()), 100), xticks=list(shares))
    axes.legend(frameon=False)
    return _svg(axes)


def fan(forecast: pl.DataFrame, remark: str) -> str:
    """Draw a forecast's range beside the actuals, from the cases of one device and issue day."""
    axes = _panel("", "kWh a month")
    lead = forecast["lead"]
    first = forecast.row(0, named=True)
    axes.fill_between(
        lead, forecast["p10"], forecast["p90"], color=_BLUE, alpha=0.2, lw=0, label="p10 to p90"
    )
    axes.plot(lead, forecast["p50"], color=_BLUE, label="p50")
    axes.plot(lead, forecast["actual"], "o", color="black", label="actual")
    issue = f"issued {first['issued']}, with {first['history_days']} days of history"
    axes.set_title(f"{remark}: {first['device']}\n{issue}", size=9, parse_math=False)
    axes.set_xticks(lead, forecast["month"], rotation=45, ha="right", size=8)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=8)
    return _svg(axes)


def importance(growth: Mapping[str, float]) -> str:
    """Draw bars for the features whose shuffling makes the error grow most."""
    axes = _panel("growth in error when shuffled, %", "")
    names = sorted(growth, key=growth.__getitem__)[-_SHOWN_FEATURES:]
    axes.barh(names, [100 * growth[name] for name in names], color=_BLUE)
    axes.tick_params("y", labelsize=8)
    return _svg(axes)


def _panel(x_label: str, y_label: str) -> Axes:
    axes = Figure((5.4, 3.4), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "heatcast"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return "<svg" + text.getvalue().partition("<svg")[2]
