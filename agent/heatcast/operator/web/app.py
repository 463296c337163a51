"""Defines the pages and the API. Nothing here writes."""

import codecs
import hashlib
import mimetypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TypeVar

import msgspec
from flask import Flask, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import wrap_file

from heatcast.core import findings
from heatcast.core.errors import HeatcastError, reported_as
from heatcast.core.forecast_text import RESTS_ON
from heatcast.core.kept import Kept
from heatcast.core.plural import counted
from heatcast.core.timestamps import DAY_S, iso, moment, parse_time
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import Grid
from heatcast.operator.grid.what_if import WhatIfError
from heatcast.operator.render import (
    columns,
    csv_text,
    feeder_days,
    json_text,
    notes,
    tree,
    wording,
    xlsx,
)
from heatcast.operator.render.scenario import as_asked, in_spell, ranked_in_spell
from heatcast.operator.report import unmatched
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.report.pumps import gateways
from heatcast.operator.views.fleet import PumpDetail, Report
from heatcast.operator.views.lazy import as_json
from heatcast.operator.web import charts, links, monitoring, scenarios
from heatcast.operator.web.access import check_access
from heatcast.operator.web.commands import command
from heatcast.operator.web.requests import answered_report, connect
from heatcast.operator.web.search import search
from heatcast.operator.web.settings import PageSettings

Found = TypeVar("Found")
View = Callable[..., str | Response]
FleetAt = Callable[[float], AbstractContextManager[Fleet]]

_LARGEST_IN_MEMORY = 2**24  # bytes
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def create_app(settings: PageSettings, clock: Callable[[], float]) -> Flask:
    """Return the Flask application. `clock` gives seconds since 1970."""
    app = Flask(__name__)
    app.config["PAGE_SETTINGS"] = settings
    database = cache(partial(FleetDatabase, settings.db, pooled=False))
    fleet = partial(_fleet, settings, database, Kept())
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may give another type.
    app.jinja_env.globals.update(
        described=findings.described,
        charts=charts,
        links=links,
        feeder_days=feeder_days,
        scenarios=scenarios,
        notes=notes,
        tree=tree,
        PAGE_COLUMNS=columns.PAGE,
        NO_FORECAST=gateways.NO_FORECAST,
        wording=wording,
        UNMATCHED=unmatched.TITLES,
        RESTS_ON=RESTS_ON,
        banner=settings.banner,
        refresh_s=settings.refresh_s,
        command=partial(command, settings.db),
        now=lambda: iso(clock()),
        days_since=lambda time: (clock() - parse_time(time)[0]) / DAY_S,
        paged=links.paged,
    )
    app.jinja_env.filters.update(
        number=charts.number,
        headroom=lambda kw: charts.number(wording.headroom(kw), 1),
        cell=charts.cell,
        counted=counted,
        moment=moment,
        age=lambda time: wording.age(time, clock()),
    )
    app.before_request(partial(check_access, settings.token))
    scenarios.install(app)
    app.after_request(_with_headers)
    app.register_error_handler(HTTPException, _error_response)
    app.register_error_handler(HeatcastError, _error_response)
    for rule, view in _VIEWS.items():
        app.add_url_rule(rule, view.__name__, partial(_answer, view, fleet, clock))
    for rule, view in (("/pump", pump), ("/api/pumps", api_pump)):  # which take ?id=
        app.add_url_rule(rule, view.__name__)
    app.add_url_rule("/healthz", "healthz", partial(_healthz, settings, clock))
    app.add_url_rule("/metrics", "metrics", partial(_metrics, fleet, clock))
    return app


def _healthz(settings: PageSettings, clock: Callable[[], float]) -> Response:
    return monitoring.healthz(settings.db, partial(_tables, settings), clock())


def _metrics(fleet: FleetAt, clock: Callable[[], float]) -> Response:
    with fleet(now_s := clock()) as found:
        return monitoring.metrics(found, now_s)


def _answer(view: View, fleet: FleetAt, clock: Callable[[], float], **path: str) -> str | Response:
    with fleet(clock()) as found:
        return view(found, **path)


@contextmanager
def _fleet(
    settings: PageSettings, database: Callable[[], FleetDatabase], kept: Kept, now_s: float
) -> Iterator[Fleet]:
    """Yield the fleet as it is now, with the operator's tables as they are now."""
    with database().reopened() as connection:
        yield Fleet(connection, _tables(settings), now_s, kept)


def _tables(settings: PageSettings) -> Grid:
    return _grid(settings, tuple(map(_digest, settings.files.paths)))


