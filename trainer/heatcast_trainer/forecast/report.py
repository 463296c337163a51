"""The backtest report: one HTML page that loads nothing."""

from collections.abc import Iterator, Mapping
from html import escape

import pandas as pd

from heatcast_trainer.forecast import charts, scoring

_SEASONS = ["Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov"]
_HISTORY_EDGES_DAYS = [0, 90, 180, 365, 10**6]
_HISTORY_NAMES = ["under 90", "90-179", "180-364", "365 or more"]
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
    rows: pd.DataFrame, importance: Mapping[str, float], dataset: str, method: str
) -> str:
    season = pd.Categorical.from_codes(
        rows.month.str[-2:].astype(int) % 12 // 3, pd.Index(_SEASONS)
    )
    history = pd.cut(rows.history_days, _HISTORY_EDGES_DAYS, right=False, labels=_HISTORY_NAMES)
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
<p>{rows.device.nunique()} devices, {rows.month.min()} to {rows.month.max()}. A case is one device,
issue date and target month. WAPE is summed absolute error over summed actual energy; the ratio
divides it by that of degree days. Lead 1 is the month that starts at the issue.</p>
{scoring.summary(rows).to_html(float_format=lambda value: f"{value:.2f}", border=0)}
<h2>Where the error is, and whether the ranges hold</h2>
<p>"Same month last year" uses the last 30 days until that month has been seen.</p>
<div class="charts">
{charts.error_by(rows, rows.lead, "lead, months")}
{charts.error_by(rows, pd.Series(season, rows.index), "target month")}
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


def _fans(rows: pd.DataFrame) -> Iterator[str]:
    """Chosen by rank of error, from the forecasts with the most months to compare."""
    length = rows.groupby(["device", "issued"]).lead.transform("size")
    forecasts = [part for _, part in rows[length == length.max()].groupby(["device", "issued"])]
    forecasts.sort(key=scoring.wape)
    for remark, rank in _EXAMPLES.items():
        yield charts.fan(forecasts[round(rank * (len(forecasts) - 1))], remark)
