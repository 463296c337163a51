from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from heatcast.core.aggregates import Mark, Span
from heatcast.readings.counter import CounterState

MAX_KW = 50
STEPS_S = st.sampled_from([0, 0.001, 1, 10, 60, 300, 3600, 90_000, -3000, 1e7])


def booked(samples):
    state = CounterState()
    return [
        span for time_s, kwh in samples for span in state.add(time_s, kwh, MAX_KW)
    ] + state.finish(MAX_KW)


@settings(max_examples=500)
@given(
    st.lists(st.tuples(STEPS_S, st.floats(0, 3) | st.floats(0, 1e6) | st.sampled_from([0, 1, 2])))
)
def test_no_sequence_books_negative_or_impossible_energy(steps):
    times_s = accumulate(step_s for step_s, _ in steps)
    spans = booked(zip(times_s, (kwh for _, kwh in steps), strict=True))
    assert all(0 <= span.kwh <= MAX_KW * (span.end_s - span.start_s) / 3600 for span in spans)
    if all(step_s >= 0 for step_s, _ in steps):
        assert all(earlier.end_s <= later.start_s for earlier, later in pairwise(spans))


ERRORS_KWH = st.sampled_from([-1000, -30, -1, -0.02, 0.02, 0.3, 4, 40, 9000])
GLITCHES = st.lists(st.tuples(ERRORS_KWH, st.integers(1, 5), st.booleans()), min_size=1, max_size=4)


@settings(max_examples=500)
@given(st.sampled_from([10, 60, 300, 3600]), GLITCHES, st.randoms(use_true_random=False))
def test_glitches_of_any_size_and_direction_leave_the_total_alone(step_s, glitches, rng):
    """Each lasts up to five samples, and either sticks at one value or keeps counting."""
    count = 15 * (len(glitches) + 1)
    true_kwh = list(
        accumulate([1000] + [rng.choice([0, 1, 4]) * step_s / 3600 for _ in range(count)])
    )
    seen_kwh = list(true_kwh)
    for number, (error_kwh, length, sticks) in enumerate(glitches):
        first = 15 * number + 8
        for index in range(first, first + length):
            seen_kwh[index] = true_kwh[first if sticks else index] + error_kwh
    spans = booked((step_s * index, kwh) for index, kwh in enumerate(seen_kwh))
    assert sum(span.kwh for span in spans) == approx(true_kwh[-1] - true_kwh[0], abs=1e-6)


def test_memory_is_bounded_under_a_flood():
    state = CounterState()
    for number in range(5000):
        state.add(number / 100, 100 * (number < 2500) + number / 1e5, MAX_KW)
        assert len(state.accepted) + len(state.rival) < 1100


def every(step_s, values_kwh, first_s=0):
    return [(first_s + step_s * number, kwh) for number, kwh in enumerate(values_kwh)]


def fed(samples):
    """The spans that the samples themselves make firm."""
    state = CounterState()
    return [span for sample in samples for span in state.add(*sample, MAX_KW)]


def test_a_rise_is_known_at_its_end_and_marked_by_its_length_and_size():
    assert booked([(0, 1), (60, 1.5), (1260, 1.53125), (8460, 3.53125)]) == [
        Span(0, 60, 0.5, 60, Mark.STEPPED),
        Span(60, 1260, 0.03125, 1260, Mark.COARSE),
        Span(1260, 8460, 2, 8460, Mark.COARSE | Mark.SPREAD),
    ]


@pytest.mark.parametrize(
    ("step_s", "samples", "firm"),
    [(3600, 7, 0), (3600, 8, 1), (60, 16, 0), (60, 17, 1), (1, 100, 0), (1, 101, 1)],
)
def test_a_step_is_firm_after_six_samples_and_15_minutes_or_under_a_flood(step_s, samples, firm):
    assert len(fed(every(step_s, [5] * samples))) == firm


@pytest.mark.parametrize(
    ("step_s", "samples", "believed"),
    [
        (60, 30, False),
        (60, 31, True),
        (900, 6, False),
        (900, 7, True),
        (1, 100, False),
        (1, 101, True),
    ],
)
def test_a_reset_is_believed_after_seven_samples_and_30_minutes(step_s, samples, believed):
    since = every(step_s, [n / 1000 for n in range(samples)], first_s=60)
    assert fed([(0, 500), *since]) == ([Span(60, 60, 0, 60, Mark.RESET)] if believed else [])


