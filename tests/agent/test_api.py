"""The library gives what the commands give, from any kind of frame."""

import csv
import io
import subprocess
import sys
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pytest

from heatcast import api
from support import at
from support.fleet import heatcast
from support.page import page_of
from support.pumps import write_simulated_fleet

pytestmark = pytest.mark.usefixtures("one_process")
AT = "2024-02-01"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_simulated_fleet(tmp_path_factory.mktemp("api") / "meters", devices=2)
    devices = pd.read_csv(folder / "devices.csv").assign(feeder="T1", whole_house=[True, False])
    devices.assign(heater_kw=[6, None]).to_csv(folder / "devices.csv", index=False)
    return folder


@pytest.fixture
def frames(folder):
    return pd.read_parquet(folder / "readings.parquet"), pd.read_csv(folder / "devices.csv")


def test_the_functions_agree_with_the_commands(folder, frames, file_db, tmp_path, monkeypatch):
    def printed(*options):
        text = heatcast("report", "--db", file_db, "--capacities", tmp_path / "c.csv", *options)
        return [row for row in csv.DictReader(io.StringIO(text)) if row["feeder"] == "T1"]

    (capacities := pd.DataFrame({"feeder": ["T1"], "capacity_kw": [9]})).to_csv(tmp_path / "c.csv")
    months = api.forecast(*frames, AT).to_pandas()
    (feeder,) = api.feeders(*frames, AT, capacities=capacities).to_pylist()
    week = api.week(*frames, AT, capacities=capacities)

    monkeypatch.setattr("time.time", lambda: at("2024-01-31 23:00"))
    heatcast("batch", folder, "--db", file_db, "--at", AT)
    served = pd.read_csv(io.BytesIO(page_of(file_db, "/pumps.csv").data))
    assert (len(served), set(served.state), set(served.feeder)) == (24, {"meter_data"}, {"T1"})
    assert months.equals(served.rename(columns={"pump_id": "device_id"})[months.columns])
    assert " ".join(months) == "device_id month mean_kwh p10_kwh p50_kwh p90_kwh peak_kw"
    row = printed("--csv")[0]
    for name in ("verdict", "planning_peak_kw", "planning_headroom_kw", "doubts"):
        assert str(feeder[name] or "") == row[name]
    assert week["p90_kw"].to_pylist() == [float(r["p90_kw"]) for r in printed("--csv", "--week")]
    assert week["time"][0].as_py() == datetime(2024, 2, 1, tzinfo=UTC)


def test_any_kind_of_frame_and_time_gives_the_same_and_nothing_later_counts(frames):
    readings, devices = frames
    expected = api.forecast(readings, devices, AT)
    earlier = readings[readings.time < "2024-01-31T23:00Z"].astype({"device_id": "category"})
    assert api.forecast(earlier.sample(frac=1), devices, date(2024, 2, 1), "shipped") == expected
    when = pd.Timestamp("2024-01-31T23:00Z")
    assert api.forecast(readings.set_index("time"), pa.table(devices), when) == expected


def test_faults_are_named(frames):
    readings, devices = frames
    with pytest.raises(api.HeatcastError, match=r"^devices.*timezone"):
        api.forecast(readings, devices.drop(columns="timezone"), AT)
    with pytest.raises(api.HeatcastError, match="readings is not a table"):
        api.forecast("readings.csv", devices, AT)
    with pytest.raises(api.HeatcastError, match="energy_kwh"):
        api.forecast(readings.drop(columns="energy_kwh"), devices, AT)
    with pytest.warns(UserWarning, match="may be too low"):
        assert len(api.forecast(readings, devices[:1], AT)) == 12


def test_the_library_loads_nothing_of_the_trainer():
    code = "import sys, heatcast.api; print({'torch', 'heatcast_trainer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
