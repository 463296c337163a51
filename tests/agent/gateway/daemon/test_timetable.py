import json
import subprocess
import sys
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heatcast.config import timetable
from heatcast.core.errors import ConfigError
from heatcast.core.timestamps import iso
from heatcast.gateway.daemon.runner import Runner
from heatcast.gateway.daemon.schedule import Schedule
from heatcast.gateway.health.status import gateway_status
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.issuing.job import Answer
from heatcast.gateway.store import forecasts
from support import at
from support.gateway import NO_DELAY

ZURICH = ZoneInfo("Europe/Zurich")


def times(line, after, count, zone=ZURICH):
    found = [at(after)]
    for _ in range(count):
        found.append(timetable.next_time_s(line, found[-1], zone))
    return [iso(time_s)[5:16].replace("T", " ") for time_s in found[1:]]


@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("0 6 25 * *", "2026-02-25 05:00", ["03-25 05:00", "04-25 04:00"]),
        ("0 6 * * 0", "2026-01-01", ["01-04 05:00", "01-11 05:00"]),  # Sundays
        ("00 06 * * 7", "2026-01-01", ["01-04 05:00"]),
        ("0 6 * * 1", "2026-01-01", ["01-05 05:00"]),
        ("0 6 * * Sat-SUN", "2026-01-01", ["01-03 05:00", "01-04 05:00", "01-10 05:00"]),
        ("0 6 * * */3", "2026-01-01", ["01-03 05:00", "01-04 05:00", "01-07 05:00"]),
        ("0 6 13 * fri", "2026-01-03", ["01-09 05:00", "01-13 05:00", "01-16 05:00"]),
        ("0 6 */2 * fri", "2026-01-01", ["01-09 05:00", "01-23 05:00"]),
        ("0 6 31 jan-may/2 *", "2026-02-01", ["03-31 04:00", "05-31 04:00"]),
        ("0 6 30 2 mon", "2026-01-01", ["02-02 05:00"]),
        ("30 2 * * *", "2026-10-24 12:00", ["10-25 00:30", "10-26 01:30"]),
        ("30 2 * * *", "2026-10-25 01:10", ["10-26 01:30"]),  # in the hour's second pass
        ("30 2 * * *", "2026-03-28 12:00", ["03-29 01:00", "03-30 00:30"]),
        ("*/30 * * * *", "2026-03-29 00:10", ["03-29 00:30", "03-29 01:00", "03-29 01:30"]),
    ],
)
def test_a_line_means_what_it_does_in_cron(line, after, expected):
    timetable.check(line)
    assert times(line, after, len(expected)) == expected


