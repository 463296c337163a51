"""The pipeline as the daemon drives it: saving as it goes, with no end of file."""

import json
from contextlib import ExitStack

import pytest
from pytest import approx  # noqa: PT013

from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import hours, outlooks
from support import T0, at
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, STAMPED, capture_line, column


class Live:
    """Times are seconds after T0."""

    def __init__(self, config, database):
        self.database = database
        self.pipeline = Pipeline(config, database)
        self.tally = self.pipeline.feeds[0].tally

    def send(self, after_s, topic, payload):
        return self.pipeline.handle(topic, json.dumps(payload).encode(), T0 + after_s)

    def saved(self, after_s, everything=True):
        """The kWh and the seconds that are stored after a save."""
        self.pipeline.save(T0 + after_s, everything)
        rows = hours.summaries(self.database, "p1", 0, 2 * T0, max_kw=50)
        return approx(sum(row[1] for row in rows)), sum(row[2] for row in rows)


@pytest.fixture
def live(new_gateway):
    with ExitStack() as stack:

        def make(*sources, **options):
            gateway = new_gateway(*sources, **options)
            return Live(gateway.config, stack.enter_context(gateway.database()))

        yield make


def stamped(after_s, value):
    return {"ts": T0 + after_s, "v": value}


def test_losing_the_broker_ends_a_hold(live):
    gateway = live(POWER)
    gateway.send(0, "w", 3600)
    gateway.pipeline.lost_broker(T0 + 100)
    assert gateway.saved(500) == (0.1, 100)


@pytest.mark.parametrize(("device", "covered_s"), [("online", 1400), ("Offline", 1000)])
def test_a_stamped_hold_outlasts_the_broker_but_not_the_device(live, device, covered_s):
    gateway = live(POWER | STAMPED | {"hold": "1h", "availability_topic": "up"})
    gateway.send(0, "w", stamped(0, 3600))
    gateway.send(700, "w", stamped(700, 3600))
    gateway.pipeline.finish(T0 + 800)
    gateway.pipeline.lost_broker(T0 + 900)
    gateway.send(1000, "up", {"state": device})
    gateway.send(1400, "w", stamped(1400, 3600))
    assert gateway.saved(1400) == (covered_s / 1000, covered_s)


@pytest.mark.parametrize(("missing_s", "covered_s"), [(60, 600), (900, 900)])
def test_a_missing_value_is_bridged_for_ten_minutes_at_most(live, missing_s, covered_s):
    gateway = live(POWER | {"hold": "12h"})
    gateway.send(0, "w", 3600)
    gateway.send(missing_s, "w", "unavailable")
    assert gateway.saved(3000) == (covered_s / 1000, covered_s)


def test_a_quick_save_leaves_silent_streams_alone(live):
    gateway = live(POWER)
    gateway.send(0, "w", 3600)
    assert gateway.pipeline.unsaved_hours == 0
    assert gateway.saved(100, everything=False) == (0.1, 100)
    assert gateway.saved(200, everything=False) == (0.1, 100)
    assert gateway.saved(300) == (0.3, 300)


def test_a_saved_preview_is_withdrawn_when_later_samples_outvote_it(live):
    gateway = live(COUNTER)
    gateway.send(3000, "kwh", 10)
    gateway.send(7300, "kwh", 15)
    assert gateway.saved(7300) == (5, 4300)
    for after_s in (7400, 7500, 7600):
        gateway.send(after_s, "kwh", 10.5)
    assert gateway.saved(7600) == (0.5, 4600)


@pytest.mark.parametrize(
    ("source", "arrival_s", "payload", "worth_waiting"),
    [
        (STAMPED, 0, stamped(86400, 1), False),  # accepted
        (STAMPED, 0, stamped(86401, 1), True),
        (STAMPED, 0, stamped(93 * 86400, 1), False),
        (STAMPED, 0, "junk", False),
        (STAMPED, 60 - T0, stamped(0, 1), True),  # our clock says 1970
        ({}, 60 - T0, 1, False),
    ],
)
def test_which_readings_may_pass_once_the_clock_is_set(
    live, source, arrival_s, payload, worth_waiting
):
    assert live(OUTDOOR | source).send(arrival_s, "out", payload) is worth_waiting


def test_a_clock_that_stays_behind_for_a_day_is_believed(live):
    gateway = live(OUTDOOR)
    for after_s in (900_000, 899_995, 0, 86_399):
        gateway.send(after_s, "out", after_s % 7)
    assert (gateway.tally.accepted, gateway.tally.skipped) == (2, {"gateway clock is behind": 2})
    for after_s in (86_400, 86_460):
        gateway.send(after_s, "out", after_s % 7)
    assert (gateway.tally.accepted, gateway.tally.accepted_s) == (4, T0 + 86_460)


def test_the_tally_has_the_last_reading_and_the_last_real_problem(live):
    gateway = live(OUTDOOR | STAMPED)
    gateway.send(10, "out", stamped(5, 3.5))
    gateway.send(20, "out", stamped(15, 99))
    gateway.send(30, "out", stamped(5, 3.5))
    tally = gateway.tally
    assert (tally.value, tally.reading_s, tally.accepted_s) == (3.5, T0 + 5, T0 + 10)
    assert tally.skipped == {"out of range": 1, "repeated": 1}
    assert tally.problem == "out of range: 99 is not between -70 and 60"
    assert (tally.reason, tally.problem_s) == ("out of range", T0 + 20)


def test_a_bad_source_is_logged_once_an_hour(live, caplog):
    gateway = live(POWER)
    for after_s in (0, 3599, 3600):
        gateway.send(after_s, "w", -500)
    assert caplog.messages == [
        f"p1: skipped power from w (negative: -0.5 kW); {count} so far, logged at most hourly"
        for count in (1, 3)
    ]


