"""The same flawed file gives the same hours on a gateway, through an import, and as a dataset."""

import io
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from heatcast.readings.read.reading import read_series
from heatcast.readings.read.sources import ReadOptions
from heatcast.readings.series import ColumnSpec
from support.exports import ZONE, Dataset, csv_text, local
from support.imports import Store

HEADER = "device_id,time,energy_kwh,outdoor_temp_c"


def flawed_file(seed, signal):
    """Only energy in UTC is a dataset's own form, so the other signals have local times."""
    rng = np.random.default_rng(seed)
    step_h = rng.choice([0.25, 0.5, 1])
    first = pd.Timestamp(rng.choice(["2025-01-10", "2025-03-27", "2025-10-23"]), tz="UTC")
    times = pd.date_range(first, periods=500, freq=pd.Timedelta(hours=step_h))
    kw = rng.choice([0.02, 2, 5], len(times)) * rng.uniform(0.8, 1.2, len(times))
    temp_c = rng.normal(5, 3, len(times)).round(1)

    def some(most):
        return rng.choice(len(times), rng.integers(most + 1), replace=False)

    kw[some(2)] = 17
    if signal == "counter":
        values = 3000 + (kw * step_h).cumsum()
        values[rng.integers(100, 1000) :] -= 2900
        values[some(3)] = 0
    else:
        kw[np.isin(times.hour, [10, 11]) & (seed % 2 == 0)] = -2
        kw[some(3)], kw[some(7)] = rng.choice([45, 400, 6553.5]), -1
        values = kw * (step_h if signal == "energy" else 1)
    values = values.round(3).astype(object)
    values[some(10)], values[some(2)], temp_c[some(9)] = "", "err", -999
    shown = times if signal == "energy" else local(times)
    header, *lines = csv_text(HEADER, "a", shown, values, temp_c).splitlines(keepends=True)
    gap = rng.integers(300, 450)
    del lines[gap : gap + rng.integers(30)]
    if signal == "energy":
        lines = list(rng.permutation(lines + lines[:20]))
        lines += [f"a,{times[row]},0.1,5\n" for row in some(2)]
        lines += [
            f"a,{times[9] + pd.Timedelta('7min')},Null,\n",
            "a,,0.3,\n",
            "a,1970-01-01,0.3,\n",
        ]
    return header + "".join(lines)


def hours_of(dataset):
    hours = dataset.read()["a"].hours
    columns = hours.start_s, hours.energy_kwh, 3600 * hours.coverage, hours.temp_c
    return np.transpose(columns)


@pytest.mark.parametrize("signal", ["energy", "power", "counter"])
@pytest.mark.parametrize("seed", range(6))
def test_the_same_hours(tmp_path, seed, signal):
    text = flawed_file(seed, signal)
    # The name would contradict a column of power.
    name, unit = ("energy_kwh", "kWh") if signal != "power" else ("p", "kW")
    text = text.replace("energy_kwh", name)
    columns = [f"{name}={signal}:{unit}", "outdoor_temp_c=outdoor_temp"]
    imported = Dataset(tmp_path / "imported")
    imported.load(text, *(f"--column={each}" for each in columns), source="device_id")

    gateway, specs = Store(), list(map(ColumnSpec.parse, columns))
    paths, options = [imported.exports / "export.csv"], ReadOptions(ZoneInfo(ZONE))
    gateway.load(*read_series(paths, specs, options, io.BytesIO()))
    rows = [(3600 * h, kwh, s, c) for h, (kwh, s, _, c) in gateway.rows(first_s=0).items()]
    expected = np.array([row for row in rows if row[2] or row[3] is not None], dtype=float)
    assert len(expected) > 100
    assert 10 > np.median(expected[:, 1]) > 0
    assert hours_of(imported) == approx(expected, abs=1e-4, rel=0, nan_ok=True)
    if signal == "energy":
        direct = Dataset(tmp_path / "direct")
        (direct.folder / "readings.csv").write_text(text)
        assert hours_of(direct) == approx(expected, abs=1e-4, rel=0, nan_ok=True)
