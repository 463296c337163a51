"""`heatcast service` runs its parts, and no dead one leaves it looking healthy."""

import json
import threading
import time
from contextlib import closing, suppress
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from heatcast.core.errors import HeatcastError
from heatcast.core.message import forecast_topic, health_topic
from heatcast.core.timestamps import iso, moment
from heatcast.demo.broker import free_port
from heatcast.operator.collect.collector import Collector
from heatcast.operator.db import forecasts, heartbeat, schema
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.validate import classify
from heatcast.operator.service import run
from heatcast.operator.service.config import Batch, load_service_config
from heatcast.operator.service.jobs import Job, Jobs, batch_job
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import ROOT, eventually, meters
from support.fleet import NOW_S, deliver, forecast, heatcast, report
from support.weather import WeatherServer

DAY_S = 86400


def written(db, change):
    with FleetDatabase(db, create=True) as database, database.transaction(True) as connection:
        change(connection)


def beat(db, at_s):
    written(db, lambda connection: heartbeat.write(connection, at_s))


def get(db, path, at_s=NOW_S, **settings):
    return create_app(PageSettings(db, **settings), lambda: at_s).test_client().get(path)


def health(db, at_s=NOW_S, **settings):
    answer = get(db, "/healthz", at_s, **settings)
    return answer.status_code, answer.text.strip()


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def offline(gateway_id="gw-1"):
    return health_topic(gateway_id), {"schema": 1, "gateway_id": gateway_id, "online": False}


