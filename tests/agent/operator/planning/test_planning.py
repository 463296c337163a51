"""Planning peaks of SIMULATED feeders: what must always hold, and the pumps that tell little."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, Past
from heatcast.config.schema import Place
from heatcast.forecast.base.calendar import day_start_s
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.forecast.weather.expected import Outlook
from heatcast.operator.db.packed import pack
from heatcast.operator.db.upgrade_v1 import estimated_response
from heatcast.operator.planning.typical import Typical, local_shape, typical_pump
from support.fleet import assessed, deliver, forecast, inputs_of, real_forecast, report
from support.pumps import day, history

MODEL = BundledModel(default_bundle_dir())


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "fleet.db")


def random_forecast(rng, place, today):
    """Any size, history, timer and outlook. One in four is as version 0.1 would have sent it."""
    climate = built_in_climate(place.latitude, place.longitude)
    past = history("2023-01-01", "2025-12-31").between(today - rng.choice([0, 3, 40, 500]), today)
    temp_c = climate.normal_c(past.days) + rng.normal(0, 3, len(past.days))
    weather_kw = rng.uniform(0, 0.2, 2) @ np.maximum([16 - temp_c, temp_c - 22], 0)
    hourly_kw = weather_kw[:, None] * rng.gamma(2, 0.5, (len(temp_c), 24))
    hourly_kw[temp_c > rng.uniform(-20, 20), rng.integers(24)] += rng.uniform(0, 6)
    hourly_kw *= rng.lognormal(0, 1)
    kwh = hourly_kw.sum(axis=1)
    known_kw = hourly_kw * rng.choice([1, np.nan])
    past = replace(past, temp_c=temp_c, hourly_kw=known_kw, daily_kwh=kwh, measured_kwh=kwh)
    inputs = Inputs(
        pump_id="p",
        place=place,
        issued_s=day_start_s(today, place.zone),
        past=Past(past, None),
        climate=climate,
        outlook=Outlook(today - rng.choice([0, 9]), today + np.arange(5), rng.normal(5, 12, 5)),
    )
    found = compose(MODEL, inputs)
    return msgspec.structs.replace(found, response=None) if rng.random() < 0.25 else found


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    latitude=st.floats(-50, 68),
    longitude=st.floats(-180, 180),
    today=st.integers(day("2025-01-01"), day("2025-12-31")),
    unreported=st.sampled_from([0, 1, 200]),
)
def test_what_always_holds(seed, latitude, longitude, today, unreported):
    rng = np.random.default_rng(seed)
    place = Place(latitude=latitude, longitude=longitude, timezone="UTC")
    sent = [random_forecast(rng, place, today) for _ in range(rng.integers(1, 4))]
    packed = np.concatenate(
        [pack(each, each.response or estimated_response(each)) for each in sent]
    ).repeat(rng.choice([1, 10]))
    shape = local_shape(packed[packed["own_shape"]])
    typical = Typical(typical_pump(packed), shape)
    inputs = inputs_of(packed, sent[0].months[0].month, today * 86400, typical_pumps=unreported)

    def figures(temp_c=None, **limits):
        return assessed(inputs._replace(**limits), typical, today * 86400, temp_c)

    spells = [figures(temp_c).scenario for temp_c in sorted(rng.uniform(-45, 13, 6), reverse=True)]
    for name in ("peak_kw", "peak_p90_kw"):
        assert (np.diff([getattr(spell, name) for spell in spells]) >= 0).all()
    assert all(max(s.kw) - 0.01 <= s.peak_kw <= s.peak_p90_kw for s in spells)

    peak_kw = figures().peak_kw
    feeder = figures(capacity_kw=peak_kw * rng.uniform(0.8, 1.6), other_load=peak_kw / 5)
    assert max(month.peak_kw for month in feeder.months) <= feeder.likely_peak_kw <= peak_kw
    assert all(0 <= hour.p10_kw <= hour.mean_kw <= hour.p90_kw <= peak_kw for hour in feeder.week)
    days = msgspec.structs.astuple(feeder.profiles)
    assert max(max(each.kw) for each in days) == pytest.approx(peak_kw, abs=0.002)
    drawn_kw = max(feeder.profiles.planning.kw) + peak_kw / 5
    assert (feeder.verdict == "over") == (drawn_kw > feeder.capacity_kw)
    assert feeder.verdict == "over" or not (feeder.months_over or feeder.week_over_at)


def listed(tmp_path, **pumps_by_feeder):
    rows = [f"{pump},{feeder}\n" for feeder, pumps in pumps_by_feeder.items() for pump in pumps]
    (path := tmp_path / "feeders.csv").write_text("pump_id,feeder\n" + "".join(rows))
    return "--feeders", path


def test_listed_pumps_without_a_forecast_count_as_typical_ones(db, tmp_path):
    ids = [f"p{number}" for number in range(330)]
    deliver(db, *(forecast(pump) for pump in ids[:10]))
    found = report(db, *listed(tmp_path, T1=ids[:300], T2=ids[300:]))
    mixed, unheard = found["feeders"]
    assert [(f["pumps"], f["unreported_pumps"]) for f in found["feeders"]] == [(10, 290), (0, 30)]
    assert (mixed["likely_peak_kw"], unheard["likely_peak_kw"]) == (1200, 120)
    assert [each["months"][3]["energy_kwh"]["mean"] for each in (mixed, unheard)] == [3e5, 3e4]
    # Ten pumps tell little about the size of the rest.
    assert 1.15 * 1200 < mixed["peak_kw"] < 1.3 * 1200


def test_hourly_pumps_lend_their_timer_to_those_without_hours(db):
    deliver(db, *(real_forecast(f"d{number}", "daily") for number in range(20)))
    before = report(db)["feeders"][0]["profiles"]["normal"]
    deliver(db, *(forecast(f"h{number}", "hourly", peak_hour=15) for number in range(8)))
    (after,) = (f["profiles"]["normal"] for f in report(db)["feeders"] if f["feeder"] == "daily")
    assert (before["peak_hour"] != 15, after["peak_hour"]) == (True, 15)
    assert after["peak_kw"] > 2.2 * np.mean(after["kw"])
    assert sum(after["kw"]) == pytest.approx(sum(before["kw"]), rel=0.01)


@pytest.mark.parametrize(("count", "kw"), [(1, [1] * 23 + [9]), (5, [0] * 24), (5, [0] * 23 + [3])])
def test_a_single_pump_or_those_that_do_not_heat_lend_nothing(db, count, kw):
    deliver(db, *(real_forecast(f"d{number}", "daily") for number in range(5)))
    (before,) = report(db)["feeders"]
    odd = forecast("odd", "other")
    odd["response"] |= {"weekday_kw": [kw] * 18, "weekend_kw": [kw] * 18}
    deliver(db, *(odd | {"pump_id": f"odd{number}"} for number in range(count)))
    (after,) = (f for f in report(db)["feeders"] if f["feeder"] == "daily")
    assert (after["peak_kw"], after["profiles"]) == (before["peak_kw"], before["profiles"])


def test_one_pump_that_is_off_does_not_make_the_unreported_ones_small(db, tmp_path):
    off = forecast("off")
    off["response"] |= {
        "weekday_kw": [[0] * 24] * 18,
        "weekend_kw": [[0] * 24] * 18,
        "top_kw": [0] * 18,
    }
    deliver(db, off)
    unheard = report(db, *listed(tmp_path, T2=range(30)))["feeders"][0]
    assert unheard["peak_kw"] > 30 * 3


def with_design(pump_id, feeder, temp_c, sd_c, source):
    message = forecast(pump_id, feeder)
    message["response"]["site"]["design_cold"] = {"temp_c": temp_c, "sd_c": sd_c, "source": source}
    return message


def test_whose_design_temperature_counts(db, tmp_path):
    guesses = [with_design(f"{name}{n}", name, -30, 10, "guess") for name in "ab" for n in range(9)]
    deliver(
        db,
        *guesses,
        with_design("a", "a", -10, 0, "configured"),
        with_design("b", "b", -20, 2, "record"),
    )
    found = report(db, *listed(tmp_path, b=range(50)))["feeders"]
    assert {f["feeder"]: list(f["design_cold"].values()) for f in found} == {
        "a": [-28, 9, "guess"],
        "b": [-20, 2, "record"],
    }


def test_pumps_that_disagree_lend_little(db):
    deliver(db, *(real_forecast(f"d{number}", "daily") for number in range(20)))
    before = report(db)["feeders"][0]["profiles"]["normal"]
    deliver(db, *(forecast(f"h{hour}", "hourly", peak_hour=hour) for hour in (1, 9, 15)))
    (after,) = (f["profiles"]["normal"] for f in report(db)["feeders"] if f["feeder"] == "daily")
    assert after["peak_kw"] < 1.15 * before["peak_kw"]


@pytest.mark.parametrize(
    "change",
    [
        {"temps_c": list(range(18))},
        {"top_kw": [1e6] * 18},
        {"weekday_kw": [[1] * 23] * 18},
        {"day_sd_kw": [-1] * 18},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_table_that_makes_no_sense_is_rejected(db, change):
    message = forecast("a")
    message["response"] |= change
    deliver(db, message)
    assert (report(db)["pumps"], report(db)["set_aside"]) == (0, {"invalid": 1})