@pytest.mark.parametrize(("first_kwh", "start_s", "kwh"), [(1, 0, 1), (1.25, 600, 0), (0, 600, 0)])
def test_the_first_value_after_a_reset_counts_if_it_is_a_usual_step(first_kwh, start_s, kwh):
    reset, rise = booked(every(600, [500, first_kwh, first_kwh + 0.5]))
    assert reset == Span(start_s, 600, kwh, 600, Mark.RESET)
    assert rise.kwh == 0.5


@pytest.mark.parametrize(("silence_s", "kwh"), [(92 * 86400, 100), (92 * 86400 + 1, 0), (-1, 0)])
def test_a_silence_is_bridged_for_92_days(silence_s, kwh):
    assert sum(span.kwh for span in booked([(0, 1), (silence_s, 101)])) == kwh


@pytest.mark.parametrize(
    ("start_kwh", "rise_kwh", "later_kw", "is_leap"),
    [
        (7, 30, 1, False),  # over two hours, this is 30% of MAX_KW
        (7, 31, 1, True),
        (7, 32, 4, False),  # four times the later pace
        (7, 33, 4, True),
        (0, 2, 0.125, False),
        (0, 3, 0.125, True),
        (0, 3, 0, False),  # there is no pace to compare it with
    ],
)
def test_what_counts_as_a_leap(start_kwh, rise_kwh, later_kw, is_leap):
    end_kwh = start_kwh + rise_kwh
    first, _ = booked([(0, start_kwh), (7200, end_kwh), (10800, end_kwh + later_kw)])
    assert (first.kwh, bool(first.marks & Mark.RESET)) == (0 if is_leap else rise_kwh, is_leap)


def test_a_fast_pace_before_a_silence_shows_that_its_rise_is_no_leap():
    assert [span.kwh for span in booked([(0, 1), (1800, 3.5), (9000, 43.5)])] == [2.5, 40]
    assert [span.kwh for span in booked([(0, 1), (1800, 3.5), (9000, 44)])] == [2.5, 0]


def test_misfits_are_counted_in_a_row_and_not_within_a_burst():
    state, counts = CounterState(), []
    for sample in [(0, 1), (10, 100), (11, 200), (11.5, 300), (20, 400), (30, 1)]:
        state.add(*sample, MAX_KW)
        counts.append(state.misfits)
    assert counts == [0, 1, 2, 2, 3, 0]


@pytest.mark.parametrize(
    ("values_kwh", "kwh"),
    [
        ([500, 400, 400.5, 401], 1),  # another meter, which starts lower
        ([1, 0.375, 0.625, 0.875, 1.125], 1.125),  # a reset that soon passes the old count
        ([1, 0, 1.5], 0.5),  # one dip to zero shows no pace of its own
    ],
)
def test_a_drop_is_a_reset_only_if_it_keeps_counting(values_kwh, kwh):
    assert sum(span.kwh for span in booked(every(600, values_kwh))) == kwh


def test_it_takes_two_samples_to_outvote_one():
    state = CounterState()
    for sample in every(600, [10, 12, 11]):
        state.add(*sample, MAX_KW)
    assert state.accepted == [(0, 10), (600, 12)]
    state.add(1800, 11.5, MAX_KW)
    assert state.accepted == [(0, 10), (1200, 11), (1800, 11.5)]


def of_today(step_s, days_kwh):
    """Return the samples of a counter of whole kWh, which counts from noon and is 0 at midnight."""
    return [
        (86400 * day + time_s, min(max((time_s - 39_600) // 3600, 0), kwh))
        for day, kwh in enumerate(days_kwh)
        for time_s in range(0, 86400, step_s)
    ]


@pytest.mark.parametrize("step_s", [30, 900, 3600])
@pytest.mark.parametrize("days_kwh", [[1, 1, 1], [9, 1, 2, 9], [2, 0, 1, 1]], ids=str)
def test_a_daily_counter_of_whole_kwh_keeps_each_day(step_s, days_kwh):
    spans = booked(of_today(step_s, days_kwh))
    assert sum(span.kwh for span in spans) == sum(days_kwh)
    assert not any(span.marks & (Mark.SPREAD | Mark.RESTARTING) for span in spans)


def test_a_daily_counter_that_stays_at_0_is_idle_and_any_other_has_no_value():
    def covered_h(samples):
        return sum(span.end_s - span.start_s for span in booked(samples)) / 3600

    assert covered_h(of_today(3600, [3, 3, 3, 0, 0, 0])) == 6 * 24 - 4  # less the nights' resets
    assert covered_h(every(3600, [500, 501, *[0] * 100])) == 1