def test_a_skipped_midnight_fires_on_its_own_day():
    found = times("0 0 * * *", "2026-09-05 12:00", 2, ZoneInfo("America/Santiago"))
    assert found == ["09-06 04:00", "09-07 03:00"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    *(st.sets(st.integers(*span), min_size=1, max_size=3) for span in ((1, 31), (1, 12), (0, 7))),
    st.dates(date(2024, 1, 1), date(2030, 1, 1)),
)
def test_the_next_day_is_the_one_that_counting_finds(days, months, weekdays, start):
    line = "0 12 " + " ".join(",".join(map(str, each)) for each in (days, months, weekdays))
    day = start
    while day.month not in months or not (
        day.day in days or {day.isoweekday(), day.isoweekday() % 7} & weekdays
    ):
        day += timedelta(days=1)
    assert timetable.next_time_s(line, at(str(start)), ZoneInfo("UTC")) == at(f"{day} 12:00")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("06:00", "must give minute, hour, day, month and weekday"),
        ("0 0 6 25 * *", "must give minute"),
        ("0 24 * * *", "the hour must be .* 0 to 23"),
        ("*/0 6 * * *", "the minute must be"),
        ("0 6 L * *", "the day must be"),
        ("0 6 1, * *", "the day must be"),
        ("0 6 * * monday", "the weekday must be"),
        ("0 6 * nov-feb *", "the months .* run backwards"),
        ("0 6 30 2 *", ".* never comes"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(new_gateway, line, cause):
    with pytest.raises(ConfigError, match=rf"forecast\.at: {cause}"):
        _ = new_gateway(forecast={"at": line}).config


@pytest.fixture
def run(new_gateway, monkeypatch):
    """Starts a schedule afresh at each of the times, and returns the messages that it issued."""

    def run(forecast, *times_s):
        config, issued = gateway.configure(forecast=forecast) or gateway.config, []
        with gateway.database() as database:
            issuer = Issuer(config, database)

            def in_this_process(_runner, job):
                issued.append(issuer.issue_with_local_view(config.pump[0], job.issued_s))
                yield Answer("p1", issued[-1])

            monkeypatch.setattr(Runner, "run", in_this_process)
            for time_s in times_s:
                Schedule(config, database, lambda time_s=time_s: time_s, lambda: None).issue_due()
        return [
            tuple(time and time[5:16] for time in (f.issued_at, f.timetabled_at, f.next_due_at))
            for f in issued
        ]

    run.gateway = gateway = new_gateway()
    return run


def ticks(first, last):
    return range(int(at(first)), int(at(last)), 600)


def test_the_autumn_hour_fires_once(run):
    assert run({"at": "30 2 * * *"}, *ticks("2026-10-24 22:00", "2026-10-25 12:00")) == [
        ("10-24T22:00", None, "10-25T00:30"),
        ("10-25T00:30", "10-25T00:30", "10-26T01:30"),
    ]


def test_a_time_that_spring_skips_fires_at_the_change(run):
    assert run({"at": "30 2 * * *"}, *ticks("2026-03-28 23:00", "2026-03-29 04:00"))[1:] == [
        ("03-29T01:00", "03-29T01:00", "03-30T00:30")
    ]


def test_a_week_switched_off_is_made_up_for_once(run):
    found = run({"at": "0 6 * * *"}, at("2026-01-09"), *ticks("2026-01-16 12:00", "2026-01-17"))
    assert found[1:] == [("01-16T12:00", "01-16T05:00", "01-17T05:00")]


def test_a_clock_that_steps_ahead_and_back_loses_no_time_of_the_timetable(run):
    steps = "2026-01-09", "2031-06-02", "2026-01-09 01:00", "2026-01-09 05:00", "2026-01-09 05:01"
    found = run({"at": "0 6 * * *"}, *map(at, steps))
    assert [timetabled for _, timetabled, _ in found] == [None, "06-01T04:00", None, "01-09T05:00"]


def test_every_and_a_timetable_work_together(run):
    found = run({"at": "0 6 * * *", "every": "4h"}, *ticks("2026-01-09", "2026-01-09 08:00"))
    assert found == [
        ("01-09T00:00", None, "01-09T04:00"),
        ("01-09T04:00", None, "01-09T05:00"),
        ("01-09T05:00", "01-09T05:00", "01-09T09:00"),
    ]
    assert run({"every": "30d"}, at("2026-02-02")) == [("02-02T00:00", None, "03-04T00:00")]


def test_a_forecast_is_overdue_only_after_its_time(run):
    run({"at": "0 6 25 * *"}, at("2026-01-09"))

    def is_overdue(now):
        with run.gateway.database() as database:
            found = gateway_status(run.gateway.config, {"p1": []}, database, [], at(now))
        return "forecast_overdue" in [problem.code for problem in found.problems]

    assert [is_overdue("2026-01-25 05:10"), is_overdue("2026-01-25 05:20")] == [False, True]


def test_timetabled_forecasts_outlast_an_outage_and_the_newest_leaves_last(run, monkeypatch):
    monkeypatch.setattr(forecasts, "_MOST_TIMETABLED", 2)
    days = [at(f"2026-01-{day} {hour}:00") for day in (10, 11, 12) for hour in ("05", "20")]
    run(NO_DELAY | {"at": "0 6 * * *", "every": "6h"}, at("2026-01-10"), *days)
    with run.gateway.database() as database:
        waiting = forecasts.waiting(database, 0, 10)
        issued = [json.loads(each.payload)["issued_at"][8:13] for each in waiting]
        assert issued == ["11T05", "12T05", "12T20"]
        forecasts.delivered(database, waiting[1].id)
        assert forecasts.waiting(database, 0, 10) == waiting[2:]


def test_only_a_timetable_loads_apscheduler(new_gateway):
    code = (
        "import sys, pathlib, heatcast.gateway.daemon.service, heatcast.config.load as load;"
        "load.load_config(pathlib.Path(sys.argv[1])); print('apscheduler' in sys.modules)"
    )
    paths = [new_gateway(forecast=each).config_path for each in ({}, {"at": "0 6 * * *"})]
    found = [subprocess.check_output([sys.executable, "-c", code, path]) for path in paths]
    assert found == [b"False\n", b"True\n"]
