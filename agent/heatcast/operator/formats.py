"""A report as a table or as CSV."""

import csv
import io

from msgspec.structs import astuple

from heatcast.core.terminal import table
from heatcast.files.spreadsheet import as_text
from heatcast.operator.views import Feeder, Report

NO_FEEDER = "(no feeder)"
STATES = {
    "live": "live",
    "meter_data": "from meter data",
    "silent": "silent",
    "stale": "no recent readings",
    "no_readings": "no readings yet",
    "retired": "retired",
}
_LISTED = 10  # lines in each section under the table, so that the report stays short


def _when_over(feeder: Feeder) -> str:
    """When the load is expected to pass the capacity."""
    if len(feeder.months_over) == len(feeder.months):
        return "every month"
    if feeder.months_over:
        return ", ".join(feeder.months_over)
    return {"over": "only on a design-cold day", "tight": "no, but tight"}.get(feeder.verdict, "")


def as_table(report: Report) -> str:
    """The feeders for a terminal, followed by whatever needs a look."""

    def kw(value: float | None) -> str:
        return "" if value is None else f"{value:,.1f}"

    titles = ["feeder", "pumps", "stale", "MWh a year", "normal kW", "cold kW", "peak kW"]
    rows = [[*titles, "other kW", "capacity", "headroom", "over capacity"]]
    for feeder in report.feeders:
        year_kwh = sum(month.energy_kwh.mean for month in feeder.months)
        counts = f"{feeder.pumps:,}", f"{feeder.stale_pumps:,}", f"{year_kwh / 1000:,.1f}"
        peaks = feeder.profiles.normal.peak_kw, feeder.profiles.design_cold.peak_kw, feeder.peak_kw
        limits = feeder.other_load_kw or None, feeder.capacity_kw, feeder.headroom_kw
        sizes = map(kw, (*peaks, *limits))
        rows.append([printable(feeder.feeder or NO_FEEDER), *counts, *sizes, _when_over(feeder)])
    sections = {
        "Flagged pumps": [
            f"{p.pump_id}: {p.excess_kwh:,.0f} kWh too much in {p.flagged_month}"
            for p in report.flagged
        ],
        "Stale pumps, still counted": [
            f"{p.pump_id}: {STATES[p.state]}, last forecast {p.issued_at}" for p in report.stale
        ],
        "Pump ids with several gateways": [
            f"{c.pump_id}: {', '.join(c.gateways)}" for c in report.conflicts
        ],
        "Gateways with problems": [
            f"{g.gateway_id}: {g.level if g.online else 'offline'}" for g in report.unwell_gateways
        ],
        "Retired pumps": [pump.pump_id for pump in report.retired],
        "Messages set aside": [
            f"{reason}: {count:,}" for reason, count in report.set_aside.items()
        ],
        "Notes": report.notes,
    }
    parts = [table(rows, right=range(1, 10)) if report.feeders else "No pump is counted so far."]
    for title, lines in sections.items():
        shown = [printable(line) for line in lines[:_LISTED]]
        if len(lines) > _LISTED:
            shown.append(f"and {len(lines) - _LISTED:,} more; --json lists all")
        if shown:
            parts.append("\n  ".join([title, *shown]))
    return "\n\n".join(parts)


def printable(text: str) -> str:
    """A gateway's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def as_csv(report: Report) -> str:
    """A row for each feeder and month."""
    text = io.StringIO()
    writer = csv.writer(text)
    energies = ["mean_kwh", "p10_kwh", "p50_kwh", "p90_kwh"]
    loads = ["mean_kw", "peak_kw", "headroom_kw", "normal_peak_kw", "design_cold_peak_kw"]
    limits = ["design_cold_headroom_kw", "capacity_kw", "other_load_kw"]
    writer.writerow(["feeder", "pumps", "stale_pumps", "month", *energies, *loads, *limits])
    for feeder in report.feeders:
        normal, cold = feeder.profiles.normal, feeder.profiles.design_cold
        about = as_text(feeder.feeder or ""), feeder.pumps, feeder.stale_pumps
        peaks_kw = normal.peak_kw, cold.peak_kw
        limits_kw = cold.headroom_kw, feeder.capacity_kw, feeder.other_load_kw
        for month in feeder.months:
            energies_kwh = astuple(month.energy_kwh)
            loads_kw = month.mean_kw, month.peak_kw, month.headroom_kw
            writer.writerow([*about, month.month, *energies_kwh, *loads_kw, *peaks_kw, *limits_kw])
    return text.getvalue()