def test_one_file_runs_every_part(tmp_path, broker, spawn, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    meters.write(tmp_path / "meters", ["a"], meters.rows("a"))
    broker.publish(forecast_topic("p1"), forecast("p1"), retain=True)
    port, opener = free_port(), build_opener(ProxyHandler({}))

    def fetched(path):
        with suppress(OSError), opener.open(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.read().decode()
        return ""

    with closing(WeatherServer()) as sky:
        sky.now_s = time.time()
        (config := tmp_path / "operator.toml").write_text(
            f'broker.url = "{broker.url}"\nweather.url = "{sky.url}"\n'
            f'batch.dataset = "meters"\npage.port = {port}\n'
        )
        process, log = spawn("service", "--config", config)
        db = str(tmp_path / "fleet.db")
        eventually(lambda: "serving" in log() or process.poll(), 300)
        eventually(
            lambda: sum(bool(p.outcome) for p in meters.read(db, schema.service_part)) == 2, 300
        )
    assert eventually(lambda: fetched("/healthz")) == "ok\n", log()
    found = samples(fetched("/metrics"))
    assert found["heatcast_pumps", "live"] == found["heatcast_pumps", "meter_data"] == 1
    assert found["heatcast_job_success_timestamp_seconds", "weather"] >= NOW_S
    assert broker.wait_for("heatcast/v1/outlook/feeder/t1")["days"]
    process.terminate()
    assert process.wait(60) == 0, log()


@pytest.mark.parametrize("part", ["collector", "page"])
def test_a_part_that_dies_ends_the_service(tmp_path, monkeypatch, part):
    stop = threading.Event()
    parts = {"collector": stop.wait, "page": stop.wait, part: lambda: 1 / 0}
    monkeypatch.setattr(Collector, "run", lambda *_: parts["collector"]())
    monkeypatch.setattr(run, "listening_page", lambda *_: parts["page"])
    (config := tmp_path / "operator.toml").write_text('broker.url = "mqtt://127.0.0.1:1"')
    with pytest.raises(HeatcastError, match=f"the {part} has stopped: ZeroDivisionError"):
        run.run_service(load_service_config(config), time.time, stop)
    assert health(str(tmp_path / "fleet.db")) == (503, "collector_down")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('batch = {dataset = "m", at = "nightly"}', "batch.at: must give minute"),
        ('batch = {dataset = "m", timezone = "Mars"}', "batch.timezone: must be"),
        ("weather.latitude = 47", "latitude and longitude"),
        ('capacity = "c.csv"', "did you mean capacities?"),
        ('capacities = "c.csv"', "c.csv"),
        ('page.host = "192.0.2.1"', "needs"),
        ('broker = {url = "mqtts://127.0.0.1", ca_file = "ca.crt"}', "broker.ca_file"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, monkeypatch, text, cause):
    monkeypatch.delenv("HEATCAST_TOKEN", raising=False)
    (config := tmp_path / "operator.toml").write_text(text)
    with pytest.raises(HeatcastError) as raised:
        run.run_service(load_service_config(config), time.time, threading.Event())
    assert cause in str(raised.value)


def test_the_example_is_sound_but_for_its_certificates():
    with pytest.raises(HeatcastError, match=r"broker\.ca_file: cannot be loaded"):
        load_service_config(ROOT / "deploy/operator/operator.toml")


def run_once(db, work):
    """Start a daily job, and return its row."""
    with FleetDatabase(db, create=True) as database:
        with closing(Jobs(database, time.time, threading.Event())) as jobs:
            jobs.start([Job("batch", work, lambda at_s: at_s + DAY_S, 3600)])
            eventually(lambda: meters.read(db, schema.service_part)[0].due_s > time.time() + 600)
        return meters.read(db, schema.service_part)[0]


def test_missed_runs_are_made_up_once_and_a_restart_repeats_none(db):
    runs = []
    week_ago = {"succeeded_s": NOW_S - 7 * DAY_S, "due_s": NOW_S - 6 * DAY_S, "outcome": "ok"}
    written(db, lambda connection: heartbeat.note(connection, "batch", **week_ago))
    assert health(db) == (503, "batch_overdue")
    for _ in range(2):
        assert run_once(db, lambda: runs.append(1) or "ok").succeeded_s >= NOW_S
    assert (runs, health(db)) == ([1], (200, "ok"))


def test_a_failed_job_shows_until_it_succeeds(file_db):
    assert run_once(file_db, lambda: 1 / 0).due_s <= time.time() + 3600
    assert health(file_db) == (503, "batch_failed")
    assert run_once(file_db, lambda: "flawed").outcome == "flawed"
    assert health(file_db) == (200, "ok")
    assert "faults in the data" in heatcast("report", "--db", file_db, "--check", exit_code=1)


def test_the_nightly_batch_runs_once_in_the_autumn_hour():
    job = batch_job(Batch(dataset="m", timezone="Europe/Zurich"), "db", "utf-8", threading.Event())
    first_s = job.next_s(1792886400)  # 2026-10-25, at midnight UTC
    assert [iso(first_s), iso(job.next_s(first_s))] == [
        "2026-10-25T00:30:00Z",
        "2026-10-26T01:30:00Z",
    ]


def test_a_stopped_collector_shows_everywhere(db, monkeypatch):
    deliver(db, forecast("a"))
    beat(db, NOW_S)
    monkeypatch.setattr("time.time", lambda: NOW_S)
    assert health(db) == (200, "ok")
    assert heatcast("report", "--db", db, "--check").startswith("OK")
    beat(db, NOW_S - 600)
    assert health(db) == (503, "collector_down")
    said = f"not worked since {moment(NOW_S - 600)}"
    assert said in heatcast("report", "--db", db, "--check", exit_code=2)
    assert (
        said
        in json.loads(
            heatcast("report", "--db", db, "--check", "--json", exit_code=2, notes=False)
        )["service_problems"][0]
    )
    assert said in get(db, "/").text
    assert samples(get(db, "/metrics").text)["heatcast_service_level",] == 2


def test_a_lost_database_or_table_is_unhealthy(file_db, tmp_path):
    assert health(file_db) == (503, "database_failing")
    assert "CRITICAL" in heatcast("report", "--db", file_db, "--check", exit_code=2)
    deliver(file_db, forecast("a"))
    assert health(file_db, capacities=tmp_path / "gone.csv") == (503, "tables_unreadable")


def test_verdicts_and_gateways_are_counted(file_db, tmp_path):
    deliver(file_db, forecast("a"), forecast("b", "T2", gateway_id="gw-2"), offline())
    beat(file_db, time.time() + 3600)
    (capacities := tmp_path / "c.csv").write_text("feeder,capacity_kw\nT1,1\nT2,100\n")
    found = samples(get(file_db, "/metrics", capacities=capacities).text)
    assert [found["heatcast_feeders", v] for v in ("over", "ok", "tight")] == [1, 1, 0]
    assert [found["heatcast_gateways", s] for s in ("offline", "unknown", "ok")] == [1, 1, 0]
    check = "report", "--db", file_db, "--check"
    assert "Gateways with problems: 1" in heatcast(*check, exit_code=1)
    assert "over capacity: 1" in heatcast(*check, "--capacities", capacities, exit_code=2)


def test_offline_says_since_when_even_after_a_repeat(db):
    deliver(db, forecast("a"), (gone := offline()))
    with FleetDatabase(db) as database:
        again = classify(gone[0], json.dumps(gone[1]).encode(), NOW_S)
        forecasts.save(database, [again], NOW_S + 600)
    assert report(db)["unwell_gateways"][0]["offline_since"] == iso(NOW_S)
    for shown in (
        heatcast("report", "--db", db),
        get(db, "/attention").text,
        get(db, "/pump/a").text,
    ):
        assert f"offline since {moment(NOW_S)}" in shown
