"""Formats a forecast as a table and a chart, for people."""

from heatcast.core.findings import described
from heatcast.core.message import Energy, Forecast, Implausible
from heatcast.core.plural import counted
from heatcast.core.terminal import table

_CHART_COLUMNS = 30
RESTS_ON = {
    "fleet_prior": "the fleet's average, until there is a full day of readings",
    "part_of_a_year": "its own readings, and the fleet's for seasons that it has not seen",
    "all_seasons": "its own readings from all seasons",
}


_READS = {"too_low": "far too little", "too_high": "far too much"}


def implausible_text(found: Implausible) -> str:
    """Return a sentence on the implausible days that were found, and on their effect."""
    days = counted(found.days, "day reads", "days read")
    return f"{days} {_READS[found.reads]} for this pump, so the forecast leaves that energy out."


def describe(forecast: Forecast) -> str:
    """Return a forecast as text: a table of its months with a bar for each, and then notes."""
    top_kwh = max(month.energy_kwh.p90 for month in forecast.months) or 1
    rows = [
        ["month", "°C", "p10", "p50", "p90", "mean kW", "peak kW", "█ to p10  ▒ to p50  ░ to p90"]
    ]
    for month in forecast.months:
        energy = month.energy_kwh
        kwh = [f"{value:,.0f}" for value in (energy.p10, energy.p50, energy.p90)]
        kw = [f"{month.mean_kw:.2f}", f"{month.peak_kw:.1f}"]
        rows.append([month.month, f"{month.assumed_temp_c:.1f}", *kwh, *kw, _bar(energy, top_kwh)])
    title = f"{forecast.pump_id}: electricity in kWh, issued {forecast.issued_at}"
    return "\n".join([title, "", table(rows, right=range(1, 7)), "", *_notes(forecast)])


def _bar(energy: Energy, top_kwh: float) -> str:
    low, middle, high = (
        round(_CHART_COLUMNS * kwh / top_kwh) for kwh in (energy.p10, energy.p50, energy.p90)
    )
    return "█" * low + "▒" * (middle - low) + "░" * (high - middle)


def _notes(forecast: Forecast) -> list[str]:
    basis = forecast.basis
    reasons = forecast.reasons
    cold = forecast.profiles.design_cold
    cold_day = f"{sum(cold.kw):.0f} kWh, up to {max(cold.kw):.1f} kW"
    unseen = " (not yet seen in such cold)" if cold.beyond_history else ""
    total_kwh = sum(month.energy_kwh.mean for month in forecast.months)
    warnings = {
        "stale": [f"STALE: the last reading is from {basis.last_reading_at}."],
        "no_readings": ["NO READINGS: this is a typical pump, not this one."],
    }
    offset = f"{basis.site_offset_c:+.1f} °C at this site"
    sensor = offset if basis.outdoor_temp_days else "no sensor data"
    outlook = (
        f", with an outlook for {counted(basis.outlook_days, 'day')}" if basis.outlook_days else ""
    )
    notes = [
        *warnings.get(forecast.status, []),
        *(f"FOUND: {described(each)}" for each in basis.findings if each.cause not in _READS),
        *([f"IMPLAUSIBLE: {implausible_text(basis.implausible)}"] if basis.implausible else []),
        f"Twelve months: {total_kwh:,.0f} kWh expected. p10 to p90 holds four months in five.",
        f"Why: {reasons.base_kwh_per_day:.1f} kWh a day, plus {reasons.kwh_per_degree_day:.2f} "
        f"for each degree below {reasons.heating_limit_c:.0f} °C.",
        f"A day at {cold.temp_c:.0f} °C: {cold_day}{unseen}.",
        f"History: {counted(forecast.history_days, 'day')}. Rests on {RESTS_ON[basis.rests_on]}.",
        f"Climate: {basis.climate}, {sensor}{outlook}. Model: {forecast.model}.",
    ]
    if meter := basis.virtual_meter:
        simulated = " It was trained on SIMULATED data." if meter.trained_on_simulation else ""
        notes.append(
            f"Virtual meter: {meter.model} estimated {meter.estimated_share:.0%} of the hours, "
            f"to about ±{meter.relative_error:.0%} a month.{simulated}"
        )
    if (last := forecast.last_month).measured_kwh is not None:
        was = f"; {last.forecast.energy_kwh.p50:,.0f} were forecast" if last.forecast else ""
        notes.append(
            f"{last.month}: {last.measured_kwh:,.0f} kWh in {last.coverage:.0%} of its hours{was}."
        )
    if last.audit and last.audit.flagged:
        notes.append(
            f"FLAGGED: the month took {last.excess_kwh:,.0f} kWh more than its past explains "
            "for that weather. Check the backup heater."
        )
    return notes
