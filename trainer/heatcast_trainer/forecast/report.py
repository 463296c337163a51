"""The backtest report: one HTML page that loads nothing."""

from collections.abc import Iterator, Mapping
from html import escape

import polars as pl

from heatcast_trainer.forecast import charts, scoring

_SEASON_FROM_MONTH = {0: "Dec-Feb", 3: "Mar-May", 6: "Jun-Aug", 9: "Sep-Nov"}
_HISTORY_FROM_DAYS = {0: "under 90", 90: "90-179", 180: "180-364", 365: "365 or more"}
_EXAMPLES = {
    "A good forecast (10th percentile of error)": 0.1,
    "A typical one (median)": 0.5,
    "A poor one (90th percentile)": 0.9,
    "The worst": 1,
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 68rem; margin: 2rem auto;
       padding: 0 1rem }
table { border-collapse: collapse; border: 0 } td, th { padding: .25rem .8rem; text-align: right }
tr { border-bottom: 1px solid #ddd } tbody th { text-align: left; font-weight: normal }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(26rem, 1fr)); gap: 1.5rem }
svg { width: 100%; height: auto }
"""


def report_html(
    rows: pl.DataFrame, importance: Mapping[str, float], dataset: str, method: str
) -> str:
    season = _named_ranges(pl.col("month").str.tail(2).cast(pl.Int64) % 12, _SEASON_FROM_MONTH)
    history = _named_ranges(pl.col("history_days"), _HISTORY_FROM_DAYS)
    others = ", ".join(f"{name} {scoring.wape(rows, name):.1%}" for name in scoring.BASELINES)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>heatcast backtest: {escape(dataset)}</title>
<style>{_STYLE}</style>
<h1>Backtest on {escape(dataset)}</h1>
<p>heatcast's monthly error is <strong>{scoring.wape(rows):.1%}</strong>, against {others}.
{escape(method)}</p>
<p>{rows["device"].n_unique()} devices, {min(rows["month"])} to {max(rows["month"])}.
A case is one device, issue date and target month. WAPE is summed absolute error over summed actual
energy; the ratio divides it by that of degree days.
Lead 1 is the month that starts at the issue.</p>
{_table(scoring.summary_cells(rows, decimals=2))}
<h2>Where the error is, and whether the ranges hold</h2>
<p>"Same month last year" uses the last 30 days until that month has been seen.</p>
<div class="charts">
{charts.error_by(rows, pl.col("lead"), "lead, months")}
{charts.error_by(rows, season, "target month")}
{charts.error_by(rows, history, "days of history at the issue")}
{charts.coverage_by_lead(rows)}
</div>
<h2>Single forecasts</h2>
<div class="charts">{"".join(_fans(rows))}</div>
<h2>What the learner leans on</h2>
<p>It corrects each pump's energy signature, which has already used the weather and the past.</p>
<div class="charts">{charts.importance(importance)}</div>
</html>
"""


def _named_ranges(value: pl.Expr, names: Mapping[int, str]) -> pl.Expr:
    """The name of the range that a value lies in, given each range's start. They sort in order."""
    index = pl.sum_horizontal(value >= start for start in names) - 1
    return index.cast(pl.UInt32).replace_strict(
        dict(enumerate(names.values())), return_dtype=pl.Enum(names.values())
    )


def _table(cells: list[list[str]]) -> str:
    titles, *rows = cells
    head = "".join(f"<th>{title}" for title in titles)
    body = "".join(f"<tr><th>{name}<td>{'<td>'.join(scores)}" for name, *scores in rows)
    return f"<table><thead><tr>{head}<tbody>{body}</table>"


def _fans(rows: pl.DataFrame) -> Iterator[str]:
    """Chosen by rank of error, from the forecasts with the most months to compare."""
    length = pl.len().over("device", "issued")
    longest = rows.filter(length == length.max()).sort("device", "issued", "lead")
    forecasts = longest.partition_by("device", "issued")
    forecasts.sort(key=scoring.wape)
    for remark, rank in _EXAMPLES.items():
        yield charts.fan(forecasts[round(rank * (len(forecasts) - 1))], remark)
