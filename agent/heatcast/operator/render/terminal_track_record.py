"""Shows the track record and the models in use as tables for a terminal."""

from heatcast.core.terminal import table
from heatcast.core.timestamps import moment
from heatcast.operator.render.terminal import printable
from heatcast.operator.render.wording import NO_FEEDER
from heatcast.operator.views.fleet import Models
from heatcast.operator.views.track_record import Score, TrackRecord, TrackRecordMonth

_NO_TRACK_RECORD = (
    "No month has both a forecast from its start and a measurement so far. "
    "`heatcast batch --track-record` fills the past year from meter data."
)
_WEIGHTED = "The scores are means weighted by what was measured, so large months count most."
_LISTED_GATEWAYS = 20


def track_record_table(track_record: TrackRecord) -> str:
    """Return each feeder's months and then the scores, which a terminal thus leaves in sight."""
    if not track_record.score.months:
        return _NO_TRACK_RECORD
    energy = ["forecast kWh", "p10", "p90", "measured", "error %", "inside"]
    months = [["feeder", "month", "pumps", *energy, "peak kW", "measured", "error %", "made"]]
    scores = [["feeder", "months", "error %", "bias %", "inside", "peak error %", "peak bias %"]]
    for feeder in track_record.feeders:
        name = printable(feeder.feeder or NO_FEEDER)
        months += [[name, *_month_cells(month, feeder.pumps)] for month in feeder.months]
        scores.append([name, *_score_cells(feeder.score)])
    scores.append(["all feeders", *_score_cells(track_record.score)])
    parts = [table(months, right=range(2, 12)), table(scores, right=range(1, 7))]
    legend = "A positive error is a forecast that was too high. Four in five should lie inside."
    return "\n\n".join([*parts, "\n  ".join(["Notes", legend, _WEIGHTED, *track_record.notes])])


def models_table(models: Models) -> str:
    """Return the models in use, and then the gateways, those unlike most others first."""
    if not models.in_use:
        return "No pump is counted so far."
    in_use = [["model", "heatcast", "gateways", "pumps"]]
    for each in models.in_use:
        version = (each.version or "unknown") if each.gateways else "(meter data)"
        in_use.append(
            [*map(printable, (each.model, version)), f"{each.gateways:,}", f"{each.pumps:,}"]
        )
    parts = [table(in_use, right=range(2, 4))]
    if models.gateways:
        rows = [["gateway", "model", "heatcast", "pumps", "last forecast"]]
        for g in models.gateways[:_LISTED_GATEWAYS]:
            texts = map(printable, (g.gateway_id, g.model, g.version or "unknown"))
            rows.append([*texts, f"{g.pumps:,}", moment(g.issued_at)])
        parts.append(table(rows, right=range(3, 4)))
    if (more := len(models.gateways) - _LISTED_GATEWAYS) > 0:
        parts.append(f"and {more:,} more; --json and --csv list all")
    return "\n\n".join(parts)


def _month_cells(month: TrackRecordMonth, feeder_pumps: int) -> list[str]:
    kwh = month.p50_kwh, month.p10_kwh, month.p90_kwh, month.measured_kwh
    peak_cells = ["", "", ""]
    if peak := month.peak:
        fewer = f"({peak.pumps:,} of them) " if peak.pumps < month.pumps else ""
        peak_cells = [
            f"{fewer}{peak.forecast_kw:,.1f}",
            f"{peak.measured_kw:,.1f}",
            _signed(peak.error_percent),
        ]
    return [
        *(month.month, f"{month.pumps:,} of {feeder_pumps:,}"),
        *(f"{value:,.0f}" for value in kwh),
        *(_signed(month.error_percent), "yes" if month.inside else "no", *peak_cells, month.made),
    ]


def _score_cells(score: Score) -> list[str]:
    return [
        f"{score.months:,}",
        *(_signed(score.error_percent).lstrip("+"), _signed(score.bias_percent)),
        f"{score.months_inside:,} ({score.inside_percent:.0f}%)" if score.months else "",
        *(_signed(score.peak_error_percent).lstrip("+"), _signed(score.peak_bias_percent)),
    ]


def _signed(percent: float | None) -> str:
    return "" if percent is None else f"{percent:+z,.1f}"
