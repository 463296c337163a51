"""Shows a report as tables for a terminal."""

import math

from heatcast.core.terminal import table
from heatcast.core.timestamps import parse_time
from heatcast.operator.grid.what_if import AS_IT_IS, WhatIf
from heatcast.operator.render import columns, tree, wording
from heatcast.operator.render.feeder_days import local_days, over_within_week
from heatcast.operator.render.notes import on_report
from heatcast.operator.render.scenario import as_asked
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import GatewayHealth, Report

_LISTED = 10  # lines in each section under the table, so that the report stays short
_INDENT = "  "
_NO_PUMPS = "No pump is counted so far."


def as_table(report: Report, what_if: WhatIf = AS_IT_IS) -> str:
    """Return the table of feeders in the what-if's spell, followed by whatever needs a look."""
    report = as_asked(report)
    feeders, notes = report.feeders, on_report(report)
    sections = {
        "Reinforce first": _overloads(feeders) if tree.has_levels(feeders) else [],
        **_added(feeders),
        "In doubt, so not called ok": notes.doubt_lines(len(feeders)),
        **_week_warnings(feeders),
        "Transformers, the hottest first": [
            f"{_name(f)}: {wording.hot_spot(f, minus='-')}"
            for f in sorted(feeders, key=lambda each: -(each.hot_spot_c or 0))
            if f.hot_spot_c is not None
        ],
        "Unreported pumps, shown after a + and counted as typical ones": [
            f"{_name(f)}: {count:,}" for f, count in tree.own_counts(feeders, "unreported_pumps")
        ],
        "Peaks that include other load": [
            f"{_name(f)}: {wording.metering(f)}" for f in feeders if f.meters
        ],
        "Pumps from meter data, by each feeder's oldest forecast and reading": _meter_data(report),
        "Flagged pumps": [
            f"{p.pump_id}: {p.excess_kwh:,.0f} kWh too much in {p.flagged_month}"
            + (f", flagged since {p.flagged_since}" if p.flagged_since != p.flagged_month else "")
            for p in report.flagged
        ],
        "Pumps with implausible readings, forecast without them or as typical ones": [
            f"{p.pump_id}: {wording.IMPLAUSIBLE[p.implausible]}"
            for p in report.implausible
            if p.implausible
        ],
        "Pumps with faulty readings, forecast without those": [
            f"{p.pump_id}: {wording.finding(p)}" for p in report.with_findings
        ],
        "Stale pumps, still counted": [
            f"{p.pump_id}: {wording.STATES[p.state]}"
            + (f" since {p.stale_since[:10]}" if p.stale_since else "")
            for p in report.stale
        ],
        "Pump ids with several gateways": [
            f"{c.pump_id}: {', '.join(c.gateways)}" for c in report.conflicts
        ],
        "Gateways with problems": list(map(_problems, report.unwell_gateways)),
        "Retired pumps": [pump.pump_id for pump in report.retired],
        "Messages set aside": [
            f"{reason}: {count:,}" for reason, count in report.set_aside.items()
        ],
        "Weather": [*notes.foreseen, *notes.weather],
        "Notes": [*notes.design, *notes.week, *notes.fleet],
    }
    tables = [_ranking(feeders, what_if), _growth(feeders, what_if)] if feeders else [_NO_PUMPS]
    return _joined(tables, sections)


def as_week_table(report: Report) -> str:
    """Return a table of the busiest hour of each local day, for each feeder."""
    feeders, notes = report.feeders, on_report(report)
    rows = [["feeder", "busiest hour", "day's °C", "mean kW", "p90 kW", "headroom", ""]]
    for feeder, indent, _ in tree.rows(feeders):
        for day in local_days(feeder):
            hour = day.busiest
            figures = day.temp_c, hour.mean_kw, hour.p90_kw, wording.headroom(day.headroom_kw)
            warning = "may go over" if (day.headroom_kw or 0) < 0 else ""
            when = wording.day_and_hour(day.busiest_at)
            rows.append([_INDENT * indent + _name(feeder), when, *map(_cell, figures), warning])
    sections = {
        **_added(feeders),
        "In doubt": notes.doubt_lines(len(feeders)),
        **_week_warnings(feeders),
        "Weather": [*notes.foreseen, *notes.weather],
        "Notes": [*notes.week, *notes.fleet],
    }
    return _joined([table(rows, right=range(1, 6)) if feeders else _NO_PUMPS], sections)


