"""Values that make sense only in another unit."""

from datetime import UTC, datetime

import numpy as np
import pytest

from heatcast.core.errors import InputFileError
from heatcast.forecast.base.calendar import date_of
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.weather.files.climate import ClimateSource
from support import T0, at
from support.imports import Store, series

MINNEAPOLIS = {"latitude": 45.0, "longitude": -93.3}
JULY_S = at("2025-07-01")
HOURS = 3600 * np.arange(720)
WAVE = np.sin(np.arange(720) * np.pi / 12)
RUNS = np.arange(720) % 24 < 2  # for hot water alone


@pytest.mark.parametrize(
    ("place", "first_s", "given", "written", "right"),
    [
        (MINNEAPOLIS, T0, "", 18 + 8 * WAVE, "F"),
        (MINNEAPOLIS, JULY_S, ":C", 74 + 9 * WAVE, "F"),
        ({}, T0, ":F", 1 + 3 * WAVE, "C"),
        ({}, JULY_S, ":F", 19 + 5 * WAVE, "C"),
        ({}, T0, "", 35 + 20 * WAVE, "F"),
        ({}, JULY_S, "", 190 + 50 * WAVE, "0.1C"),
    ],
)
def test_a_temperature_in_another_unit(place, first_s, given, written, right):
    store = Store(**place)
    with pytest.raises(InputFileError, match=f"fits with --column v=outdoor_temp:{right}\\b"):
        store.load(series(f"outdoor_temp{given}", HOURS, written, first_s=first_s))
    assert store.rows() == {}


@pytest.mark.parametrize(
    ("place", "days", "temp_c"),
    [(MINNEAPOLIS, 4, -30), (MINNEAPOLIS, 3, 11), ({}, 30, -11), ({}, 30, 9)],
    ids=["cold wave", "thaw", "mountain", "warm wall"],
)
def test_rare_weather_is_believed(place, days, temp_c):
    rows = slice(24 * days)
    outcome = Store(**place).load(series("outdoor_temp", HOURS[rows], temp_c + 3 * WAVE[rows]))
    assert outcome.hours_stored == 24 * days


@pytest.mark.parametrize(
    ("target", "first_s", "written", "right"),
    [
        ("energy:Wh", T0, 1.25 + WAVE, "energy:kWh"),
        ("power:W", T0, 2, "power:kW"),
        ("counter:Wh", T0, 900 + np.cumsum(1.25 + WAVE), "counter:kWh"),
        ("energy:Wh", JULY_S, 0.02 + 1.5 * RUNS, "energy:kWh"),
        ("energy:kWh", T0, 1250 + 500 * WAVE, "energy:Wh"),
        ("power:kW", JULY_S, 12 + 1500 * RUNS, "power:W"),
        ("counter:kWh", JULY_S, np.cumsum(12 + 1500 * RUNS), "counter:Wh"),
    ],
)
def test_energy_that_is_a_thousandfold_off(target, first_s, written, right):
    store = Store()
    with pytest.raises(InputFileError, match=f"--column v={right}\\b"):
        store.load(series(target, HOURS, written, first_s=first_s))
    assert store.rows() == {}
    assert store.load(series(right, HOURS, written, first_s=first_s)).hours_stored >= 719


@pytest.mark.parametrize(
    ("first_s", "columns_w"),
    [
        (JULY_S, [3 + WAVE]),
        (T0, [15 + WAVE]),
        (T0, [0]),
        (T0, [1500, 2, 0]),
        (T0, [3000 * (HOURS == 0)]),
        (T0, [np.where(np.arange(720) % 30, 1500, 655350)]),
    ],
    ids=["off in summer", "standby", "zero", "an idle phase", "a backup heater", "error values"],
)
def test_a_pump_that_draws_little_is_believed(first_s, columns_w):
    for target, scale in (("power:W", 1), ("power:kW", 0.001)):
        columns = [series(target, HOURS, np.multiply(w, scale), first_s=first_s) for w in columns_w]
        assert Store().load(*columns).hours_stored > 690


@pytest.mark.parametrize(("target", "written"), [("power:W", 2), ("outdoor_temp", 35)])
def test_the_user_has_the_last_word(target, written):
    store, rows = Store(), series(target, HOURS, written)
    with pytest.raises(InputFileError, match="--trust-units"):
        store.load(rows)
    assert store.load(rows, trust_units=True).hours_stored == 720


@pytest.mark.parametrize("target", ["energy:kWh", "counter:kWh"])
def test_the_default_max_kw_never_cuts_a_large_pump(target):
    kw = np.where(np.arange(720) > 690, 75, 35) + 7 * WAVE
    written = kw.cumsum() if "counter" in target else kw
    with pytest.raises(InputFileError, match=r"reaches 82 kW.*set max_kw"):
        Store().load(series(target, HOURS, written))
    for store in (Store(max_kw=100), Store(electric_kw=70)):
        store.load(series(target, HOURS, written))
        assert max(store.kwh().values()) == pytest.approx(82)


def test_a_lone_hour_is_skipped_even_under_max_kw():
    store, rows = Store(), series("energy:kWh", HOURS, np.where(HOURS == 3600, 45, 2 + WAVE))
    store.load(rows)
    assert (1 in store.kwh(), rows.skipped) == (False, {"far above what the pump draws": 1})


def write_days(path, days, temp_c):
    lines = (f"{date_of(day)},{c:.1f}\n" for day, c in zip(days, temp_c, strict=True))
    path.write_text("date,outdoor_temp_c\n" + "".join(lines))
    return path


def test_a_climate_file_in_fahrenheit(tmp_path):
    days, place = np.arange(18000, 18730), (64.1, -21.9)  # where it stays below 60 °F
    normal_c = built_in_climate(*place).normal_c(days)
    source = ClimateSource(write_days(tmp_path / "c.csv", days, normal_c))
    assert source.on(20000, *place).source == "file"
    source = ClimateSource(write_days(tmp_path / "f.csv", days, normal_c * 1.8 + 32))
    for _ in range(2):
        with pytest.raises(InputFileError, match=r"f\.csv .* seems to be in °F"):
            source.on(20000, *place)


def test_an_outlook_in_fahrenheit(new_gateway):
    place = {"latitude": 70.0, "longitude": 19.0}  # any season's normal is below 60 °F
    gateway = new_gateway(pump=place | {"outlook_topic": "outlook"})
    days = int(datetime.now(UTC).timestamp()) // 86400 + np.arange(10)
    temp_f = built_in_climate(*place.values()).normal_c(days) * 1.8 + 32
    path = write_days(gateway.folder / "outlook.csv", days, temp_f)
    assert "seems to be in °F" in gateway.cli("outlook", path, exit_code=1)
