"""Every pump that is known in any way reaches the verdict, on SQLite and on PostgreSQL."""

import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.message import forecast_topic, health_topic
from heatcast.core.timestamps import DAY_S, iso
from heatcast.operator.db import heartbeat
from heatcast.operator.db.database import FleetDatabase
from support import flaws, meters
from support.fleet import NOW_S, deliver, forecast, report

pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def feeder(db, tmp_path):
    def found(capacity_kw):
        (tmp_path / "c.csv").write_text(f"feeder,capacity_kw\nT1,{capacity_kw}")
        feeders = report(db, "--capacities", tmp_path / "c.csv")["feeders"]
        return next(each for each in feeders if each["feeder"] == "T1")

    return found


def with_basis(message, **changes):
    message["basis"] |= changes
    return message


def without_hours(message):
    message["response"]["own_shape"] = False
    return message


def finding(cause):
    today = iso(NOW_S)[:10]
    return {"cause": cause, "first_day": today, "last_day": today, "hours": 24, "ongoing": True}


HEALTH = {"schema": 1, "gateway_id": "gw-3", "online": True, "pumps": 1}
FLAWED = {
    "whose id another gateway uses too": lambda: forecast("a", gateway_id="gw-2"),
    "whose gateway has sent no forecast": lambda: (health_topic("gw-3"), HEALTH),
    "whose forecast was rejected": lambda: (forecast_topic("c"), b"{"),
    "on no feeder that the capacities list": lambda: forecast("b", "T 1"),
    "not read in a winter": lambda: with_basis(forecast("b"), harsh_season="2019-01"),
    "with daily readings only": lambda: without_hours(forecast("b")),
    "without readings": lambda: forecast("b", status="no_readings"),
    "have negative power": lambda: with_basis(forecast("b"), findings=[finding("clamp_reversed")]),
    "does not know": lambda: with_basis(forecast("b"), findings=[finding("of_a_later_version")]),
}


def test_a_flaw_withholds_ok_only_until_the_headroom_covers_it(db, feeder):
    deliver(db, forecast("a", at_s=NOW_S - 60))
    assert [feeder(5)[name] for name in ("verdict", "unaccounted_kw")] == ["ok", 0]

    deliver(db, *(make() for make in list(FLAWED.values())[:4]))
    roomy = feeder(1000)
    assert (roomy["verdict"], roomy["doubts"], len(roomy["ledger"])) == ("ok", [], 4)
    assert roomy["unaccounted_kw"] == approx(sum(each["kw"] for each in roomy["ledger"]), abs=0.01)
    needed_kw = roomy["peak_kw"] + roomy["unaccounted_kw"]
    assert [feeder(needed_kw + kw)["verdict"] for kw in (-0.1, 0.1)] == ["unknown", "ok"]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize("words", FLAWED)
def test_a_doubt_names_the_flaw_and_its_load(db, feeder, words):
    deliver(db, forecast("a", at_s=NOW_S - 60))
    deliver(db, FLAWED[words]())
    found = feeder(feeder(1)["peak_kw"] + 1)
    (doubt,) = found["doubts"]
    assert found["verdict"] == "unknown"
    assert words in doubt
    assert f"may hide {found['unaccounted_kw']:.1f} kW" in doubt


def test_six_gateways_with_one_id_hide_five_pumps(db, feeder):
    for number in range(6):
        deliver(db, forecast("a", gateway_id=f"gw-{number}", at_s=NOW_S - 60 + number))
    found = feeder(6 * 4)
    assert (found["peak_kw"], found["verdict"]) == (4, "unknown")


def test_a_stopped_collector_withholds_ok_even_where_no_pump_is_known(db, feeder):
    deliver(db, forecast("a", "T2", at_s=NOW_S - 10 * DAY_S))
    assert "The collector has not run for 10 days" in feeder(1000)["doubts"][0]
    with FleetDatabase(db) as database, database.transaction(write=True) as connection:
        heartbeat.write(connection, NOW_S)
    assert feeder(1000)["verdict"] == "ok"


def test_a_gateway_that_reads_a_third_of_the_meter_is_in_doubt(db, feeder, tmp_path):
    meters.write(tmp_path / "m", ["a"], meters.rows("a", 8))
    meters.batch(tmp_path / "m", db, at_s=NOW_S - DAY_S)
    metered_kw = feeder(1)["peak_kw"]
    deliver(db, forecast("a"))
    found = feeder(0.9 * metered_kw)
    assert found["verdict"] in ("unknown", "over")
    assert any("gateway and meter data disagree" in each["text"] for each in found["ledger"])


# The later seeds have stray pumps, daily or monthly totals, and a winter of standby.
@pytest.mark.parametrize("seed", [*range(4), 66, 109, 206, 272, 306, 2219])
def test_an_overloaded_feeder_of_real_pumps_with_flaws_is_never_ok(shared_data, tmp_path, seed):
    verdict, how = flaws.trial(shared_data, tmp_path, seed)
    assert verdict in ("over", "unknown", "refused"), how
