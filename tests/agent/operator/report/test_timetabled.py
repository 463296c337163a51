import csv
import io
import json

import pytest

from heatcast.core.timestamps import iso
from support.fleet import NOW_S, announcing, deliver, forecast, heatcast, report
from support.page import page_of

DAY_S = 86400


@pytest.mark.parametrize(
    ("age_days", "wait_days", "is_silent"),
    [
        (20, 30, False),
        (30.5, 30, False),
        (31.5, 30, True),
        (2.5, 0.25, False),
        (3.5, 0.25, True),
        (2.5, None, False),  # as from release 0.2.0
        (3.5, None, True),
        (400, 9000, True),
    ],
)
def test_silent_follows_from_when_the_next_is_due(db, age_days, wait_days, is_silent):
    issued_s = NOW_S - age_days * DAY_S
    due_at = wait_days and iso(issued_s + wait_days * DAY_S)
    deliver(db, forecast("a", at_s=issued_s, next_due_at=due_at))
    assert [pump["state"] for pump in report(db)["stale"]] == ["silent"] * is_silent


@pytest.mark.parametrize(
    "times",
    [
        {"next_due_at": iso(NOW_S - 60)},
        {"next_due_at": "2999-13-01T00:00:00Z"},
        {"timetabled_at": iso(NOW_S + 60)},
    ],
)
def test_impossible_times_are_rejected(db, times):
    deliver(db, forecast("a", **times), forecast("b"))
    assert report(db)["set_aside"] == {"invalid": 1}


def test_each_timetabled_forecast_is_kept_once_and_follows_a_rename(db):
    def sent(pump_id, days_ago, kwh):
        at_s = NOW_S - days_ago * DAY_S
        return forecast(pump_id, "=T1", at_s, kwh, timetabled_at=iso(at_s - 5))

    def listed(*options):
        rows = list(csv.DictReader(io.StringIO(heatcast("timetabled", "--db", db, *options))))
        assert {row["feeder"] for row in rows} == {"'=T1"}
        return [(row["pump_id"], float(row["p50_kwh"])) for row in rows[::12]]

    messages = sent("a", 2, 1200), sent("old", 4, 1400), sent("b", 3, 1300), forecast("a")
    deliver(db, *messages, announcing(("old", "a", NOW_S - 3 * DAY_S)))
    deliver(db, *messages)
    assert listed() == [("a", 1400), ("b", 1300), ("a", 1200)]
    assert listed("a") == listed("old") == [("a", 1400), ("a", 1200)]
    assert listed("--since", iso(NOW_S - 2.5 * DAY_S)) == [("a", 1200)]
    whole = json.loads(heatcast("timetabled", "b", "--db", db, "--json"))
    assert whole["months"] == messages[2]["months"]
    assert page_of(db, "/api/timetabled?id=b").json == [whole]
    assert "no pump 'c'" in heatcast("timetabled", "c", "--db", db, exit_code=1)
