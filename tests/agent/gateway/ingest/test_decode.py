import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatcast.config.load import load_config
from heatcast.config.streams import Stream
from heatcast.core.units import Conversion
from heatcast.gateway.ingest import decode
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store.database import Database
from heatcast.readings import limits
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


@pytest.mark.parametrize(
    ("arrival", "previous", "expected"),
    [
        ("00:30", "00:00", "00:30"),  # live, in summer time
        ("01:30", "00:00", "01:30"),  # live, in winter time
        ("01:26", "00:00", "01:30"),  # the device's clock is four minutes fast
        ("01:24", "00:45", "00:30"),  # it is 54 minutes late
        ("09:00", "00:15", "00:30"),  # a backlog goes on from its previous reading
        ("09:00", "00:30", "01:30"),
        ("09:00", "02:00", "01:30"),
    ],
)
def test_autumns_half_past_two(arrival, previous, expected):
    arrival_s, previous_s, expected_s = (
        at(f"2025-10-26 {t}") for t in (arrival, previous, expected)
    )
    stream = Stream("power", "w", Conversion(1), time_field=("ts",))
    document, zone = {"ts": "2025-10-26T02:30:00"}, ZoneInfo("Europe/Zurich")
    assert decode.read_time_s(stream, document, arrival_s, previous_s, zone) == expected_s


@pytest.mark.parametrize(
    ("options", "document", "value"),
    [
        ({}, {"v": [1, 2, "3"]}, 6),  # phases
        ({"fields": (("v", "*"),)}, {"v": {"first": 4, "second": 5}}, 4),
        ({"fields": (("v", 2), ("v", 0))}, {"v": [7, 8]}, 7),
        ({"fields": (("v",), ("w",))}, {"v": {}, "w": 9}, 9),
        ({"is_switch": True}, {"v": " ON "}, 1),
        ({"is_switch": True}, {"v": False}, 0),
        ({"multiply_by": (("u",),), "multiply_by_default": 230}, {"v": 2, "u": 0.5}, 1),
        ({"multiply_by": (("u",),), "multiply_by_default": 230}, {"v": 2, "u": 0}, 460),
        ({"multiply_by": (("u",),), "multiply_by_default": 230}, {"v": 2}, 460),
        ({"preset": "any"}, {"other": 1}, None),
        ({"preset": "any"}, "text", None),
    ],
)
def test_power_in_a_document(options, document, value):
    stream = Stream("power", "w", Conversion(1), **{"fields": (("v",),)} | options)
    assert decode.read_value(stream, document) == value


@pytest.mark.parametrize("value", [True, "on", [1, "on"], []], ids=str)
def test_a_switch_is_no_power(value):
    with pytest.raises(limits.Rejected, match=r"malformed: .* is not a number"):
        decode.read_value(Stream("power", "w", Conversion(1), fields=(("v",),)), {"v": value})


@pytest.mark.parametrize(
    ("signal", "value", "outcome"),
    [
        ("power", -0.02, 0),
        ("power", 10, 10),
        ("power", -0.03, "negative: -0.03 kW"),
        ("power", 10.5, "out of range: 10.5 kW is not between 0 and 10"),
        ("counter", 0, 0),
        ("counter", -1, "negative: -1"),
        ("outdoor_temp", 60, 60),
        ("flow_temp", -41, "out of range: -41 is not between -40 and 150"),
    ],
)
def test_the_range_of_each_signal(signal, value, outcome):
    try:
        found = limits.checked_value(signal, value, max_kw=10)
    except limits.Rejected as rejection:
        found = str(rejection)
    assert found == outcome


def test_a_payload_may_reach_the_limits():
    assert decode.parse_payload(b"1" * 65536) == "1" * 65536
    assert decode.parse_payload(b"[[]," + b"[" * 31 + b"]" * 32)
    assert decode.parse_payload(b'\xef\xbb\xbf{"a": 1}\0') == {"a": 1}
    with pytest.raises(limits.Rejected, match="too large: JSON nested over 32 deep"):
        decode.parse_payload(b'{"a":' * 33 + b"1" + b"}" * 33)
