"""Readings that are judged by their burst, or by the pump's own history."""

import pytest
from pytest import approx  # noqa: PT013

from support import T0
from support.gateway import COUNTER, OUTDOOR, POWER, STAMPED, column

UNTIMED_ENERGY = {"signal": "energy", "topic": "e", "unit": "kWh", "interval": "15m"}
UP = {"availability_topic": "up"}


def every(step_s, topic, values, first_s=0):
    return [(first_s + step_s * number, topic, value) for number, value in enumerate(values)]


def counting(first_kwh, steps, step_kwh=0.2):
    return [round(first_kwh + step_kwh * number, 3) for number in range(steps)]


def status_text(gateway, monkeypatch, after_s):
    monkeypatch.setattr("heatcast.cli.gateway.inspecting.time.time", lambda: T0 + after_s)
    return gateway.cli("status", exit_code=2)


@pytest.mark.parametrize("queued", [360, 100])
def test_a_counters_backlog_with_an_idle_hour(new_gateway, queued):
    gateway = new_gateway(COUNTER)
    backlog = [103] * 60 + counting(103.05, 300, 0.05)
    gateway.replay(
        *every(60, "kwh", counting(100, 61, 0.05)),
        *every(0.001, "kwh", backlog[:queued], 25_201),
        *every(60, "kwh", counting(118.05, 120, 0.05), 25_260),
    )
    assert gateway.total_kwh() == approx(24)


@pytest.mark.parametrize(
    ("queued", "hours_kwh"),
    [
        ([1] * 4 + [2] * 4, [2, 4, 8, 2]),
        ([0.5] + [1] * 4 + [2] * 4, [2, 4, 8, 2]),
        ([1] * 5, [2, 2]),
    ],
    ids=["whole", "with a second delivery", "with some missing"],
)
def test_a_backlog_of_interval_energy(new_gateway, queued, hours_kwh):
    hours = new_gateway(UNTIMED_ENERGY).replay(
        *every(900, "e", [0.5] * 4, 900),
        *every(0.01, "e", queued, 11_000),
        *every(900, "e", [0.5] * 4, 11_700),
    )
    assert column(hours, "energy_kwh") == approx(hours_kwh)


def test_queued_temperatures_do_not_swamp_the_hour_of_their_arrival(new_gateway):
    gateway = new_gateway(OUTDOOR)
    hours = gateway.replay(
        (0, "out", 0), *every(0.01, "out", [c / 3 for c in range(-31, 19)], 7200), (7260, "out", 2)
    )
    assert (hours[-1]["outdoor_temp_c"], gateway.skipped()) == (4, {"queued, age unknown": 49})


@pytest.mark.parametrize(("queued", "temps_c"), [(18, [0, 18, 20]), (8, [0, 20])])
def test_the_last_temperature_of_a_full_queue_is_too_old_to_count(new_gateway, queued, temps_c):
    hours = new_gateway(OUTDOOR).replay(
        *every(600, "out", [0] * 6),
        *every(0.01, "out", range(1, queued + 1), 13_900),
        (14_400, "out", 20),
    )
    assert column(hours, "outdoor_temp_c") == temps_c


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_counter_that_changes_its_unit(new_gateway, factor):
    values = counting(2400, 73)
    values[18:] = [value * factor for value in values[18:]]
    hours = new_gateway(COUNTER).replay(*every(600, "kwh", values))
    assert column(hours, "energy_kwh") == approx([1.2] * 12)


@pytest.mark.parametrize("spike", [[21_900], [21_100], [21_900, 21_950], [0.0219]])
def test_a_glitch_that_lands_on_the_count_in_another_unit_is_dropped(new_gateway, spike):
    values = counting(20, 19)
    values[6 : 6 + len(spike)] = spike
    hours = new_gateway(COUNTER).replay(*every(600, "kwh", values))
    assert column(hours, "energy_kwh") == approx([1.2] * 3)


def test_a_reset_that_lands_on_a_thousandth_is_no_new_unit(new_gateway):
    values = [*counting(197.8, 12), *counting(0.2, 25)]
    hours = new_gateway(COUNTER).replay(*every(600, "kwh", values))
    assert column(hours, "energy_kwh")[-3:] == approx([1.2] * 3)
    assert max(column(hours, "energy_kwh")) == approx(1.2)


@pytest.mark.parametrize(
    ("silence_s", "rise_kwh"),
    [(1200, 2.9), (600, 8), (48 * 3600, 648)],
    ids=["a power cut adds yesterday", "so does a short one", "another meter"],
)
def test_an_offset_is_a_gap(new_gateway, silence_s, rise_kwh):
    gateway = new_gateway(COUNTER)
    hours = gateway.replay(
        *every(600, "kwh", counting(800, 19)),
        *every(600, "kwh", counting(803.6 + rise_kwh, 19), 10_800 + silence_s),
    )
    assert gateway.total_kwh() == approx(7.2)
    assert "reset" in column(hours, "flags")


