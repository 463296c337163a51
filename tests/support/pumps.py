"""Made-up pumps whose right forecast is known."""

from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from heatcast.demo.simulator import House, simulate
from heatcast.forecast.base.history import History
from heatcast.forecast.weather.climate import fit_climate
from support import at

ZURICH = ZoneInfo("Europe/Zurich")


def day(text):
    return int(np.datetime64(text, "D").astype(int))


def weather_c(days, seed=0):
    rng = np.random.default_rng(seed)
    anomaly_c = np.convolve(rng.normal(0, 2.2, len(days) + 19), 0.78 ** np.arange(20), "valid")
    return (
        10
        - 9.5 * np.cos(2 * np.pi * (days - 15) / 365.2425)
        + 0.04 * (days - 19000) / 365
        + anomaly_c
    )


_RECORD = np.arange(day("1995-01-01"), day("2023-01-01"))
CLIMATE = fit_climate(_RECORD, weather_c(_RECORD, seed=99))
# Hours that are all alike would be taken for a daily total.
_GENTLE_WAVE = (1 + 0.02 * np.cos(np.arange(24) / 24 * 2 * np.pi)) / 24


def true_kwh(temp_c):
    return 5 + 3 * np.maximum(16 - temp_c, 0)


def history(first, end, factor=1.0, sensor_offset_c=0.0, shape=None):
    days = np.arange(day(first), day(end))
    temp_c = weather_c(days)
    kwh = factor * true_kwh(temp_c) * np.random.default_rng(1).lognormal(0, 0.08, len(days))
    whole_h = np.full(len(days), 24.0)
    hourly_kw = np.outer(kwh, _GENTLE_WAVE if shape is None else shape)
    return History(day(first), whole_h, kwh, whole_h, kwh, temp_c + sensor_offset_c, hourly_kw)


def write_simulated_fleet(folder, devices=8, days=420, prefix="sim"):
    folder.mkdir(parents=True, exist_ok=True)
    tables = []
    for number in range(devices):
        house = House(loss_kw_per_k=0.1 + 0.02 * number, hot_water_kwh_per_day=4 + number)
        run = simulate(house, int(at("2023-08-31 22:00")), 24 * days, seed=number)
        times = pa.array(run.start_s, pa.timestamp("s", "UTC"))
        columns = [[f"{prefix}-{number}"] * len(times), times, run.energy_kwh, run.outdoor_c]
        tables.append(pa.table(columns, ["device_id", "time", "energy_kwh", "outdoor_temp_c"]))
    pq.write_table(pa.concat_tables(tables), folder / "readings.parquet")
    rows = "".join(f"{prefix}-{number},52.2,21.0,Europe/Warsaw\n" for number in range(devices))
    (folder / "devices.csv").write_text("device_id,latitude,longitude,timezone\n" + rows)
    return folder