def printable(text: str) -> str:
    """Return the text with control codes escaped, so that a gateway cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _ranking(feeders: list[Feeder], what_if: WhatIf) -> str:
    """Return the table of feeders, under a title if they are in a scenario's spell."""
    spell = wording.asked_spell(what_if, minus="-")
    applies = {"ten_year_verdict": spell, "room_limited_by": tree.has_levels(feeders)}
    shown = [each for each in columns.TERMINAL if applies.get(each.name, True)]
    headings = {"planning_peak_kw": "p90 kW", "spell": "spell"} if spell else {}
    rows = [[headings.get(column.name, column.terminal or "") for column in shown]]
    for feeder, indent, _ in tree.rows(feeders):
        name, *cells = (_cell(column.for_people(feeder)) for column in shown)
        rows.append([_INDENT * indent + name, *cells])
    text = table(rows, right=[place for place, column in enumerate(shown) if not column.is_words])
    return f"In {spell}\n{text}" if spell else text


def _overloads(feeders: list[Feeder]) -> list[str]:
    limited = tree.limited_by_each(feeders)
    return [
        f"{_name(each)}: {wording.overload(each, limited[each.feeder])}"
        for each in tree.overloaded(feeders)
    ]


def _growth(feeders: list[Feeder], what_if: WhatIf) -> str:
    if what_if.growth_percent is None:
        return ""
    rows = [["feeder", "goes over in"]]
    for feeder in sorted(feeders, key=lambda each: each.over_in_year or math.inf):
        rows.append([_name(feeder), wording.goes_over(feeder)])
    spell = f", in {spell}" if (spell := wording.asked_spell(what_if, minus="-")) else ""
    growth = f"With {what_if.growth_percent:g}% more pumps each year{spell}"
    if any(feeder.homes_left is not None for feeder in feeders):
        growth += ", as a share of the homes left where homes are given"
    return f"{growth}\n{table(rows)}"


def _added(feeders: list[Feeder]) -> dict[str, list[str]]:
    lines = [f"{_name(each)}: {count:,}" for each, count in tree.own_counts(feeders, "added_pumps")]
    return {"What if: pumps added, shown after a + and counted as typical ones": lines}


def _week_warnings(feeders: list[Feeder]) -> dict[str, list[str]]:
    lines = [
        f"{_name(feeder)}: {wording.day_and_hour(at)}"
        + ("" if feeder.week_over_at else f", {wording.over_in_outlook(feeder)} as a whole")
        for feeder, at in over_within_week(feeders)
    ]
    return {"May go over capacity within the week, first at this local time": lines}


def _problems(health: GatewayHealth) -> str:
    parts = [f"{health.gateway_id}: {wording.gateway_state(health)}"]
    for pump_id, problems in wording.problems_by_pump(health).items():
        parts.append((f"pump {pump_id}: " if pump_id else "") + wording.codes_in_words(problems))
    return "; ".join(parts)


def _meter_data(report: Report) -> list[str]:
    now_s, _ = parse_time(report.generated_at)
    counts = tree.own_counts(report.feeders, "meter_data_pumps")
    ages = [(each.meter_data_age, each, count) for each, count in counts if each.meter_data_age]
    return [
        f"{_name(feeder)}: {count:,}, "
        f"forecast {wording.age(age.issued_at, now_s)}, "
        f"last read {wording.age(age.last_reading_at, now_s)}"
        for age, feeder, count in sorted(ages, key=lambda each: each[0].last_reading_at)
    ]


def _joined(tables: list[str], sections: dict[str, list[str]]) -> str:
    parts = [text for text in tables if text]
    for title, lines in sections.items():
        shown = [printable(line) for line in lines[:_LISTED]]
        if len(lines) > _LISTED:
            shown.append(f"and {len(lines) - _LISTED:,} more; --json lists all")
        if shown:
            parts.append("\n  ".join([title, *shown]))
    return "\n\n".join(parts)


def _name(feeder: Feeder) -> str:
    return printable(wording.name(feeder))


def _cell(value: object) -> str:
    """Return text as it is, a count whole, any other number in tenths, and None as a blank."""
    if isinstance(value, str):
        return printable(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:z,.1f}"
