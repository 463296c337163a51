import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatcast.config.load import load_config
from heatcast.ingest.pipeline import Pipeline
from heatcast.store.database import Database
from support import T0, at
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, STAMPED, Gateway, column


@pytest.mark.parametrize(
    ("source", "payload", "expected_c"),
    [
        ({}, " -3.5\n", -3.5),
        ({}, '"4"', 4),
        ({"unit": "°F"}, "41", 5),
        ({"scale": 0.1}, "123", 12.3),
        ({"field": "R1T-Outdoor air temp."}, {"R1T-Outdoor air temp.": -1.5}, -1.5),
        ({"field": ["a", "b", 1]}, {"a": {"b": [1, "2"]}}, 2),
        ({"field": "t"}, [{"t": 7}], 7),
        ({"field": "t"}, '{"other": NaN, "t": 7}', 7),
        ({"field": 2}, "36.5;31.0;-4;-;on", -4),
    ],
)
def test_values(new_gateway, source, payload, expected_c):
    (hour,) = new_gateway(OUTDOOR | source).replay((0, "out", payload))
    assert hour["outdoor_temp_c"] == pytest.approx(expected_c)
    assert (hour["energy_kwh"], hour["coverage"]) == (None, 0)


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ("unavailable", "device has no value"),
        ("", "device has no value"),
        ("nan", "device has no value"),
        ("inf", "malformed"),
        ("1,5", "malformed"),
        ('{"a":', "malformed"),
        ('{"a": 1}', "field missing"),
        ("-3276.8", "out of range"),
        ("[" * 33 + "]" * 33, "too large"),
        ("[" * 60_000, "too large"),
        ("1" * 70_000, "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_value_is_counted_and_skipped(new_gateway, payload, reason):
    gateway = new_gateway(OUTDOOR)
    (hour,) = gateway.replay((0, "out", "1"), (1, "out", payload), (2, "out", "2"))
    assert hour["outdoor_temp_c"] == 1.5
    assert gateway.skipped() == {reason: 1}


def test_a_flood_of_bad_payloads_is_logged_once(new_gateway, caplog):
    gateway = new_gateway(POWER)
    gateway.replay(*((second, "w", "junk") for second in range(1000)))
    assert gateway.skipped() == {"malformed": 1000}
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("stamp", "hour"),
    [
        (T0 - 7200, "2026-01-11T22:00:00Z"),
        (1000 * (T0 - 7200), "2026-01-11T22:00:00Z"),
        (str(int(T0 - 7200)), "2026-01-11T22:00:00Z"),
        ("2026-01-11T22:30:00Z", "2026-01-11T22:00:00Z"),
        ("2025-07-01T12:30:00", "2025-07-01T10:00:00Z"),  # the pump's local time
        ("1970-01-01T10:00:00", "2026-01-12T00:00:00Z"),  # an unset clock: the arrival time
    ],
)
def test_payload_times(new_gateway, stamp, hour):
    hours = new_gateway(OUTDOOR | STAMPED).replay((0, "out", {"v": 1, "ts": stamp}))
    assert column(hours, "time") == [hour]


@pytest.mark.parametrize("stamp", [T0 + 90_000, "soon", "01/02/2025 10:00", 1e400, [1], True, None])
def test_bad_payload_times(new_gateway, stamp):
    gateway = new_gateway(OUTDOOR | STAMPED)
    assert gateway.replay((0, "out", {"v": 1, "ts": stamp})) == []
    assert gateway.skipped() == {"bad time": 1}


def test_a_backlog_in_local_time_gets_both_of_autumns_two_oclocks(new_gateway):
    stamps = [f"2025-10-26T0{hour}:00:00" for hour in (1, 2, 2, 3)]
    hours = new_gateway(ENERGY).replay(
        *((0, "e", {"v": n, "ts": ts}) for n, ts in enumerate(stamps))
    )
    assert [at(hour["time"]) - at("2025-10-25 23:00") for hour in hours] == [0, 3600, 7200, 10800]
    assert column(hours, "energy_kwh") == [0, 1, 2, 3]


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text()
    | st.floats(T0 - 1e6, T0 + 1e6),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["v", "ts", "x"]), inner),
    max_leaves=6,
)


@given(st.lists(st.binary() | JSON.map(lambda value: json.dumps(value).encode()), max_size=8))
def test_no_payload_raises(tmp_path_factory, payloads):
    sources = [
        POWER,
        ENERGY,
        COUNTER | STAMPED,
        OUTDOOR | STAMPED,
        {"signal": "x", "field": ["v", 0]},
    ]
    gateway = Gateway(
        tmp_path_factory.mktemp("fuzz"), *(source | {"topic": "t"} for source in sources)
    )
    with Database(None) as database:
        pipeline = Pipeline(load_config(gateway.config_path), database)
        for second, payload in enumerate(payloads):
            pipeline.handle("t", payload, T0 + second)
        pipeline.save(T0 + 60)
    for feed in pipeline.feeds:
        assert feed.tally.accepted + sum(feed.tally.skipped.values()) == len(payloads)
