"""Faults that users of these devices have reported."""

import json

import pytest
from pytest import approx  # noqa: PT013

from heatcast.gateway.ingest.pipeline import Pipeline
from support import T0
from support.gateway import COUNTER, OUTDOOR, POWER, column

HEISHAMON = {"preset": "heishamon", "topic": "hp"}
HEAT = "hp/main/Heat_Power_Consumption"


def every(step_s, topic, values, first_s=0):
    return [(first_s + step_s * number, topic, value) for number, value in enumerate(values)]


def in_order(*messages):
    return sorted(messages, key=lambda message: message[0])


def status_text(gateway, monkeypatch, after_s):
    monkeypatch.setattr("heatcast.cli.gateway.inspecting.time.time", lambda: T0 + after_s)
    return gateway.cli("status", exit_code=2)


@pytest.mark.parametrize("step_s", [60, 300, 3600])
@pytest.mark.parametrize(
    ("values", "kwh"),
    [
        ([86.0, 0, 86.1], 0.1),
        ([86.0, 0, 0, 0, 0, 86.1], 0.1),
        ([20, 570, 20.1], 0.1),
        ([20, 570, 570.1, 570.2, 20.1], 0.1),
        ([20, 20.1, 20.5, 20.5, 20.2, 20.3], 0.3),
        ([20, 20.1, 19.8, 19.9, 20.2], 0.2),
        ([500, 0, 0.1, 0.2], 0.2),
        ([0.3, 0.4, 0, 0.1, 0.2, 0.3, 0.4, 0.5], 0.6),
        ([570, 20, 20.1, 20.2], 0.2),
        ([20, 20.1, 0], 0.1),
        ([20, 20.1, 9000], 0.1),
    ],
    ids=str,
)
def test_counter_glitches_and_resets(new_gateway, values, kwh, step_s):
    gateway = new_gateway(COUNTER)
    hours = gateway.replay(*every(step_s, "kwh", values))
    assert gateway.total_kwh() == approx(kwh, abs=1e-5)
    assert all((hour["peak_15min_kw"] or 0) <= 4 * kwh + 1e-6 for hour in hours)


def test_a_reset_marks_its_hour(new_gateway):
    hours = new_gateway(COUNTER).replay(*every(1200, "kwh", [498, 499, 500, 501, 0, 1, 2, 3]))
    assert column(hours, "flags") == ["", "reset", ""]
    assert column(hours, "coverage") == approx([1, 2 / 3, 1 / 3], abs=1e-6)


@pytest.mark.parametrize(
    ("first_kwh", "silence_s", "then_kwh"), [(0, 86400, 800), (0, 300, 4), (502, 3 * 86400, 3000)]
)
def test_a_leap_from_a_boot_time_zero_or_to_another_meter(
    new_gateway, first_kwh, silence_s, then_kwh
):
    gateway = new_gateway(COUNTER)
    gateway.replay(
        (0, "kwh", first_kwh), *every(300, "kwh", [then_kwh + n / 10 for n in range(3)], silence_s)
    )
    assert gateway.total_kwh() == approx(0.2)


def test_a_large_pumps_daily_counter_is_no_leap(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*every(86400, "kwh", [0, 500, 1000, 1500]))
    assert gateway.total_kwh() == approx(1500)


def test_a_counter_that_restarts_each_midnight(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*every(3600, "kwh", [0, *range(1, 25), *range(1, 25)]))
    assert gateway.total_kwh() == approx(48)


def test_a_counter_in_the_wrong_unit_is_reported(new_gateway, monkeypatch):
    gateway = new_gateway(COUNTER)
    assert gateway.replay(*every(60, "kwh", range(804_000, 805_200, 20))) == []
    assert "it may count Wh" in status_text(gateway, monkeypatch, 3600)


def test_a_meter_that_reads_zero_gives_way_to_a_controller_that_does_not(new_gateway, monkeypatch):
    gateway = new_gateway(HEISHAMON, COUNTER)
    hours = gateway.replay(
        *in_order(*every(300, HEAT, [1200] * 12 + [0] * 13), *every(60, "kwh", [7] * 121))
    )
    assert [(hour["energy_kwh"], hour["flags"]) for hour in hours] == [(1.2, "disputed"), (0, "")]
    assert "read 0 while the pump ran" in status_text(gateway, monkeypatch, 7300)


