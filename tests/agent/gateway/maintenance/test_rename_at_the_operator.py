import subprocess
from itertools import permutations

import pytest

from heatcast.core.message import forecast_topic
from support import eventually
from support.fleet import NOW_S, announcing, deliver, flagged, forecast, heatcast, report
from support.gateway import COUNTER
from support.maintenance import counting, edit_id
from support.page import page_of, table_rows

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


def test_two_gateways_that_share_an_id_both_count_after_a_rename(
    new_gateway, broker, spawn, file_db
):
    _, log = spawn("collect", "--broker", broker.url, "--db", file_db)
    options = {"broker": {"url": broker.url}, "uplink": {"url": broker.url}}
    renaming, other = (
        new_gateway(COUNTER, pump={"feeder": name}, **options) for name in ("T1", "T2")
    )
    eventually(lambda: "connected" in log())
    for gateway, name in ((renaming, "T1"), (other, "T2")):
        gateway.start(wait=False)
        broker.wait_for(forecast_topic("p1"), lambda sent, name=name: sent["feeder"] == name)
    (conflict,) = eventually(lambda: report(file_db)["conflicts"])
    assert {claim["feeder"] for claim in conflict["claims"]} == {"T1", "T2"}

    renaming.stop()
    renaming.cli("rename", "p1", "house")
    edit_id(renaming, "p1", "house")
    renaming.start(wait=False)
    eventually(lambda: counts(file_db) == ({"T1": 1, "T2": 1}, []))
    assert broker.retained(forecast_topic("p1"))["feeder"] == "T2"


def counts(db):
    found = report(db)
    return {each["feeder"]: each["pumps"] for each in found["feeders"]}, found["conflicts"]


@pytest.mark.parametrize("other_s", [THEN_S - 9, THEN_S + 1], ids=["earlier", "later"])
def test_a_shared_id_is_parted_whatever_the_order_of_messages(db, other_s):
    orders, batches = list(permutations(range(4))), []
    for number, order in enumerate(orders):
        old, new, sender = f"a{number}", f"b{number}", f"gw-{number}"
        messages = [
            flagged(forecast(old, "T1", THEN_S, gateway_id=sender), 300),
            forecast(old, "T2", other_s, gateway_id="other"),
            announcing((old, new, THEN_S), gateway_id=sender),
            flagged(forecast(new, "T1", NOW_S, gateway_id=sender), 300),
        ]
        batches.append([messages[index] for index in (*order, 0)])
    for batch in zip(*batches, strict=True):
        deliver(db, *batch)
    assert counts(db) == ({"T1": len(orders), "T2": len(orders)}, [])
    assert [each["feeder"] for each in report(db)["flagged"]] == ["T1"] * len(orders)


@pytest.mark.parametrize("renames", [1, 2, 3])
def test_three_gateways_leave_one_id_together(db, renames):
    deliver(db, *(forecast("a", f"T{n}", THEN_S - n, gateway_id=f"gw-{n}") for n in range(3)))
    deliver(
        db,
        *(forecast(f"b{n}", f"T{n}", gateway_id=f"gw-{n}") for n in range(renames)),
        *(announcing(("a", f"b{n}", THEN_S), gateway_id=f"gw-{n}") for n in range(renames)),
    )
    feeders, conflicts = counts(db)
    assert sum(feeders.values()) == len(feeders) == min(renames + 1, 3)
    assert [each["gateways"] for each in conflicts] == [["gw-1", "gw-2"]] * (renames == 1)


def test_a_gateway_that_was_replaced_long_ago_is_not_brought_back(db):
    deliver(db, forecast("a", at_s=NOW_S - 9 * 86400, gateway_id="replaced"))
    deliver(db, forecast("a", at_s=THEN_S), forecast("b"), announcing(("a", "b", THEN_S)))
    assert counts(db) == ({"T1": 1}, [])


def test_a_rename_to_an_id_in_use_is_a_conflict_at_once(db):
    deliver(db, forecast("b", at_s=THEN_S - 9, gateway_id="other"), announcing(gateway_id="other"))
    deliver(db, forecast("a", at_s=THEN_S), forecast("b"), announcing(("a", "b", THEN_S)))
    assert [each["gateways"] for each in report(db)["conflicts"]] == [["gw-1", "other"]]


def test_a_retirement_and_an_accepted_drop_follow_a_rename(db):
    def dropped(pump_id, at_s):
        message = forecast(pump_id, at_s=at_s, status="stale")
        message["response"]["present_share"] = 0.5
        days = {"first_day": "2020-01-01", "last_day": "2020-01-31", "hours": 744}
        message["basis"]["findings"] = [{"cause": "drop", "ongoing": True, **days}]
        return message

    deliver(db, dropped("a", THEN_S))
    for command in ("accept", "retire"):
        heatcast(command, "a", "--db", db)
    deliver(db, dropped("b", NOW_S), announcing(("a", "b", THEN_S)))
    retired = [(each["pump_id"], each["design_cold_peak_kw"]) for each in report(db)["retired"]]
    assert retired == [("b", 2)]
    (row,) = table_rows(page_of(db, "/?q=a").text, "pumps")
    assert row[0].endswith("formerly a")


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
