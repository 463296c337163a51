"""Several imports for one pump."""

from itertools import permutations

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.aggregates import Mark
from heatcast.core.errors import InputFileError
from support.gateway import POWER, column
from support.imports import Store, series

HOUR, DAY = 3600, 86400


def counter(time_s, offset_kwh=1000):
    """2 kW throughout."""
    return series("counter:kWh", time_s, offset_kwh + 2 * np.asarray(time_s) / HOUR)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize("step_s", [DAY, HOUR, 7 * 60])
def test_counter_files_join_in_any_order(order, step_s):
    time_s = step_s * np.arange(60)
    kwh = 1000 + np.cumsum(np.random.default_rng(1).uniform(1, 2, 60)) * step_s / HOUR
    files = [series("counter:kWh", time_s[i : i + 20], kwh[i : i + 20]) for i in (0, 20, 40)]
    store, whole = Store(), Store()
    whole.load(series("counter:kWh", time_s, kwh))
    for number in order:
        store.load(files[number])
    assert store.kwh() == approx(whole.kwh(), abs=1e-9 if step_s >= HOUR else 0.05)
    assert [row[1] for row in store.rows().values()] == [row[1] for row in whole.rows().values()]
    assert [store.load(file).hours_stored for file in files] == [0, 0, 0]


@pytest.mark.parametrize(
    ("offset_kwh", "first_day"), [(0, 6), (1800, 6), (1000, 100)], ids=["reset", "leap", "far"]
)
def test_counter_files_that_do_not_continue_leave_a_gap(offset_kwh, first_day):
    store = Store()
    store.load(counter(DAY * np.arange(6)))
    store.load(counter(DAY * (first_day + np.arange(6)), offset_kwh))
    assert sum(store.kwh().values()) == approx(10 * 48)


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_overwrites_joins_too_but_only_in_hours_that_are_free(order):
    store = Store()
    store.load(series("energy:kWh", HOUR * np.array([130, 131]), 5))
    for days in [np.arange(6), np.arange(6, 12)][::order]:
        store.load(counter(DAY * days), overwrite=True)
    assert list(store.kwh().values()) == approx([2] * 130 + [5] * 2 + [2] * 132)


def test_an_end_goes_with_its_hours():
    store = Store()
    store.load(counter(DAY * np.arange(6)))
    last_day_s = store.database.integer("SELECT max(start_s) FROM hour") - DAY
    for table in ("stream_hour", "hour"):
        store.database.query(f"DELETE FROM {table} WHERE start_s > ?", last_day_s)
    store.load(counter(DAY * np.arange(6, 12)))
    assert sum(store.kwh().values()) == approx(9 * 48)


def test_any_file_replaces_the_rise_between_two_others():
    store = Store()
    store.load(counter(HOUR * np.arange(5)))
    store.load(counter(HOUR * np.arange(6, 11)))
    store.load(series("energy:kWh", HOUR * np.array([4, 5]), [3, 1]))
    assert [store.kwh()[hour] for hour in range(3, 7)] == approx([2, 3, 1, 2])


@pytest.mark.parametrize("overlap", [0, 3, 25])
@pytest.mark.parametrize("order", [1, -1])
def test_files_that_meet_or_overlap_within_an_hour(overlap, order):
    time_s, kw = 60 * np.arange(180), 1 + np.arange(180) / 100
    store, whole = Store(), Store()
    whole.load(series("power:kW", time_s, kw))
    for part in [slice(80 + overlap), slice(80, None)][::order]:
        store.load(series("power:kW", time_s[part], kw[part]))
    assert store.kwh() == approx(whole.kwh(), abs=0.002)


def test_temperatures_that_meet_within_an_hour():
    store = Store()
    store.load(series("outdoor_temp", [0, 600], [1, 2]))
    store.load(series("outdoor_temp", [1200, 1800], [3, 6]))
    assert store.temps_c() == {0: 3}


@pytest.mark.parametrize("signal", ["over", "changeover"])
@pytest.mark.parametrize("overwritten", [False, True])
def test_a_channel_is_compared_whatever_its_name(signal, overwritten):
    store = Store()
    store.load(series(signal, [0, HOUR], 1), overwrite=overwritten)
    with pytest.raises(InputFileError, match=f"gave other {signal}"):
        store.load(series(signal, [0, HOUR], 5))


HOURS = HOUR * np.arange(72)
HOURLY_KWH = 1 + np.arange(72) % 3


@pytest.mark.parametrize(
    "other",
    [
        series("energy:kWh", HOURS, 1.05 * HOURLY_KWH),
        series("energy:kWh", HOURS, HOURLY_KWH + (HOURS == 0)),
        series("power:kW", HOURS, 5),
        series("energy:kWh", DAY * np.arange(3), 30),
        series("outdoor_temp", HOURS, -4),
    ],
    ids=["another phase", "one hour", "another signal", "daily", "temperature"],
)
@pytest.mark.parametrize("overwritten", [False, True])
def test_a_file_that_disagrees_fails_until_it_overwrites(other, overwritten):
    store = Store()
    first = series("energy:kWh", HOURS, HOURLY_KWH), series("outdoor_temp", HOURS, 1)
    store.load(*first, overwrite=overwritten)
    before = store.rows()
    with pytest.raises(InputFileError, match=r"--overwrite.*--sum"):
        store.load(other)
    assert store.rows() == before
    store.load(other, overwrite=True)
    assert store.rows() != before


@pytest.mark.parametrize(
    "other",
    [
        series("energy:Wh", HOURS, 1000 * HOURLY_KWH + 1),
        series("counter:kWh", HOURS, 50 + np.cumsum(HOURLY_KWH) - HOURLY_KWH),
        series("energy:kWh", DAY * np.arange(3), 48),
    ],
    ids=["rounded", "as a counter", "daily"],
)
def test_a_file_that_agrees_changes_no_energy(other):
    store = Store()
    store.load(series("energy:kWh", HOURS, HOURLY_KWH))
    store.load(other)
    assert list(store.kwh().values()) == approx(HOURLY_KWH)
    assert not any(row[2] & Mark.SPREAD for row in store.rows().values())


@pytest.mark.parametrize(("live_minutes", "kwh"), [(5, 2), (60, 1)])
def test_a_whole_hour_beats_a_few_live_minutes_but_not_a_live_hour(new_gateway, live_minutes, kwh):
    gateway = new_gateway(POWER)
    gateway.replay(*((60 * minute, "w", 1000) for minute in range(live_minutes + 1)))
    store = Store(gateway.folder / "state")
    store.load(series("energy:kWh", [0, HOUR], 2))
    assert column(gateway.hours(), "energy_kwh") == [kwh, 2]