def _digest(path: Path) -> bytes:
    """Return the SHA-256 of a file's content.

    Its time stamp would not do, since a copy may keep it.
    """
    with reported_as(HeatcastError, f"cannot read {path}: ", OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@lru_cache(maxsize=1)
def _grid(settings: PageSettings, _contents: object) -> Grid:
    """Return the operator's tables. They are read again only when `_contents` changes."""
    return settings.files.read()


def overview(fleet: Fleet) -> str:
    wanted = request.args.get("q", "")
    report = _as_asked(fleet)
    matches = search(wanted, report, fleet.directory()) if wanted.strip() else None
    return render_template("overview.html", report=report, matches=matches, wanted=wanted)


def feeder(fleet: Fleet) -> str:
    found = _or_404(fleet.feeder(request.args.get("name"), scenarios.current()), "feeder")
    name = found.feeder.feeder
    return render_template(
        "feeder.html",
        feeder=found.feeder,
        asked=in_spell(found.feeder),
        above=list(map(in_spell, found.above)),
        below=ranked_in_spell(found.below),
        pumps=found.pumps,
        retired=fleet.retired_on(name),
        track_record=fleet.track_record([name]),
    )


def pump(fleet: Fleet, pump_id: str | None = None) -> str:
    return render_template("pump.html", **msgspec.structs.asdict(_pump(fleet, pump_id)))


def attention(fleet: Fleet) -> str:
    return render_template(
        "attention.html",
        report=_as_asked(fleet),
        rejected=fleet.rejected_messages(),
    )


def doubts(fleet: Fleet) -> str:
    return render_template("doubts.html", report=_as_asked(fleet))


def unmatched_csv(fleet: Fleet) -> Response:
    return _csv("unmatched", csv_text.unmatched(fleet.report()))


def models(fleet: Fleet) -> str:
    return render_template("models.html", models=fleet.models())


def track_record_csv(fleet: Fleet) -> Response:
    return _csv("track-record", csv_text.track_record(fleet.track_record()))


def report_csv(fleet: Fleet) -> Response:
    return _csv(
        scenarios.download_name("report"), csv_text.by_month(fleet.report(scenarios.current()))
    )


def week_csv(fleet: Fleet) -> Response:
    return _csv(
        scenarios.download_name("week"), csv_text.by_hour(fleet.report(scenarios.current()))
    )


def pumps_csv(fleet: Fleet) -> Response:
    return _csv("pumps", csv_text.pump_months(fleet.pump_months()))


def report_xlsx(fleet: Fleet) -> Response:
    xlsx.check_size(fleet.feeder_count())
    content = xlsx.as_workbook(answered_report(fleet), fleet.pumps(), scenarios.current())
    return _download(scenarios.download_name("report.xlsx"), [content], xlsx.MEDIA_TYPE)


def api_report(fleet: Fleet) -> Response:
    return Response(json_text.report_parts(answered_report(fleet)), mimetype="application/json")


def api_feeder(fleet: Fleet) -> Response:
    return _json(_or_404(fleet.feeder(request.args.get("name"), scenarios.current()), "feeder"))


def api_pump(fleet: Fleet, pump_id: str | None = None) -> Response:
    return _json(_pump(fleet, pump_id))


def api_timetabled(fleet: Fleet) -> Response:
    return _json(fleet.timetabled(_pump(fleet, None).pump.pump_id))


def api_track_record(fleet: Fleet) -> Response:
    names = request.args.getlist("name")
    if not all(map(fleet.has_feeder, names)):
        abort(404, "There is no such feeder.")
    return _json(fleet.track_record(names or None))


def api_models(fleet: Fleet) -> Response:
    return _json(fleet.models())


def api_rejected(fleet: Fleet) -> Response:
    return _json(fleet.rejected_messages())


_VIEWS: dict[str, View] = {
    "/": overview,
    "/feeder": feeder,
    "/pump/<path:pump_id>": pump,
    "/connect": connect,
    "/attention": attention,
    "/models": models,
    "/track-record.csv": track_record_csv,
    "/doubts": doubts,
    "/unmatched.csv": unmatched_csv,
    "/report.csv": report_csv,
    "/week.csv": week_csv,
    "/pumps.csv": pumps_csv,
    "/report.xlsx": report_xlsx,
    "/api/report": api_report,
    "/api/feeder": api_feeder,
    "/api/pumps/<path:pump_id>": api_pump,
    "/api/track-record": api_track_record,
    "/api/timetabled": api_timetabled,
    "/api/models": api_models,
    "/api/set-aside": api_rejected,
}


def _error_response(error: Exception) -> Response:
    status, text, fault = 503, str(error), None
    if isinstance(error, HTTPException):
        status, text = error.code or 500, error.description or error.name
    elif isinstance(error, WhatIfError):
        status, fault = 400, error
        scenarios.forget()
    if request.path.startswith("/api/"):
        response = _json({"error": text})
    else:
        response = Response(render_template("error.html", text=text, fault=fault))
    response.status_code = status
    if status == 401:
        response.headers["WWW-Authenticate"] = 'Basic realm="heatcast", charset="UTF-8"'
    return response


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _as_asked(fleet: Fleet) -> Report:
    return as_asked(fleet.report(scenarios.current()))


def _or_404(found: Found | None, kind: str) -> Found:
    if found is None:
        abort(404, f"There is no such {kind}.")
    return found


def _pump(fleet: Fleet, id_in_path: str | None) -> PumpDetail:
    """Return the pump that the address asks for, or end the request with why it has no page."""
    pump_id = id_in_path or request.args.get("id", "")
    found = fleet.pump(pump_id)
    for missing in () if found else fleet.missing_pumps():
        if missing.pump_id == pump_id:
            abort(404, f"Pump {pump_id} has no forecast. {wording.why_missing(missing)}")
    return _or_404(found, "pump")


def _csv(name: str, lines: Iterable[str]) -> Response:
    # Without the byte-order mark, spreadsheets guess the encoding.
    return _download(f"{name}.csv", codecs.iterencode(lines, "utf-8-sig"), "text/csv")


def _download(name: str, content: Iterable[bytes], media_type: str) -> Response:
    """Return a response that the browser saves as a file.

    The response asks for the download, not the link, so that an error shows as a page.
    """
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    # All of it is written while the transaction lasts, and only a small file stays in memory.
    file = SpooledTemporaryFile(_LARGEST_IN_MEMORY)  # noqa: SIM115 (The server closes it.)
    for part in content:
        file.write(part)
    headers["Content-Length"] = str(file.tell())
    file.seek(0)
    return Response(wrap_file(request.environ, file), mimetype=media_type, headers=headers)


def _json(value: object) -> Response:
    return Response(as_json(value), mimetype="application/json")