def test_one_silence_does_not_excuse_an_offset_after_the_next(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(
        *every(600, "kwh", counting(800, 19)),
        (18_000, "kwh", 803.6),
        *every(600, "kwh", counting(819, 19), 20_400),
    )
    assert gateway.total_kwh() == approx(7.2)


@pytest.mark.parametrize(
    ("between_kwh", "samples", "kwh"),
    [(801, 7, 7.2), (740, 7, 7.2), (900, 7, 7.2), (740, 5, 10.2), (0, 7, 10.2)],
    ids=["a step back", "a lower meter", "a higher meter", "a glitch", "no value"],
)
def test_two_offsets_with_an_idle_pump_between_are_no_glitch(
    new_gateway, between_kwh, samples, kwh
):
    gateway = new_gateway(COUNTER)
    gateway.replay(
        *every(600, "kwh", [*counting(800, 19), *[between_kwh] * samples]),
        *every(600, "kwh", counting(806.6, 19), 18_000),
    )
    assert gateway.total_kwh() == approx(kwh)


def test_a_backup_heaters_first_run_is_no_offset(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*every(600, "kwh", [*counting(800, 19), *counting(805.3, 19)]))
    assert gateway.total_kwh() == approx(7.2 + 1.7)


def test_a_step_back_loses_only_the_step_in_which_it_came(new_gateway):
    gateway = new_gateway(COUNTER)
    hours = gateway.replay(*every(600, "kwh", [*counting(800, 7), *counting(800.7, 12)]))
    assert column(hours, "energy_kwh") == approx([1.2, 1, 1.2])
    assert column(hours, "coverage") == approx([1, 5 / 6, 1], abs=1e-6)
    assert column(hours, "flags") == ["", "reset", ""]


RUN_W = [2001, 1999] * 6


def test_the_idle_hours_of_power_that_is_sent_on_change(new_gateway, monkeypatch):
    gateway = new_gateway(POWER)
    hours = gateway.replay(*every(300, "w", [*RUN_W, 0]), *every(300, "w", [*RUN_W, 0], 8 * 3600))
    assert column(hours, "energy_kwh") == approx([2, *[0] * 7, 2])
    assert set(column(hours, "coverage")) == {1}
    assert "stale" not in status_text(gateway, monkeypatch, 16 * 3600)


@pytest.mark.parametrize(
    ("ending", "back_h", "back_w"),
    [([(3900, "w", 0)], 8, 2000), ([(3700, "up", "offline")], 8, 2000), ([], 28, 0), ([], 4400, 9)],
    ids=["it repeats its zero", "offline", "it comes back unchanged", "over half a year"],
)
def test_other_silences_after_a_zero_are_gaps(new_gateway, ending, back_h, back_w):
    gateway = new_gateway(POWER | UP)
    hours = gateway.replay(*every(300, "w", [*RUN_W, 0]), *ending, (3600 * back_h, "w", back_w))
    assert len(hours) == 2


@pytest.mark.parametrize("ahead_s", [0, 90])
def test_offline_ends_the_hold_of_power_with_times(new_gateway, ahead_s):
    gateway = new_gateway(POWER | STAMPED | UP | {"hold": "1h"})
    samples = [(s, "w", {"ts": T0 + s + ahead_s, "v": 3600}) for s in range(0, 601, 60)]
    gateway.replay(*samples, (660, "up", "offline"), (9000, "w", {"ts": T0 + 9000, "v": 0}))
    assert gateway.total_kwh() == approx(0.6 if ahead_s else 0.66)


@pytest.mark.parametrize(
    ("value_c", "length_h", "then_c", "stalled"),
    [(4, 23, 5, True), (4, 14, 5, False), (4.5, 14, 5, True), (4, 4, 7, True), (4.5, 4, 5, False)],
)
def test_a_sensor_that_stalls(new_gateway, monkeypatch, value_c, length_h, then_c, stalled):
    gateway = new_gateway(OUTDOOR)
    hours = gateway.replay(*every(600, "out", [value_c] * 6 * length_h + [then_c]))
    assert column(hours, "flags") == ["frozen" * stalled] * length_h + [""]
    assert ("out: stalls" in status_text(gateway, monkeypatch, 3600 * length_h)) == stalled


@pytest.mark.parametrize(
    ("length_h", "silence_h", "stalled"), [(11, 6, True), (7, 2, False), (5, 24, False)]
)
def test_a_stall_may_go_on_during_a_silence(new_gateway, length_h, silence_h, stalled):
    hours = new_gateway(OUTDOOR).replay(
        *every(600, "out", [4.5] * 6 * length_h), (3600 * (length_h + silence_h), "out", 8)
    )
    assert column(hours, "flags") == ["frozen" * stalled] * length_h + [""]
