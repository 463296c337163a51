"""Rejected messages, and gateways with problems, in the report and on the pages."""

import re

import pytest

from heatcast.core.message import forecast_topic, health_topic
from heatcast.core.timestamps import moment
from heatcast.operator.db import forecasts
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.validate import classify
from support.fleet import NOW_S, deliver, flagged, forecast, heatcast, report
from support.page import page_of, table_rows


def health(gateway_id, level, *problems):
    listed = [{"code": code, "pump_id": pump_id} for code, pump_id in problems]
    message = {"schema": 1, "gateway_id": gateway_id, "online": True, "level": level}
    return health_topic(gateway_id), message | {"problems": listed}


def test_a_repeat_is_not_new_and_a_repaired_topic_drops_out(db):
    bad = [(topic, b"{") for topic in (*map(forecast_topic, "abc"), health_topic("gw-1"))]
    deliver(db, *bad)
    before = page_of(db, "/api/set-aside").json
    with FleetDatabase(db) as database:
        forecasts.save(database, [classify(*each, NOW_S) for each in bad], NOW_S + 60)
    assert (page_of(db, "/api/set-aside").json, report(db)["set_aside"]) == (before, {"invalid": 4})
    deliver(db, forecast("a"), (forecast_topic("b"), b""), health("gw-1", "ok"))
    deliver(db, forecast("c"), (forecast_topic("c"), forecast("d")))
    assert report(db)["set_aside"] == {"wrong_topic": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda message: message.update(issued_at="31.12.2026"),
            "Expected a time in UTC such as 2026-01-31T06:00:00Z - at `$.issued_at`",
        ),
        (
            lambda message: message["last_month"].update(month="May"),
            "Expected a month such as 2026-01 - at `$.last_month.month`",
        ),
    ],
)
def test_a_pumps_page_shows_its_rejection_and_no_advice_to_retire_it(db, change, cause):
    deliver(db, forecast("a", at_s=NOW_S - 9 * 86400))
    assert "heatcast retire" in page_of(db, "/pump/a").text
    change(message := forecast("a"))
    deliver(db, message)
    page = page_of(db, "/pump/a").text
    assert (f"set aside (invalid): {cause}" in page, "heatcast retire" in page) == (True, False)


def test_a_gateway_whose_forecasts_never_arrived_is_listed_until_it_is_cleared(db):
    deliver(db, health("mute", "critical", ("publish_refused", None)), health("unaware", "ok"))
    deliver(db, forecast("a", gateway_id="replaced", at_s=NOW_S - 1), forecast("a"))
    deliver(db, health("replaced", "critical"), health("gw-1", "ok"))
    assert [each["gateway_id"] for each in report(db)["unwell_gateways"]] == ["mute", "unaware"]
    said = heatcast("report", "--db", db)
    assert "mute: critical; publish refused, no forecast has arrived" in said
    deliver(db, (health_topic("mute"), b""), forecast("b", gateway_id="unaware"))
    assert report(db)["unwell_gateways"] == []


def test_one_dead_pump_is_named_and_its_neighbours_are_not_critical(db):
    problems = ("no_energy", "c"), ("forecast_overdue", "unheard")
    deliver(db, *map(forecast, "abcd"), health("gw-1", "critical", *problems))
    healthy = page_of(db, "/pump/a").text
    assert ("critical" in healthy, "no problem with this pump" in healthy) == (False, True)
    assert "(no energy)" in page_of(db, "/pump/c").text
    for page in (healthy, page_of(db, "/attention").text):
        assert (re.findall('href="/pump/(.*?)"', page), "unheard" in page) == (["c"], True)
    assert "gw-1: critical; pump c: no energy; pump unheard" in heatcast("report", "--db", db)


def test_a_flagged_pumps_page_has_the_commands_to_accept_and_undo(db):
    deliver(db, flagged(forecast("a"), 300))
    assert f"heatcast accept --db {db} a" in page_of(db, "/pump/a").text
    heatcast("accept", "--db", db, "a")
    page = page_of(db, "/pump/a").text
    assert (f"heatcast accept --undo --db {db} a" in page, "kWh more" in page) == (True, False)


def test_a_search_finds_what_does_not_count_and_what_runs_a_model(db, tmp_path):
    (feeders := tmp_path / "feeders.csv").write_text("pump_id,feeder\nx-listed,T2\n")
    offline = {"schema": 1, "gateway_id": "x-away", "online": False}
    deliver(db, forecast("a", model="m-1"), forecast("x-gone", gateway_id="x-away", model="m-10"))
    deliver(db, (health_topic("x-away"), offline), (forecast_topic("x-bad"), b"{"))
    deliver(db, health("gw-1", "critical", ("no_energy", "x-named")))
    heatcast("retire", "x-gone", "--db", db)

    def found(text, section):
        return table_rows(page_of(db, f"/?q={text}", feeders=feeders).text, section)

    offline = f"offline since {moment(NOW_S)}"
    assert found("x-", "gateways") == [["x-away", offline, "x-gone", "m-10"]]
    missing = {id: f"{feeder}. {state}" for id, feeder, state in found("x-", "missing")}
    assert missing["x-bad"].startswith("unknown. Its message was set aside (invalid")
    assert missing["x-listed"] == "T2. It is unreported, and counts as a typical pump."
    assert "Its gateway gw-1 reports" in missing["x-named"]
    assert found("M-1", "models") == [["m-1", "1"], ["m-10", "1"]]
    assert [(row[0], row[2], row[-1]) for row in found("M-1", "pumps")] == [("a", "live", "m-1")]
    assert "x-bad has no forecast. Its message was set" in page_of(db, "/pump/x-bad").text


def test_each_link_leads_to_its_list_and_the_whole_page_stays_short(file_db):
    deliver(file_db, *(forecast(f"p{n:02}", status="stale") for n in range(60)))
    deliver(file_db, health("mute", "ok"), (forecast_topic("bad"), b"{"))
    overview, index = (page_of(file_db, path).text for path in ("/", "/attention"))
    assert len(table_rows(index, "stale")) == 5
    for name, rows in {"stale": 50, "gateways": 1, "aside": 1}.items():
        address = f"/attention?{name}=1"
        assert all(f'href="{address}#{name}"' in page for page in (overview, index))
        page = page_of(file_db, address).text
        assert (page.count("<section"), len(table_rows(page, name))) == (1, rows)
