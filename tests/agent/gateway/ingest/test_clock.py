"""A steady 2 kW, read every quarter hour, while the gateway's clock misbehaves."""

import math

import pytest
from pytest import approx  # noqa: PT013

from heatcast.gateway.daemon import service
from heatcast.gateway.health import diagnosis
from heatcast.gateway.ingest import checkpoints
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import hours, streams
from support import T0
from support.gateway import COUNTER, ENERGY, POWER, STAMPED

HOUR_S = 3600
DAY_S = 86400


class Run:
    def __init__(self, config, database, with_monotonic):
        self.config, self.database, self.with_monotonic = config, database, with_monotonic
        self.true_s = 0
        self.restart()

    def restart(self):
        self.pipeline = Pipeline(self.config, self.database)

    def read(self, for_h, error_s=0, step_s=900):
        for _ in range(round(for_h * HOUR_S / step_s)):
            wall_s = T0 + self.true_s + error_s
            monotonic_s = self.true_s if self.with_monotonic else None
            for topic, value in (("kwh", 1000 + self.true_s / 1800), ("w", 2000)):
                self.pipeline.handle(topic, b"%f" % value, wall_s, False, monotonic_s)
            self.true_s += step_s
        self.pipeline.save(wall_s, monotonic_s=monotonic_s)

    def stored(self):
        """kWh by hours after T0."""
        rows = hours.summaries(self.database, "p1", 0, math.inf, max_kw=50)
        return {(start_s - T0) // HOUR_S: kwh for start_s, kwh, covered_s, *_ in rows if covered_s}


@pytest.fixture
def new_run(new_gateway):
    def make(source, with_monotonic):
        gateway = new_gateway(source)
        runs.append(Run(gateway.config, gateway.database(), with_monotonic))
        return runs[-1]

    runs = []
    yield make
    for run in runs:
        run.database.close()


def steady(length_h):
    return approx(dict.fromkeys(range(length_h), 2))


@pytest.mark.parametrize("with_monotonic", [True, False])
@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(
    ("error_days", "for_h"), [(30, 0.25), (365, 5), (365, 30), (-3, 30), (0.25, 0.25)]
)
def test_a_counter_loses_nothing_to_a_clock_that_comes_back(
    new_run, with_monotonic, restarts, error_days, for_h
):
    run = new_run(COUNTER, with_monotonic)
    for length_h, error_s in ((12, 0), (for_h, error_days * DAY_S), (60.25 - 12 - for_h, 0)):
        run.read(length_h, error_s)
        if restarts:
            run.restart()
    assert run.stored() == steady(60)


@pytest.mark.parametrize("error_days", [30, -3])
def test_the_monotonic_clock_keeps_time_for_power(new_run, error_days):
    run = new_run(POWER, with_monotonic=True)
    run.read(12)
    run.read(5.25, error_days * DAY_S)
    assert run.stored() == steady(17)


def test_a_clock_that_is_set_after_a_long_power_cut(new_run):
    run = new_run(COUNTER, with_monotonic=True)
    run.read(4)
    run.true_s += 20 * HOUR_S
    run.restart()
    run.read(0.05, error_s=-20 * HOUR_S, step_s=60)
    run.read(0.95, step_s=60)
    run.read(2.25)
    assert run.stored() == steady(27)


def test_a_step_that_holds_is_believed_and_its_unconfirmed_hours_are_taken_back(new_run):
    run = new_run(POWER, with_monotonic=True)
    run.read(2.25)
    run.read(4, error_s=100 * HOUR_S)
    assert [hour for hour, kwh in run.stored().items() if kwh] == [0, 1, 104, 105]


def test_one_reading_takes_back_no_more_than_itself(new_run):
    run = new_run(POWER, with_monotonic=False)
    run.read(1)
    run.true_s += 30 * DAY_S
    run.read(5)
    before = run.stored()
    run.read(0.25, error_s=-5 * DAY_S)
    assert run.stored() == before


@pytest.mark.parametrize(
    ("source", "ahead"),
    [
        (ENERGY, [(355 * DAY_S, "e", {"ts": T0 + 355 * DAY_S, "v": 1})]),
        (COUNTER, [(0, "kwh", 1), (60 * DAY_S, "kwh", 2)]),
    ],
    ids=["355 days", "spread over 60 days"],
)
def test_one_reading_ahead_prunes_nothing(new_gateway, source, ahead):
    gateway = new_gateway(ENERGY | {"topic": "past"}, source, storage={"keep": "62d"})
    starts_s = [-62 * DAY_S, *range(-200 * HOUR_S, 0, HOUR_S)]
    before = gateway.replay(*((0, "past", {"ts": T0 + s, "v": 1}) for s in starts_s))
    assert gateway.replay(*ahead)[:201] == before


def test_readings_that_are_skipped_for_the_clock_are_reported(new_run):
    run = new_run(COUNTER, with_monotonic=False)
    run.read(1, error_s=365 * DAY_S)
    run.read(1)
    tallies = streams.tallies(run.database, "p1")
    config, own = run.config, run.pipeline.streams["p1"]
    (report,) = diagnosis.signal_reports(config, *config.pump, own, tallies, T0 + 7200)
    assert (report.state, report.advice) == (
        "rejected",
        "gateway clock is behind. Set the gateway's clock.",
    )


def test_the_daemon_reports_a_suspect_clock_and_issues_nothing(new_gateway):
    gateway, clocks = new_gateway(COUNTER), {"wall": T0, "monotonic": 0}
    with gateway.database() as database:
        daemon = service.Daemon(
            gateway.config, database, lambda: clocks["wall"], lambda: clocks["monotonic"]
        )
        for monotonic_s in (0, DAY_S):
            clocks.update(wall=T0 + monotonic_s, monotonic=monotonic_s)
            assert daemon.intake.believes_clock()
        clocks["wall"] += 30 * DAY_S
        daemon.schedule.issue_due()
        assert daemon.schedule.runs == 0
        assert "clock has stepped ahead" in daemon.intake.clock_problem


@pytest.mark.parametrize(
    ("source", "payload"), [(COUNTER, b"5"), (COUNTER | STAMPED, b'{"v": 5, "ts": %d}' % T0)]
)
def test_a_restart_knows_the_last_save_though_the_clock_is_seldom_stored(new_run, source, payload):
    run, stored_s = new_run(source, with_monotonic=True), set()
    for passed_s in range(0, HOUR_S, 60):
        run.pipeline.handle("kwh", payload, T0 + passed_s, False, passed_s)
        run.pipeline.save(T0 + passed_s + 7, monotonic_s=passed_s + 7)
        assert Pipeline(run.config, run.database).clock.state == run.pipeline.clock.state
        stored_s.add(checkpoints.read_clock(run.database)[0].now_s)
    assert len(stored_s) == 4
