"""Defines `heatcast report`."""

import time
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from heatcast.cli.common import (
    OUT_FILE,
    json_option,
)
from heatcast.cli.operator.check import Judge, with_check
from heatcast.cli.operator.options import db_option, grid_options, requests_option
from heatcast.core.atomic import write_atomically
from heatcast.core.errors import HeatcastError, reported_as

if TYPE_CHECKING:
    from heatcast.operator.report.fleet import Fleet


@click.command()
@db_option
@grid_options
@requests_option
@json_option
@click.option("--temp", metavar="C", help="Also work out three days at this daily mean.")
@click.option("--once-in", metavar="YEARS", help="Or the worst spell of so many years.")
@click.option("--add", multiple=True, metavar="FEEDER=N", help="Count N more typical pumps on it.")
@click.option("--growth", metavar="PERCENT", help="A year, of homes left or else of pumps.")
@click.option("--week", is_flag=True, help="The next 168 hours, in place of the months.")
@click.option("--track-record", is_flag=True, help="Past forecasts beside what was measured.")
@click.option("--models", is_flag=True, help="Which model and version each gateway runs.")
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print a row for each feeder and month or hour."
)
@click.option("--xlsx", type=OUT_FILE, metavar="OUT.xlsx", help="Write an Excel workbook.")
@click.option("--loads", type=OUT_FILE, metavar="OUT.csv", help="Write each pump's planning day.")
@click.option("--openadr", "event_id", metavar="EVENT_ID", help="Print an OpenADR 3.1 report body.")
@click.option("--client-name", default="heatcast", show_default=True, help="For OpenADR.")
@with_check
def report(
    db: str,
    capacities: Path | None,
    feeders: Path | None,
    other_load: Path | None,
    encoding: str,
    requests: Path | None,
    as_json: bool,
    temp: str | None,
    once_in: str | None,
    add: tuple[str, ...],
    growth: str | None,
    week: bool,
    track_record: bool,
    models: bool,
    as_csv: bool,
    xlsx: Path | None,
    loads: Path | None,
    event_id: str | None,
    client_name: str,
    judge: Judge | None,
) -> None:
    """Show each feeder's planning peak, headroom and week, and the pumps that need a look."""
    from heatcast.core.memory import collect_garbage_rarely
    from heatcast.operator.db.database import FleetDatabase
    from heatcast.operator.grid.requests import read_requests
    from heatcast.operator.grid.tables import GridFiles
    from heatcast.operator.grid.what_if import WhatIf
    from heatcast.operator.render import csv_text, json_text, openadr, terminal
    from heatcast.operator.render import requests as answers
    from heatcast.operator.render import xlsx as workbook
    from heatcast.operator.render.notes import on_report
    from heatcast.operator.report.fleet import Fleet

    if [as_json, as_csv, xlsx is not None, event_id is not None].count(True) > 1:
        raise HeatcastError("give only one of --json, --csv, --xlsx and --openadr")
    if requests and (as_csv or event_id is not None):
        raise HeatcastError(
            "--csv and --openadr have no place for --requests; use --json or --xlsx"
        )
    files = GridFiles(capacities, feeders, other_load, encoding)
    read = [*files.paths, *filter(None, [requests])]
    _check_target("--xlsx", xlsx, ".xlsx", read)
    _check_target("--loads", loads, ".csv", read)
    if (temp or once_in or growth) and not as_json and (week or event_id is not None):
        raise HeatcastError("--week and --openadr have no place for --temp, --once-in or --growth")
    others = (
        week,
        xlsx,
        event_id,
        temp,
        once_in,
        add,
        growth,
        requests,
        loads,
        judge,
        track_record and models,
    )
    if (track_record or models) and any(others):
        raise HeatcastError("--track-record and --models each stand alone, or with --json or --csv")
    what_if = WhatIf.parse(temp, once_in, add, growth)
    collect_garbage_rarely()
    grid = files.read()
    asked = read_requests(requests, encoding) if requests else []
    with FleetDatabase(db) as database, database.transaction() as connection:
        fleet = Fleet(connection, grid, time.time())
        if track_record or models:
            (_print_models if models else _print_track_record)(fleet, as_json, as_csv)
            return
        if xlsx:
            workbook.check_size(fleet.feeder_count())
        found = fleet.report(what_if)
        if judge:
            judge(connection, found)
        found.requests = fleet.answers(asked, what_if)
        pumps = fleet.pumps() if xlsx else []
        if loads:
            _write(loads, map(str.encode, csv_text.pump_loads(fleet.pump_loads(found, what_if))))
    if xlsx:
        _write(xlsx, workbook.as_workbook(found, pumps, what_if))
        click.echo(f"Wrote {xlsx}")
    elif as_json:
        _print(chain(json_text.report_parts(found), [b"\n"]))
    elif event_id is not None:
        click.echo(msgspec.json.encode(openadr.report_body(found, event_id, client_name, week)))
    elif as_csv:
        _print(csv_text.by_hour(found) if week else csv_text.by_month(found))
    elif not judge:
        click.echo(terminal.as_week_table(found) if week else terminal.as_table(found, what_if))
        if found.requests:
            click.echo(f"\n{answers.as_table(found.requests)}")
        if loads:
            click.echo(f"\nWrote {loads}")
    if as_csv or event_id is not None:  # these formats have no place for notes
        notes = on_report(found)
        week_notes = notes.week if week and not as_csv else []  # the CSV has a column for that
        doubts = notes.doubt_lines(len(found.feeders))
        for note in [*week_notes, *notes.foreseen, *notes.weather, *doubts, *notes.fleet]:
            click.echo(f"Note: {terminal.printable(note)}", err=True)


def _print(parts: Iterable[str | bytes]) -> None:
    for part in parts:
        click.echo(part, nl=False)


def _check_target(option: str, path: Path | None, ending: str, read: list[Path]) -> None:
    """Raise HeatcastError if a file to be written has another ending, or is one that is read."""
    if path and path.suffix.lower() != ending:
        raise HeatcastError(f"{option}: the name must end in {ending}, and {path} does not")
    if path and path.exists() and any(map(path.samefile, read)):
        raise HeatcastError(f"{option} would overwrite {path}, which this report reads")


def _write(path: Path, content: bytes | Iterable[bytes]) -> None:
    with reported_as(HeatcastError, f"cannot write {path}: ", OSError):
        write_atomically(path, content)


def _print_track_record(fleet: "Fleet", as_json: bool, as_csv: bool) -> None:
    from heatcast.operator.render import csv_text, terminal_track_record

    track_record = fleet.track_record()
    if as_json:
        click.echo(msgspec.json.encode(track_record))
    elif as_csv:
        _print(csv_text.track_record(track_record))
        for note in track_record.notes:  # CSV has no place for notes
            click.echo(f"Note: {note}", err=True)
    else:
        click.echo(terminal_track_record.track_record_table(track_record))


def _print_models(fleet: "Fleet", as_json: bool, as_csv: bool) -> None:
    from heatcast.operator.render import csv_text, terminal_track_record

    models = fleet.models()
    if as_json:
        click.echo(msgspec.json.encode(models))
    elif as_csv:
        _print(csv_text.models(models))
    else:
        click.echo(terminal_track_record.models_table(models))
