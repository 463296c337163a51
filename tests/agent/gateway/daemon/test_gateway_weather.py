"""Weather on a gateway: from its feeder's topics, or fetched by itself."""

import json
import time

import msgspec
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from heatcast.core.feeder_names import EVERY_FEEDER_TOPIC, outlook_topic, record_topic
from heatcast.core.timestamps import iso
from heatcast.gateway.daemon.service import Daemon
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.issuing.fetching import fetch_weather
from heatcast.gateway.store import forecasts, outlooks
from support import ROOT, T0, eventually
from support.fleet import heatcast
from support.weather import FORECAST, archived_c, refusal

T1_TOPIC = outlook_topic("t1")
DAY_S = 86400


def outlook(temp_c, issued_s=T0):
    days = [{"date": iso(T0 + DAY_S * n)[:10], "outdoor_temp_c": temp_c} for n in range(10)]
    return {"schema": 1, "issued_at": iso(issued_s), "days": days}


def record(shift_c=0):
    days = range(int(T0 // DAY_S) - 1500, int(T0 // DAY_S))
    temps_c = [archived_c(day) + shift_c for day in days]
    return {"schema": 1, "start": iso(DAY_S * days[0])[:10], "outdoor_temp_c": temps_c}


def receive(gateway, messages, now_s=T0):
    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        for topic, message in messages.items():
            pipeline.handle(topic, json.dumps(message).encode(), now_s)
        pipeline.save(now_s)


def week(gateway, at_s=T0):
    return json.loads(gateway.cli("forecast", "--hours", "--json", "--at", iso(at_s)))["week"]


def test_the_operators_weather_reaches_a_gateway_under_the_example_rules(
    sky, new_broker, new_gateway, tmp_path
):
    rules = ROOT / "deploy" / "mosquitto" / "heatcast.acl"
    broker = new_broker(f"allow_anonymous true\nacl_file {rules}")
    (path := tmp_path / "places.csv").write_text("feeder,latitude,longitude\nSüd/#+ 1,47.4,8.6\n")
    options = "--db", tmp_path / "fleet.db", "--url", sky.url, "--capacities", path, "--once"
    publish = "weather", *options, "--broker", broker.url, "--username"
    assert "not authorized" in heatcast(*publish, "p1", exit_code=1)
    assert "published: 2" in heatcast(*publish, "weather")

    uplink = {"url": broker.url, "username": "p1"}
    gateway = new_gateway(pump={"feeder": " SU\u0308D/#+  1"}, uplink=uplink)
    with gateway.database() as database:
        daemon = Daemon(gateway.config, database, time.time)
        daemon.uplink.start()
        try:
            eventually(lambda: daemon.intake.messages == 2)
        finally:
            daemon.uplink.stop()
        daemon.intake.save()
    found = gateway.forecast()
    assert (found["basis"]["climate"], found["basis"]["outlook_days"]) == ("file", 15)
    assert found["response"]["site"]["design_cold"]["source"] == "record"
    assert "Open-Meteo.com" in gateway.cli("forecast", "--hours")

    class ReleasedOutlook(msgspec.Struct):
        schema: int
        issued_at: str
        days: list[dict]

    broker.client_options = ["-u", "p1"]
    published = broker.retained("heatcast/v1/outlook/feeder/s%C3%BCd%2F%23%2B%201")
    assert msgspec.convert(published, ReleasedOutlook).schema == 1


def test_the_most_exact_outlook_wins_while_it_is_fresh(new_gateway):
    gateway = new_gateway(pump={"feeder": "T1"})
    receive(gateway, {EVERY_FEEDER_TOPIC: outlook(1), outlook_topic("t2"): outlook(2)})
    assert week(gateway)[24]["temp_c"] == 1
    receive(gateway, {T1_TOPIC: outlook(3, T0 - 60)})
    assert week(gateway)[24]["temp_c"] == 3
    assert week(gateway, T0 + 2 * DAY_S)[0]["temp_c"] == 1


def test_a_pumps_own_outlook_and_climate_win(new_gateway):
    gateway = new_gateway(pump={"feeder": "T1", "outlook_topic": "own", "climate": "climate.csv"})
    rows = "".join(f"{iso(T0 - DAY_S * n)[:10]},20\n" for n in range(1, 400))
    (gateway.folder / "climate.csv").write_text(f"date,outdoor_temp_c\n{rows}")
    receive(gateway, {T1_TOPIC: outlook(3), record_topic(T1_TOPIC): record()})
    assert week(gateway)[24]["temp_c"] == pytest.approx(20, abs=0.5)
    receive(gateway, {"own": outlook(7, T0 - 60)})
    assert week(gateway)[24]["temp_c"] == 7


def test_the_feeders_weather_can_be_turned_off(new_gateway):
    gateway = new_gateway(pump={"feeder": "T1"}, forecast={"feeder_weather": False})
    with gateway.database() as database:
        assert Pipeline(gateway.config, database).feeder_topics == []


@pytest.mark.parametrize(
    "bad", [record(100), record() | {"schema": 2}, record() | {"more": "x" * 2**18}, [], None]
)
def test_a_bad_record_leaves_the_last_good_one(new_gateway, bad):
    gateway = new_gateway(pump={"feeder": "T1"})
    receive(gateway, {record_topic(T1_TOPIC): record(-10)})
    before = week(gateway)
    receive(gateway, {record_topic(T1_TOPIC): bad})
    assert week(gateway) == before
    assert before[0]["temp_c"] == pytest.approx(-15, abs=1.5)


def test_the_week_has_168_hours_and_follows_the_weather(new_gateway):
    gateway = new_gateway()
    usual = week(gateway)
    assert (len(usual), usual[0]["time"]) == (168, "2026-01-12T01:00:00Z")
    assert -3 < usual[0]["temp_c"] < 4
    assert all(hour["p10_kw"] <= hour["mean_kw"] <= hour["p90_kw"] for hour in usual)
    assert "Mon 2026-01-12 02:00" in gateway.cli("forecast", "--hours", "--at", iso(T0))
    receive(gateway, {EVERY_FEEDER_TOPIC: outlook(-12)})
    assert week(gateway)[50]["mean_kw"] > 1.3 * usual[50]["mean_kw"]
    assert week(gateway, T0 - 1)[51]["temp_c"] == usual[50]["temp_c"]  # before the outlook


def test_a_forecast_is_reissued_when_the_weather_changes_much(new_gateway):
    gateway = new_gateway(pump={"feeder": "T1"})
    now_s = [T0]
    with gateway.database() as database:
        schedule = Daemon(gateway.config, database, lambda: now_s[0]).schedule

        def issues_after(messages):
            now_s[0] += 60
            receive(gateway, messages, now_s[0])
            schedule.issue_due()
            return forecasts.last_issues(database)["p1"].sequence

        assert issues_after({T1_TOPIC: outlook(0)}) == 1
        assert issues_after({T1_TOPIC: outlook(-1.5)}) == 1
        assert issues_after({T1_TOPIC: outlook(-3)}) == 2  # small steps add up
        assert issues_after({}) == 2
        assert issues_after({record_topic(T1_TOPIC): record()}) == 3


def test_a_refusal_of_the_feeders_topics_is_no_problem(new_gateway, caplog):
    gateway = new_gateway(pump={"feeder": "T1", "outlook_topic": "own"})
    with gateway.database() as database:
        uplink = Daemon(gateway.config, database, lambda: T0).uplink
    # Mosquitto's access rules never refuse a subscription, as other brokers' do.
    uplink._subscribing[1] = topics = uplink.session.topics
    refused = ReasonCode(PacketTypes.SUBACK, "Not authorized")
    uplink._on_subscribe(None, None, 1, [refused] * len(topics))
    assert (len(topics), uplink.refused_topics, len(caplog.messages)) == (5, ["own"], 1)


def test_a_gateway_fetches_for_its_rounded_place_and_keeps_that_through_a_fault(sky, new_gateway):
    place = {"latitude": 47.41234, "longitude": 8.56789}
    gateway = new_gateway(pump=place, weather={"url": sky.url})
    with gateway.database() as database:

        def started():
            daemon = Daemon(gateway.config, database, time.time)
            daemon.schedule.issue_due()
            return [problem.code for problem in daemon._problems() if problem.code != "starting"]

        assert started() == []
        assert {(each.query["latitude"], each.query["longitude"]) for each in sky.requests} == {
            ("47.4", "8.6")
        }
        assert not any("elevation" in each.query for each in sky.requests)
        assert "p1" not in str([(each.query, each.headers.items()) for each in sky.requests])
        sky.now_s += 60
        started()
        assert len(sky.requests) == 3
        sky.now_s += 7 * 3600
        sky.faults[FORECAST] = lambda _: refusal(429, "Daily limit")
        assert started() == ["weather_failed"]
        basis = forecasts.last_forecast(database, "p1").basis
    assert (basis.climate, basis.outlook_days) == ("file", 15)
    assert "7 h old" in gateway.cli("forecast")


def test_a_height_is_sent_rounded_and_ends_the_use_of_weather_without_it(sky, new_gateway):
    def fetch():
        with gateway.database() as database:
            assert fetch_weather(gateway.config, database, time.time) == []

    def design_cold():
        return gateway.forecast()["response"]["site"]["design_cold"]

    gateway = new_gateway(weather={"url": sky.url})
    fetch()
    with gateway.database() as database:  # Release 0.2.0 stored it under this name.
        assert outlooks.stored_record(database, "#47.4,8.6")
    low_c = design_cold()["temp_c"]
    text = gateway.config_path.read_text()
    gateway.config_path.write_text(text.replace("latitude", "elevation_m = 987.6\nlatitude"))
    assert design_cold()["source"] == "guess"
    fetch()
    assert [each.query.get("elevation") for each in sky.requests] == [None] * 3 + ["1000"] * 3
    assert design_cold()["temp_c"] == pytest.approx(low_c - 6.5, abs=0.15)
    assert "elevation" not in json.dumps(gateway.forecast())
