"""Renders the backtest report, as one HTML page that loads nothing."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
import polars as pl

from heatcast.core.plural import counted
from heatcast_trainer.backtests import charts, losses, scoring
from heatcast_trainer.backtests.feature_titles import TITLES

_LISTED_DEVICES = 5  # for each rival; by_device.csv has all
_BASELINE_MEANINGS = {
    "degree days": "A straight line through the pump's past days, over the cold of a usual month.",
    "same month last year": "It counts only where that month has been seen.",
    "last 30 days": "The pump's latest daily mean, for every month to come.",
}
_EXAMPLES = {
    "A good forecast (10th percentile of error)": 0.1,
    "A typical one (median)": 0.5,
    "A poor one (90th percentile)": 0.9,
    "The worst": 1,
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 68rem; margin: 2rem auto;
       padding: 0 1rem }
table { border-collapse: collapse; border: 0; display: block; overflow-x: auto; margin: 1rem 0 }
td, th { padding: .25rem .8rem; text-align: right } th:first-child { text-align: left }
tr { border-bottom: 1px solid #ddd } tbody th { font-weight: normal }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
          gap: 1.5rem }
svg { width: 100%; height: auto }
"""


class Comparison(NamedTuple):
    """Holds the outcome against the bundle in the cases' `against` columns."""

    name: str
    scores: list[list[str]]
    verdict: str


def report_html(
    rows: pl.DataFrame,
    importance: Mapping[str, float],
    title: str,
    method: str,
    other: Comparison | None = None,
) -> str:
    """Return the report's page. `title` names the model and the datasets."""
    names = rival_names(rows, other)
    others = ", ".join(
        f"{name} {_percent(scoring.wape(rows, column))}"
        for column, name in names.items()
        if not rows[column].has_nulls()
    )
    growth = {TITLES[feature]: share for feature, share in importance.items()}
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>heatcast backtest: {escape(title)}</title>
<style>{_STYLE}</style>
<h1>Backtest of {escape(title)}</h1>
{f"<p><strong>{escape(other.verdict)}</strong></p>{_table(other.scores)}" if other else ""}
<p>The model's monthly error is <strong>{_percent(scoring.wape(rows))}</strong>,
against {escape(others)}.
{escape(method)}</p>
<p>Devices: {rows["device"].n_unique():,}, from {min(rows["month"])} to {max(rows["month"])}.
A case is one device, issue date and target month. WAPE is summed absolute error over summed actual
energy; the ratio divides it by that of degree days. Bias is how much too high the medians are in
sum. Pinball scores p10, p50 and p90 together, and lower is better.
Lead 1 is the month that starts at the issue.</p>
{_table(scoring.summary_cells(rows, decimals=2))}
{_other_bundle_section(rows, names[scoring.AGAINST]) if other else ""}
<h2>Where the model loses</h2>
<p>It loses where its error is larger than another forecast's on the same cases. Errors are means,
in kWh a month. A loss on a few cases may be chance. by_device.csv has every device.</p>
{"".join(_losses(rows, column, name) for column, name in names.items())}
<h2>Where the error is, and whether the ranges hold</h2>
<p>The errors are in kWh, since a share means little in a month in which pumps are off. The numbers
in brackets count the cases.</p>
<div class="charts">
{charts.error_by(rows, pl.col("lead"), "lead, months")}
{charts.error_by(rows, losses.SEASON, "target month")}
{charts.error_by(rows, losses.HISTORY, "days of history at the issue")}
{charts.coverage_by_lead(rows)}
</div>
<h2>Single forecasts</h2>
<div class="charts">{"".join(_fans(rows))}</div>
<h2>What the learner leans on</h2>
<p>It corrects each pump's energy signature, which has already used the weather and the past.</p>
<div class="charts">{charts.importance(growth)}</div>
</html>
"""


def rival_names(rows: pl.DataFrame, other: Comparison | None) -> dict[str, str]:
    """Return the name to show for each rival's column."""
    return {
        column: f"the other bundle ({other.name})"
        if other and column == scoring.AGAINST
        else column
        for column in scoring.rivals(rows)
    }


def standing(rows: pl.DataFrame, rival: str) -> str:
    """Return a sentence that says how often the model loses against a rival."""
    groups, devices = losses.by_group(rows, rival), losses.by_device(rows, rival)
    overall, *groups = groups
    where = f", in the {counted(overall.cases, 'case')} where that applies"
    where *= overall.cases < len(rows)
    lost = [sum(each.is_lost for each in comparisons) for comparisons in (groups, devices)]
    return (
        f"The model's error is {overall.error_kwh:,.1f} kWh a month, against "
        f"{overall.rival_error_kwh:,.1f}{where}. It loses in {lost[0]} of {len(groups)} groups "
        f"of cases, and on {lost[1]:,} of {counted(len(devices), 'device')}."
    )


def _other_bundle_section(rows: pl.DataFrame, name: str) -> str:
    cells = scoring.summary_cells(scoring.of_other_bundle(rows), decimals=2)
    return f"<h2>The same cases, by {escape(name)}</h2>{_table(cells)}"


def _losses(rows: pl.DataFrame, rival: str, name: str) -> str:
    groups = [each for each in losses.by_group(rows, rival) if each.is_lost]
    devices = [each for each in losses.by_device(rows, rival) if each.is_lost]
    return (
        f"<h3>Against {escape(name)}</h3>"
        f"<p>{_BASELINE_MEANINGS.get(rival, '')} {standing(rows, rival)}</p>"
        + _comparison_table("Groups in which it loses", groups)
        + _comparison_table("Devices on which it loses most", devices[:_LISTED_DEVICES])
    )


def _comparison_table(title: str, comparisons: Sequence[losses.Comparison]) -> str:
    titles = [title, "cases", "actual kWh", "the model's error", "the other's error"]
    rows = [[name, f"{cases:,}", *(f"{x:,.1f}" for x in kwh)] for name, cases, *kwh in comparisons]
    return _table([titles, *rows]) if rows else ""


def _percent(share: float) -> str:
    return "undefined" if math.isnan(share) else f"{share:.1%}"


def _table(cells: list[list[str]]) -> str:
    titles, *rows = ([escape(cell) for cell in row] for row in cells)
    head = "".join(f"<th>{title}" for title in titles)
    body = "".join(f"<tr><th>{name}<td>{'<td>'.join(scores)}" for name, *scores in rows)
    return f"<table><thead><tr>{head}<tbody>{body}</table>"


def _fans(rows: pl.DataFrame) -> Iterator[str]:
    """Yield example charts, chosen by rank of error from the forecasts with the most months."""
    length = pl.len().over("device", "issued")
    longest = rows.filter(length == length.max()).sort("device", "issued", "lead")
    forecasts = longest.partition_by("device", "issued")
    forecasts.sort(key=lambda each: np.nan_to_num(scoring.wape(each)))
    for remark, rank in _EXAMPLES.items():
        yield charts.fan(forecasts[round(rank * (len(forecasts) - 1))], remark)
