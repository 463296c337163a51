import subprocess

import pytest

from heatcast.core.message import forecast_topic, health_topic
from heatcast.core.timestamps import iso
from support import eventually
from support.fleet import NOW_S, deliver, forecast, report
from support.gateway import COUNTER
from support.maintenance import counting, edit_id

THEN_S = NOW_S - 2


def retained_topics(broker):
    command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(broker.port), "-t", "#", "-F", "%t"]
    found = subprocess.run([*command, "--retained-only", "-W", "1"], capture_output=True, text=True)
    return set(found.stdout.split())


@pytest.mark.parametrize("case", ["in order", "brokers away", "ran under the new id"])
def test_one_pump_is_counted_and_nothing_is_left(new_broker, new_gateway, spawn, tmp_path, case):
    local, uplink, db = new_broker(), new_broker(), tmp_path / "fleet.db"
    _, log = spawn("collect", "--broker", uplink.url, "--db", db)
    eventually(lambda: "connected" in log())
    urls = {"broker": {"url": local.url}, "uplink": {"url": uplink.url}}
    gateway = new_gateway(COUNTER, home_assistant={"discovery": True}, **urls)
    gateway.replay(*counting(0, 60))
    gateway.start()
    first = uplink.wait_for(forecast_topic("p1"))
    local.wait_for("heatcast/local/p1/state")
    eventually(lambda: report(db)["pumps"] == 1)
    gateway.stop()
    before = retained_topics(local) | retained_topics(uplink)

    edit_id(gateway, "p1", "house")
    if case == "ran under the new id":
        gateway.start()
        eventually(lambda: report(db)["pumps"] == 2)
        gateway.stop()
    away = [local, uplink] * (case == "brokers away")
    for broker in away:
        broker.stop()
    assert gateway.cli("rename", "p1", "house").count("The daemon will clear") == len(away)
    if not away:
        assert not any("p1" in each for each in retained_topics(local) | retained_topics(uplink))
    gateway.start(wait=False)
    for broker in away:
        broker.start()

    later = uplink.wait_for(
        forecast_topic("house"), lambda f: f["gateway_id"] == first["gateway_id"]
    )
    assert later["sequence"] > first["sequence"]
    expected = {topic.replace("p1", "house") for topic in before}
    eventually(lambda: retained_topics(local) | retained_topics(uplink) == expected)
    gateway.stop()

    def settled():
        found = report(db)
        stale = [(each["pump_id"], each["gateway_id"]) for each in found["stale"]]
        return (found["pumps"], stale, found["conflicts"]) == (
            1,
            [("house", later["gateway_id"])],
            [],
        )

    eventually(settled)


def announcing(*renames, gateway_id="gw-1"):
    renamed = [{"old": old, "new": new, "at": iso(at_s)} for old, new, at_s in renames]
    health = {"schema": 1, "gateway_id": gateway_id, "online": True, "renamed": renamed}
    return health_topic(gateway_id), health


def pump(pump_id, at_s, **changes):
    """On a feeder of its own name."""
    return forecast(pump_id, feeder=pump_id, at_s=at_s, **changes)


@pytest.mark.parametrize(
    ("pumps", "renames", "sender", "counted"),
    [
        ({"a": THEN_S, "b": NOW_S}, [("a", "b", THEN_S)], "gw-1", "b"),
        ({"a": THEN_S}, [("a", "b", THEN_S)], "gw-1", "a"),
        ({"a": THEN_S, "b": NOW_S}, [("a", "b", THEN_S)], "gw-2", "ab"),
        ({"a": NOW_S, "b": NOW_S}, [("a", "b", THEN_S)], "gw-1", "ab"),
        ({"a": THEN_S, "c": NOW_S}, [("a", "b", THEN_S), ("b", "c", THEN_S)], "gw-1", "c"),
        ({"a": NOW_S, "b": THEN_S}, [("a", "b", THEN_S), ("b", "a", THEN_S)], "gw-1", "a"),
        ({"a": THEN_S, "b": THEN_S}, [("a", "b", THEN_S), ("b", "a", THEN_S)], "gw-1", "ab"),
    ],
    ids=["plain", "no new forecast", "not its own", "used again", "twice", "back", "in a circle"],
)
def test_a_former_id_goes_only_where_the_house_still_counts(db, pumps, renames, sender, counted):
    deliver(db, announcing(*renames, gateway_id=sender))
    deliver(db, *(pump(*each) for each in pumps.items()))
    assert "".join(sorted(each["feeder"] for each in report(db)["feeders"])) == counted


@pytest.mark.parametrize("rows", ["a,T9\n", "b,T9\n", "a,T1\nb,T9\n"])
def test_the_operators_list_of_feeders_may_have_either_id(tmp_path, rows):
    db, feeders = str(tmp_path / "fleet.db"), tmp_path / "feeders.csv"
    feeders.write_text(f"pump_id,feeder\n{rows}")
    deliver(db, pump("a", THEN_S), pump("b", NOW_S), announcing(("a", "b", THEN_S)))
    (feeder,) = report(db, "--feeders", feeders)["feeders"]
    assert (feeder["feeder"], feeder["pumps"], feeder["unreported_pumps"]) == ("T9", 1, 0)


def test_a_gateway_cannot_take_over_anothers_pump(db):
    deliver(db, pump("a", THEN_S), pump("b", NOW_S, gateway_id="gw-2"))
    deliver(db, announcing(("a", "b", THEN_S)))
    assert report(db)["pumps"] == 2


def test_a_rename_to_an_invalid_id_is_rejected(db):
    deliver(db, pump("a", THEN_S), pump("b", NOW_S))
    deliver(db, announcing(("a", "b", THEN_S)), announcing(("a", "b/\0", THEN_S)))
    assert (report(db)["pumps"], report(db)["set_aside"]) == (1, {"invalid": 1})
