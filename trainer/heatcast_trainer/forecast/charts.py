"""The backtest report's charts, as inline SVG."""

import io
from collections.abc import Mapping

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heatcast_trainer.forecast.scoring import BASELINES, coverage, wape

_BLUE = "#1766b5"
_COLOURS = dict(zip(("p50", *BASELINES), (_BLUE, "#e08214", "#6a9f58", "#9a9a9a"), strict=True))
_SHOWN_FEATURES = 15


def error_by(rows: pd.DataFrame, groups: "pd.Series[str]", label: str) -> str:
    axes = _panel(label, "error (WAPE), %")
    parts = dict(list(rows.groupby(groups, observed=True)))
    for slot, (column, colour) in enumerate(_COLOURS.items()):
        errors = [100 * wape(part, column) for part in parts.values()]
        name = "heatcast" if column == "p50" else column
        axes.bar(np.arange(len(parts)) + 0.21 * (slot - 1.5), errors, 0.2, color=colour, label=name)
    axes.set_xticks(range(len(parts)), list(map(str, parts)))
    axes.figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    return _svg(axes)


def coverage_by_lead(rows: pd.DataFrame) -> str:
    axes = _panel("lead, months", "actuals inside p10 to p90, %")
    shares = {int(part.lead.iloc[0]): 100 * coverage(part) for _, part in rows.groupby("lead")}
    axes.axhspan(75, 85, color="#dfeedd", label="aim: 80 ± 5")
    axes.plot(list(shares), list(shares.values()), "o-", color=_BLUE)
    axes.set(ylim=(min(50, *shares.values()), 100), xticks=list(shares))
    axes.legend(frameon=False)
    return _svg(axes)


def fan(forecast: pd.DataFrame, remark: str) -> str:
    """`forecast` holds the cases of one device and issue day."""
    axes, first = _panel("", "kWh a month"), forecast.iloc[0]
    axes.fill_between(
        forecast.lead, forecast.p10, forecast.p90, color=_BLUE, alpha=0.2, lw=0, label="p10 to p90"
    )
    axes.plot(forecast.lead, forecast.p50, color=_BLUE, label="p50")
    axes.plot(forecast.lead, forecast.actual, "o", color="black", label="actual")
    issue = f"issued {first.issued}, with {first.history_days} days of history"
    axes.set_title(f"{remark}: {first.device}\n{issue}", size=9, parse_math=False)
    axes.set_xticks(forecast.lead, forecast.month, rotation=45, ha="right", size=8)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=8)
    return _svg(axes)


def importance(growth: Mapping[str, float]) -> str:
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
    text, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "heatcast"}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return "<svg" + text.getvalue().partition("<svg")[2]
