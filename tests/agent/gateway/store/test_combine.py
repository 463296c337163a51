import math

import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.aggregates import ChannelHour, EnergyHour, Mark, Span
from heatcast.gateway.store.combine import combine
from heatcast.gateway.store.streams import Role

COUNTER = Role("counter", "meter", rank=0, parts=1, optional=False)
POWER = Role("power", "controller", rank=1, parts=1, optional=False)
PHASE = Role("power", "phases", rank=1, parts=2, optional=False)
SPEED = Role("compressor_speed", "speed", rank=2, parts=1, optional=False)
OUTDOOR = Role("outdoor_temp", "outdoor", rank=3, parts=1, optional=False)


def energy(kwh, minutes=60, marks=0):
    """Drawn evenly from the start of the hour."""
    hour = EnergyHour()
    hour.book(0, Span(0, 60 * minutes, kwh, known_s=0, marks=marks))
    return hour


def channel(mean, frozen=False):
    return ChannelHour(count=1, mean=mean, frozen=frozen)


def combined(*streams, max_kw=50, before_s=math.inf):
    roles, hours = (dict(enumerate(column)) for column in zip(*streams, strict=True))
    return combine(hours, roles, max_kw, before_s)


def test_phases_add_up_and_so_do_their_quarters():
    first, second = energy(0), energy(0)
    first.quarters_kwh, second.quarters_kwh = [1, 0, 0.75, 0], [0, 1, 0.75, 0]
    hour = combined((PHASE, first), (PHASE, second))
    assert (hour.energy_kwh, hour.covered_s, hour.peak_kw) == (3.5, 3600, 4 * 1.5)


def test_a_sum_is_known_only_as_long_as_its_shortest_part():
    hour = combined((PHASE, energy(2)), (PHASE, energy(0.25, minutes=15)))
    assert (hour.energy_kwh, hour.covered_s) == (approx(2 / 4 + 0.25), 900)


def test_a_missing_phase_makes_a_gap():
    hour = combined((PHASE, energy(2)))
    assert (hour.energy_kwh, hour.covered_s, hour.peak_kw) == (0, 0, None)


def test_an_optional_part_adds_energy_and_costs_no_coverage():
    hour = combined((POWER, energy(2)), (POWER._replace(optional=True), energy(0.5, minutes=10)))
    assert (hour.energy_kwh, hour.covered_s) == (approx(2.5), 3600)


@pytest.mark.parametrize(("counter_minutes", "kwh"), [(60, 1), (48, 1), (47, 1.2)])
def test_the_better_source_wins_with_four_fifths_of_the_coverage(counter_minutes, kwh):
    hour = combined((POWER, energy(1.2)), (COUNTER, energy(1, counter_minutes)))
    assert (hour.energy_kwh, hour.marks) == (approx(kwh), 0)


@pytest.mark.parametrize(
    ("counter", "power", "kwh", "marks"),
    [
        (energy(0), energy(0.2), 0.2, Mark.DISPUTED),
        (energy(0.004), energy(0.2), 0.2, Mark.DISPUTED),
        (energy(0.006), energy(0.2), 0.006, 0),
        (energy(0), energy(0.09), 0, 0),
        (energy(0, minutes=30), energy(0.2), 0.2, 0),
        (energy(0), energy(0.2, marks=Mark.SPREAD), 0, 0),
        (energy(0, marks=Mark.STEPPED), energy(0.2), 0, Mark.STEPPED),
        (energy(0, marks=Mark.IMPORTED), energy(0.2), 0, Mark.IMPORTED),
    ],
    ids=["zero", "4 W", "6 W", "standby", "other time", "spread", "stepped", "imported"],
)
def test_a_zero_gives_way_only_to_clear_evidence(counter, power, kwh, marks):
    hour = combined((COUNTER, counter), (POWER, power))
    assert (hour.energy_kwh, hour.marks) == (approx(kwh), marks)


@pytest.mark.parametrize(
    ("role", "minutes", "speed", "marks"),
    [
        (POWER, 5, 10, Mark.SUSPECT),
        (POWER, 5, 9, 0),
        (COUNTER, 15, 40, Mark.SUSPECT),
        (COUNTER, 14, 40, 0),
    ],
)
def test_a_zero_is_suspect_while_the_compressor_runs(role, minutes, speed, marks):
    assert combined((role, energy(0, minutes)), (SPEED, channel(speed))).marks == marks


def test_energy_and_peak_are_capped_at_max_kw():
    hour = combined((POWER, energy(9, minutes=30)), max_kw=10)
    assert (hour.energy_kwh, hour.peak_kw) == (5, 10)


def test_coarse_readings_give_no_peak():
    assert combined((COUNTER, energy(1, marks=Mark.COARSE))).peak_kw is None


@pytest.mark.parametrize(("before_s", "kwh", "covered_s"), [(4500, 1, 2700), (4501, 3, 3600)])
def test_a_look_at_the_past_leaves_out_what_came_to_light_later(before_s, kwh, covered_s):
    counter = energy(1, minutes=45)
    counter.book(0, Span(2700, 4500, kwh=4, known_s=4500))  # half of it lies in this hour
    hour = combined((COUNTER, counter), before_s=before_s)
    assert (hour.energy_kwh, hour.covered_s, hour.known_s) == (approx(kwh), covered_s, 4500)


@pytest.mark.parametrize(
    ("first_frozen", "second_frozen", "temp_c"),
    [(False, False, 1), (True, False, 2), (True, True, None)],
)
def test_the_first_sensor_that_is_not_frozen_is_used(first_frozen, second_frozen, temp_c):
    second = (OUTDOOR._replace(rank=4), channel(2, second_frozen))
    assert combined(second, (OUTDOOR, channel(1, first_frozen))).temp_c == temp_c
