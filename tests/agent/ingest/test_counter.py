from itertools import accumulate, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from heatcast.ingest.counter import CounterState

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