def test_a_coarse_counter_may_stand_still_beside_a_power_source(new_gateway):
    gateway = new_gateway(POWER, COUNTER)
    counter = every(60, "kwh", [100 + (minute + 150) // 180 for minute in range(391)])
    gateway.replay(*in_order(*counter, *every(60, "w", [333] * 391)))
    assert gateway.total_kwh() == approx(3)


def test_a_counter_of_whole_kwh(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*every(10, "kwh", [100 + n // 200 for n in range(1100)]))
    assert gateway.total_kwh() == approx(5)


def test_a_counter_bridges_an_outage_and_says_so(new_gateway):
    hours = new_gateway(COUNTER).replay((0, "kwh", 10), (3600, "kwh", 11), (14400, "kwh", 17))
    assert column(hours, "energy_kwh") == [1, 2, 2, 2]
    assert column(hours, "flags") == ["", "spread", "spread", "spread"]


def test_a_retained_value_has_no_age(new_gateway):
    assert new_gateway(POWER).replay((0, "w", 3000, True), (600, "w", 3000, True)) == []


def test_a_backlog_in_one_burst(new_gateway):
    def messages(topic, before, backlog, after):
        return [
            *every(60, topic, before),
            *every(0.002, topic, backlog, 7200),
            *every(60, topic, after, 7500),
        ]

    power = new_gateway(POWER).replay(*messages("w", [0, 0], [9000] * 50, [600, 600]))
    assert column(power, "energy_kwh") == approx([0, 0.01], abs=1e-4)
    counter = new_gateway(COUNTER)
    counter.replay(*messages("kwh", [1, 1], [1 + n / 10 for n in range(50)], [6, 6.1]))
    assert counter.total_kwh() == approx(5.1)
    assert max(column(counter.hours(), "energy_kwh")) < 2.5


def test_a_sentinel_for_ever_is_missing_and_the_installer_is_told(new_gateway, monkeypatch):
    gateway = new_gateway(HEISHAMON)
    hours = gateway.replay(*every(300, HEAT, [-200] * 12), (3400, "hp/main/Outside_Temp", -1))
    assert [(hour["energy_kwh"], hour["outdoor_temp_c"]) for hour in hours] == [(None, -1)]
    assert "device has no value: it sends -200" in status_text(gateway, monkeypatch, 3600)


def test_a_running_compressor_without_power_is_not_learned_from(new_gateway, monkeypatch):
    gateway = new_gateway(HEISHAMON)
    hours = gateway.replay(
        *in_order(*every(300, HEAT, [0] * 13), *every(300, "hp/main/Compressor_Freq", [40] * 12))
    )
    assert hours[0]["flags"] == "suspect"
    assert gateway.forecast("2026-01-12T01:00Z")["history_days"] == 0
    assert "read 0 while the pump ran" in status_text(gateway, monkeypatch, 3700)


def test_a_frozen_sensor_is_flagged_and_a_second_one_takes_over(new_gateway):
    frozen, working = every(120, "out", [4.5] * 1440), every(3600, "garden", range(48))
    alone = new_gateway(OUTDOOR)
    assert set(column(alone.replay(*frozen), "flags")) == {"frozen"}
    assert alone.forecast("2026-01-15")["basis"]["outdoor_temp_days"] == 0
    hours = new_gateway(OUTDOOR, OUTDOOR | {"topic": "garden"}).replay(*in_order(*frozen, *working))
    assert column(hours, "outdoor_temp_c") == list(range(48))


@pytest.mark.parametrize(("hold", "covered_h"), [({}, 65 / 60 + 0.5), ({"hold": "12h"}, 6.5)])
def test_change_only_power(new_gateway, hold, covered_h):
    hours = new_gateway(POWER | hold).replay((0, "w", 0), (21600, "w", 2000), (23400, "w", 0))
    assert hours[-1]["energy_kwh"] == sum(column(hours, "energy_kwh")) == 1
    assert sum(column(hours, "coverage")) == approx(covered_h, abs=1e-5)


def test_hours_close_in_silence_and_a_crash_does_not_stretch_the_hold(new_gateway):
    gateway = new_gateway(POWER | {"hold": "12h"})
    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        pipeline.handle("w", b"1000", T0)
        pipeline.save(T0 + 60)
        pipeline.save(T0 + 9000)
        assert column(gateway.hours(), "energy_kwh") == [1, 1, 0.5]
        Pipeline(gateway.config, database).save(T0 + 20_000)
    assert column(gateway.hours(), "energy_kwh") == [1, 1, 0.5]


@pytest.mark.parametrize(("retained", "kwh"), [(False, 0.1), (True, 0.5)])
def test_offline_ends_a_hold_unless_it_is_a_retained_leftover(new_gateway, retained, kwh):
    gateway = new_gateway(HEISHAMON)
    gateway.replay((0, HEAT, 3000), (120, "hp/LWT", "Offline", retained), (600, HEAT, 0))
    assert gateway.total_kwh() == approx(kwh)


def test_a_gateway_that_boots_in_the_past(new_gateway):
    def readings(real_s, clock_error_s):
        values = {"kwh": real_s / 1800, "out": real_s // 3600}
        return [(real_s + clock_error_s, topic, value) for topic, value in values.items()]

    gateway = new_gateway(COUNTER, OUTDOOR)
    before = gateway.replay(*(m for s in range(0, 3601, 60) for m in readings(s, 0)))
    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        for real_s in range(3660, 7201, 60):
            for after_s, topic, value in readings(real_s, -2400 * (real_s < 4500)):
                pipeline.handle(topic, json.dumps(value).encode(), T0 + after_s)
                pipeline.save(T0 + after_s)
    hours = gateway.hours()
    assert hours[0] == before[0]
    assert hours[1]["energy_kwh"] == approx(2)


def test_a_silent_phase_makes_a_gap_not_a_low_reading(new_gateway):
    gateway = new_gateway(POWER, POWER | {"topic": "w2"})
    hours = gateway.replay(*in_order(*every(60, "w", [1000] * 121), *every(60, "w2", [500] * 51)))
    assert column(hours, "energy_kwh") == [1.5, None]


def test_never_seen_is_told_apart_from_stale_with_the_cure(new_gateway, monkeypatch):
    gateway = new_gateway({"preset": "ebusd", "topic": "ebusd"})
    gateway.replay((0, "ebusd/broadcast/outsidetemp", 3))
    text = status_text(gateway, monkeypatch, 86400)
    assert "outsidetemp: stale" in text
    assert "PowerConsumption: never seen" in text
    assert "publish ?1" in text
