import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import hours as stored_hours
from heatcast.gateway.store.database import Database
from support import T0
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, STAMPED, Gateway, column


def stamped(topic, after_s, value, arrival_s=90_000):
    return arrival_s, topic, {"ts": T0 + after_s, "v": value}


def test_power_is_weighted_by_time_and_split_at_the_hour(new_gateway):
    hours = new_gateway(POWER).replay(
        (3000, "w", 1200), (3300, "w", 6000), (3900, "w", 0), (4500, "w", 0)
    )
    assert column(hours, "energy_kwh") == approx([0.1 + 0.5, 0.5])
    assert column(hours, "coverage") == approx([1 / 6, 1 / 4], abs=1e-6)


def test_the_peak_is_the_highest_quarter_hour(new_gateway):
    watts = [1000] * 15 + [9000] * 5 + [0] * 10 + [2000] * 31
    (hour,) = new_gateway(POWER).replay(*((60 * n, "w", w) for n, w in enumerate(watts)))
    assert (hour["energy_kwh"], hour["peak_15min_kw"], hour["coverage"]) == (2, 3, 1)


def test_a_gap_is_not_a_zero(new_gateway):
    minutes = [*range(51), *range(180, 241)]
    hours = new_gateway(POWER).replay(*((60 * minute, "w", 1000) for minute in minutes))
    assert column(hours, "time") == ["2026-01-12T00:00:00Z", "2026-01-12T03:00:00Z"]
    assert column(hours, "energy_kwh") == [1, 1]  # the last value held for ten minutes


def test_channel_statistics(new_gateway):
    gateway = new_gateway(
        {"signal": "flow_temp", "topic": "f"}, {"signal": "defrost", "topic": "d"}
    )
    flow = [(n, "f", value) for n, value in enumerate([2, 4, 4, 4, 5, 5, 7, 9])]
    (hour,) = gateway.replay(*flow, (9, "d", "ON"), (10, "d", "off"))
    assert [hour[f"flow_temp{part}_c"] for part in ("", "_min", "_max", "_sd")] == [5, 2, 9, 2]
    assert hour["defrost"] == 0.5


def test_late_intervals_land_in_their_own_hour_and_repeats_count_once(new_gateway):
    gateway = new_gateway(ENERGY | {"interval": "15m"}, OUTDOOR | STAMPED)
    year_s = 365 * 86400
    messages = [stamped("e", 0, 1), stamped("e", 900 - year_s, 2), stamped("out", -year_s, 5)]
    gateway.replay(*messages, stamped("e", 0, 1))
    hours = gateway.replay(*messages, stamped("out", 60 - year_s, 7))
    assert column(hours, "time") == ["2025-01-12T00:00:00Z", "2026-01-12T00:00:00Z"]
    assert column(hours, "energy_kwh") == [2, 1]
    assert column(hours, "coverage") == [0.25, 0.25]
    assert hours[0]["outdoor_temp_c"] == 6


def test_jitter_in_interval_stamps_loses_no_energy(new_gateway):
    gateway = new_gateway(ENERGY | {"interval": "5m"})
    gateway.replay(*(stamped("e", 300 * n + 20 * (n % 2), 1) for n in range(24)))
    assert gateway.total_kwh() == approx(24)


def test_an_interval_without_a_stamp_ended_when_it_arrived(new_gateway):
    source = {"signal": "energy", "topic": "e", "unit": "Wh", "interval": "1h"}
    (hour,) = new_gateway(source).replay((3600, "e", 500))
    assert (hour["time"], hour["energy_kwh"], hour["peak_15min_kw"]) == (
        "2026-01-12T00:00:00Z",
        0.5,
        None,
    )


@pytest.mark.parametrize(
    ("source", "values"), [(POWER, [1200] * 13), (COUNTER, [n / 10 for n in range(13)])]
)
def test_stamped_samples_are_ordered_within_the_window(new_gateway, source, values):
    order = [0, 2, 1, 1, 3, 5, 4, 6, 7, 9, 10, 11, 12, 8]
    gateway = new_gateway(source | STAMPED)
    (hour,) = gateway.replay(*(stamped(source["topic"], 300 * n, values[n]) for n in order))
    assert hour["energy_kwh"] == approx(1.2)
    assert gateway.skipped() == {"repeated": 1, "too late": 1}