def test_the_newest_outlook_is_kept_whatever_the_order(live):
    gateway = live(OUTDOOR, pump={"outlook_topic": "sky"})
    for hour, temp_c in ((1, 1), (3, 3), (2, 2)):
        days = [{"date": "2026-01-13", "outdoor_temp_c": temp_c}]
        gateway.send(
            0, "sky", {"schema": 1, "issued_at": f"2026-01-11T0{hour}:00:00Z", "days": days}
        )
        if hour != 3:  # so that one comparison is with the store, and one in memory
            gateway.saved(0)
    assert outlooks.stored(gateway.database, "sky", T0).days[0].outdoor_temp_c == 3


@pytest.mark.parametrize(
    ("start", "length_h"),
    [
        ("2025-03-30T00:00+01:00", 23),
        ("2025-10-26T00:00+02:00", 25),
        ("2025-10-25T06:00+02:00", 24),
    ],
)
def test_a_days_energy_covers_the_local_day(live, start, length_h):
    gateway = live(ENERGY | {"interval": "1d"})
    gateway.send(0, "e", {"ts": at(start), "v": 12})
    assert gateway.saved(0) == (12, 3600 * length_h)


@pytest.mark.parametrize(
    ("start_s", "kwh", "stored"),
    [(1800, 2, (1, 3600)), (1801, 2, (3, 5401)), (3600, 51, (1, 3600)), (3600, -0.01, (1, 7200))],
    ids=["half repeated", "under half", "over max_kw", "noise"],
)
def test_a_second_interval(live, start_s, kwh, stored):
    gateway = live(ENERGY)
    gateway.send(9000, "e", stamped(0, 1))
    gateway.send(9000, "e", stamped(start_s, kwh))
    assert gateway.saved(9000) == stored


def test_a_temperature_is_frozen_after_24_hours_and_not_before(new_gateway):
    def flags(last_s):
        messages = [(after_s, "out", 4.5) for after_s in range(0, last_s + 1, 1800)]
        return column(new_gateway(OUTDOOR).replay((-1, "out", 4), *messages), "flags")

    assert flags(86400 - 1800) == [""] * 25
    assert flags(86400 + 1800) == [""] + ["frozen"] * 25


def test_a_replay_reports_only_its_own_counts(new_gateway):
    gateway = new_gateway(OUTDOOR)
    gateway.replay((0, "out", 1), (1, "out", "junk"))
    messages = [("out", 1), ("out", 2), ("out", 3), ("out", "junk"), ("a", 1), ("b", 1)]
    lines = [capture_line(T0 + 9, *message) for message in messages]
    zoneless = '{"tst": "2026-01-12T00:00:00", "topic": "out", "payload": "1"}\n'
    (gateway.folder / "c").write_text("".join([*lines, zoneless, "{}\n"]), "utf-8-sig")
    assert gateway.cli("replay", gateway.folder / "c") == (
        "6 messages (2 on other topics): 3 readings stored, 1 skipped, 2 unreadable lines\n"
    )


def test_a_capture_may_hold_binary_payloads(new_gateway):
    gateway = new_gateway(OUTDOOR)
    camera = b'{"tst": "2026-01-12T00:00:00Z", "topic": "camera", "payload": "\xff\x01"}\n'
    (gateway.folder / "c").write_bytes(camera + capture_line(T0, "out", 1).encode())
    assert "1 reading stored, 0 skipped, 0 unreadable" in gateway.cli(
        "replay", gateway.folder / "c"
    )


def test_replaying_an_old_capture_leaves_the_live_counter_alone(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay((36_000, "kwh", 50), (36_600, "kwh", 51))
    gateway.replay((0, "kwh", 10), (600, "kwh", 12))
    gateway.replay((37_200, "kwh", 55))
    assert column(gateway.hours(), "energy_kwh") == [2, 5]


def test_a_replay_prunes_what_is_too_old(new_gateway):
    starts_s = [-63 * 86400, *range(0, 168 * 3600, 3600)]
    gateway = new_gateway(ENERGY, storage={"keep": "62d"})
    assert len(gateway.replay(*((s, "e", stamped(s, 1)) for s in starts_s))) == 168


def test_a_flood_cannot_fill_the_reorder_window(live):
    gateway = live(POWER | STAMPED)
    for number in range(2100):
        gateway.send(number / 8, "w", stamped(number / 8, 1000))
    assert len(gateway.pipeline.feeds[0].recorder.progress.waiting) == 2000


def test_a_waiting_sample_is_booked_once_its_time_has_come(live):
    gateway = live(COUNTER | STAMPED)
    gateway.send(0, "kwh", stamped(0, 1))
    gateway.send(0, "kwh", stamped(900, 2))
    assert gateway.saved(0) == (0, 0)
    assert gateway.saved(900) == (1, 900)


@pytest.mark.parametrize(
    ("payload", "problem"),
    [
        ({"t": 1}, "field missing: nothing at ['v']; its keys are ['t']"),
        ({"v": 1}, "bad time: no time at ['ts']"),
        ({"v": 1, "ts": "soon"}, "bad time: 'soon' is not a time"),
        (
            {"v": 1, "ts": "2025-03-30T02:30"},
            "bad time: 2025-03-30T02:30 does not exist in Europe/Zurich",
        ),
    ],
)
def test_a_problem_says_what_to_correct(live, payload, problem):
    gateway = live(OUTDOOR | STAMPED)
    gateway.send(0, "out", payload)
    assert gateway.tally.problem == problem
