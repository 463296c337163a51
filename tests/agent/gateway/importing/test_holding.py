"""Values that are written only on change, and Home Assistant's statistics."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from support import T0, at
from support.imports import Store, series

HOUR = 3600
CHANGES_S = np.cumsum([60, 1300, 2100, 1700, 2900, 1500, 2400])  # the last is at 03:19
FALLING_C = 5 - np.arange(7) / 2


@pytest.mark.parametrize(
    ("silence_h", "next_c", "held"),
    [(5, 1.5, True), (5, -3, False), (30, 1.5, False)],
    ids=["steady", "changes were missed", "too long"],
)
def test_a_temperature_that_is_written_on_change(silence_h, next_c, held):
    store = Store()
    time_s = [*CHANGES_S, CHANGES_S[-1] + silence_h * HOUR]
    store.load(series("outdoor_temp", time_s, [*FALLING_C, next_c]))
    assert [store.temps_c().get(hour) for hour in range(4, 8)] == [2 if held else None] * 4


@pytest.mark.parametrize("step_s", [60, HOUR])
def test_missing_rows_of_a_regular_temperature_stay_gaps(step_s):
    store = Store()
    rows = np.array([0, 1, 2, 3, 5, 6, 8, 9, 10, 11] if step_s == HOUR else range(690))
    time_s = [*(step_s * rows), 15 * HOUR]
    store.load(series("outdoor_temp", time_s, np.arange(len(time_s)) / 100))
    assert store.temps_c().keys() == {time // HOUR for time in time_s}


def test_power_that_is_written_on_change_holds_while_idle():
    starts_s = np.array([0, 4, 7, 12, 15, 21, 60]) * HOUR  # the last is after an outage
    time_s = np.ravel([(start, start + 500, start + 1800) for start in starts_s])
    store = Store()
    store.load(series("power:W", time_s, [2001, 2000, 0] * 7))
    assert [row[1] for hour, row in store.rows().items() if hour < 21] == [HOUR] * 21
    assert not store.rows().keys() & set(range(22, 60))
    assert sum(store.kwh().values()) == approx(7, abs=0.01)


def test_an_outage_of_an_idle_pumps_regular_log_stays_a_gap():
    time_s = 60 * np.r_[0:120, 480:600]
    store = Store()
    store.load(series("power:W", time_s, 20 + np.arange(240) % 7))
    assert list(store.kwh()) == [0, 1, 8, 9]


def download(target, statistics, changes, first_s, at_end, **given):
    """Statistics for the hours from 0, and a change every ten minutes from 03:10."""
    # The download has no statistics from after its first change.
    stamps_s = (HOUR * (np.arange(len(statistics)) + at_end))[: 4 - at_end]
    time_s = [*stamps_s, *(3 * HOUR + 600.25 + 600 * np.arange(len(changes)))]
    values = [*statistics[: len(stamps_s)], *changes]
    store = Store()
    rows = series(target, time_s, values, [2], first_s, from_home_assistant=True, **given)
    store.load(rows)
    return store, rows.notes


@pytest.mark.parametrize("first_s", [at("2025-01-12"), T0], ids=["2025", "2026"])
@pytest.mark.parametrize("at_end", [False, True])
def test_a_counters_seam_shows_how_its_statistics_are_stamped(first_s, at_end):
    changes = 104 + np.arange(1, 13)
    store, notes = download("counter:kWh", [100, 101, 104, 110], changes, first_s, at_end)
    assert (store.kwh(first_s), notes) == (approx({1: 1, 2: 3, 3: 6, 4: 6}, abs=0.01), [])


@pytest.mark.parametrize(
    ("first_s", "at_end", "given"),
    [(at("2025-01-12"), False, False), (T0, True, False), (at("2025-01-12"), True, True)],
)
def test_means_go_by_the_date_or_by_the_users_word(first_s, at_end, given):
    store, notes = download("power:kW", [1, 2, 3, 4], [4] * 7, first_s, at_end, stamps_end=given)
    assert [store.kwh(first_s)[hour] for hour in range(3)] == approx([1, 2, 3])
    assert any("--stamps end" in note for note in notes) != at_end


def test_a_missing_statistic_is_a_gap_unless_it_was_left_out_as_a_repeat():
    store = Store()
    hours, kw = np.array([1, 2, 3, 4, 7, 8, 11, 12]), [1, 2, 1, 2, 0, 0, 1, 2]
    store.load(series("power:kW", HOUR * hours, kw, from_home_assistant=True))
    assert list(store.kwh()) == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]