def test_a_sample_from_the_future_does_not_lock_the_others_out(new_gateway):
    live = [stamped("w", 60 * n, 1000, arrival_s=60 * n) for n in range(61)]
    gateway = new_gateway(POWER | STAMPED)
    gateway.replay(*live[:5], stamped("w", 80_000, 9000, arrival_s=250), *live[5:])
    assert (gateway.total_kwh(), gateway.skipped()) == (approx(1), {})


def test_a_corrected_scale_replaces_what_it_is_replayed_over(new_gateway):
    gateway, messages = new_gateway(POWER), [(60 * n, "w", 1000) for n in range(61)]
    gateway.replay(*messages)
    gateway.configure(POWER | {"scale": 3})
    assert column(gateway.replay(*messages), "energy_kwh") == [3]


def test_replaying_twice_or_in_parts_gives_the_same_hours(new_gateway):
    messages = [(60 * n, "kwh", 100 + n / 50) for n in range(200)]
    whole, parts = new_gateway(COUNTER), new_gateway(COUNTER)
    expected = whole.replay(*messages)
    parts.replay(*messages[:77])
    assert parts.replay(*messages[77:]) == expected
    assert whole.replay(*messages) == expected


@pytest.mark.parametrize(
    "tst", ["2026-01-12T08:19:15.824913Z+0100", "2026-01-12T08:19:15.824913+0100"]
)
def test_both_mosquitto_time_formats(new_gateway, tst):
    gateway = new_gateway(OUTDOOR)
    line = f'{{"tst":"{tst}","topic":"out","qos":0,"retain":0,"payloadlen":1,"payload":"3"}}\n'
    (gateway.folder / "c").write_text(f"not json\n\n{line}")
    assert "1 reading stored, 0 skipped, 1 unreadable" in gateway.cli(
        "replay", gateway.folder / "c"
    )
    assert column(gateway.hours(), "time") == ["2026-01-12T07:00:00Z"]


@given(
    st.lists(st.tuples(st.floats(0.3, 590), st.floats(0, 9000)), min_size=2, max_size=40),
    st.integers(),
)
def test_saves_and_restarts_change_nothing(tmp_path_factory, steps, seed):
    """Against plain sums, with the pipeline saved and rebuilt at random points."""
    sources = (POWER | STAMPED, {"signal": "watts", "topic": "w", "field": "v"})
    config, rng = Gateway(tmp_path_factory.mktemp("g"), *sources).config, random.Random(seed)
    with Database(None) as database:
        pipeline, time_s, by_hour = Pipeline(config, database), T0, {}
        for length_s, watts in steps:
            pipeline.handle("w", f'{{"ts": {time_s}, "v": {watts}}}'.encode(), time_s)
            by_hour.setdefault(time_s // 3600 * 3600, []).append(watts)
            if rng.random() < 0.4:
                pipeline.save(time_s)
                pipeline = Pipeline(config, database) if rng.random() < 0.5 else pipeline
            time_s += length_s
        pipeline.save(time_s)
        hours = dict(stored_hours.details(database, "p1", 1e6))
    held_s = sum(length_s for length_s, _ in steps[:-1])
    assert sum(hour.covered_s for hour in hours.values()) == approx(held_s, abs=1.01)
    expected_kwh = sum(length_s * watts for length_s, watts in steps[:-1]) / 3.6e6
    assert sum(hour.energy_kwh for hour in hours.values()) == approx(expected_kwh, abs=0.003)
    for start_s, values in by_hour.items():
        channel = hours[start_s].channels["watts"]
        assert (channel.mean, channel.sd) == approx(
            (statistics.mean(values), statistics.pstdev(values)), abs=1e-6
        )
