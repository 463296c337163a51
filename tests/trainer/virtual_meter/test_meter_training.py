import json

import numpy as np
import polars as pl
import pytest

from heatcast.demo.simulator import House, simulate
from heatcast.forecast.base.calendar import date_of
from heatcast_trainer.virtual_meter.examples import Examples
from heatcast_trainer.virtual_meter.hour_files import open_hour_files
from heatcast_trainer.virtual_meter.training import forward_split_day
from support import T0, at
from support.gateway import ENERGY, OUTDOOR, STAMPED
from support.trainer import prepare, read_csv, trainer


def predict(folder, bundle, out, *options):
    return trainer("meter", "predict", folder, "--model", bundle, "--out", out, *options)


def test_the_simulated_fleet_has_the_layouts_look(meter_fleet):
    rows = pl.read_csv(meter_fleet / "data.csv")
    assert 0.85 < len(rows) / (8 * 92 * 288) < 0.99
    assert rows["deviceId"].str.contains("^[0-9a-f]{64}$").all()
    assert (rows["x2"].is_null() == (rows["period"] != "train")).all()
    assert rows["x2"].median() < 0.1 * rows["x2"].mean()
    for name, mean in {"t1": 0.305, "t4": 0.384, "t5": 0.427, "t7": 0.211, "t8": 0.505}.items():
        assert rows[name].mean() == pytest.approx(mean, abs=0.03)
        assert (rows[name].round(2) == rows[name]).all()


def test_the_layouts_split_is_the_first_of_february():
    start_s = np.array([at("2024-10-01"), at("2025-04-30 23:00")], dtype=np.int64)
    assert str(date_of(forward_split_day(start_s))) == "2025-02-01"


def test_a_submission_beats_the_regression_and_says_that_it_is_simulated(
    meter_fleet, meter_bundle, tmp_path
):
    options = ["--truth", meter_fleet / "truth.csv", "--hourly", tmp_path / "hourly.csv"]
    output = predict(meter_fleet, meter_bundle("catboost"), tmp_path / "out.csv", *options)
    rows, truth = read_csv(tmp_path / "out.csv"), read_csv(meter_fleet / "truth.csv")
    assert list(rows[0]) == ["deviceId", "year", "month", "prediction"]
    assert [list(row.values())[:3] for row in rows] == [list(row.values())[:3] for row in truth]
    miss = np.mean(
        [abs(float(a["prediction"]) - float(b["x2"])) for a, b in zip(rows, truth, strict=True)]
    )
    _, _, meter, regression = next(
        line for line in output.splitlines() if line[:3] == "all"
    ).split()
    assert float(meter) == pytest.approx(miss, abs=1e-5)
    assert miss < 0.7 * float(regression)
    assert "SIMULATED" in output
    assert "SIMULATED" in (meter_bundle("catboost") / "MODEL_CARD.md").read_text()
    assert rows[0]["deviceId"] not in (meter_bundle("catboost") / "manifest.json").read_text()

    own = pl.read_csv(tmp_path / "hourly.csv").filter(deviceId=rows[0]["deviceId"])
    by_readings = np.average(own["prediction"], weights=own["readings"])
    assert float(rows[0]["prediction"]) == pytest.approx(by_readings, abs=1e-7)
    assert own["prediction"].min() >= 0


def test_unseen_devices_and_categories_get_a_fair_estimate(meter_fleet, meter_bundle, tmp_path):
    rows = pl.read_csv(meter_fleet / "data.csv").filter(period="valid")
    rows = rows.with_columns(deviceId="=" + pl.col("deviceId"), deviceType=pl.lit("new"), x3=77)
    rows.write_csv(tmp_path / "data.csv")
    prepare(tmp_path)
    predict(tmp_path, meter_bundle("catboost"), tmp_path / "out.csv")
    found, truth = pl.read_csv(tmp_path / "out.csv"), pl.read_csv(meter_fleet / "truth.csv")
    assert found["prediction"].mean() == pytest.approx(truth["x2"].mean(), rel=0.25)
    assert found["deviceId"].str.starts_with("'=").all()  # a spreadsheet shows it as text


def test_one_error_code_in_the_load_does_not_spoil_the_gains(meter_fleet, tmp_path):
    rows = pl.read_csv(meter_fleet / "data.csv")
    rows.with_columns(rows["x2"].clone().scatter(9, 9999)).write_csv(tmp_path / "data.csv")
    prepare(tmp_path)
    clean, spoilt = (Examples(open_hour_files(each)).load for each in (meter_fleet, tmp_path))
    assert (len(spoilt), spoilt.max() <= clean.max() + 1e-9) == (len(clean) - 1, True)

    rows.with_columns(pl.col("x2") * 0).filter(deviceId=rows["deviceId"][0]).write_csv(
        tmp_path / "data.csv"
    )
    prepare(tmp_path)
    assert "no load to learn" in trainer(
        "meter", "train", tmp_path, "--out", tmp_path / "m", exit_code=1
    )


def test_no_file_of_the_users_is_overwritten(meter_fleet, meter_bundle, tmp_path):
    (mine := tmp_path / "manifest.json").write_text("{}")
    assert "in the way" in trainer("meter", "train", meter_fleet, "--out", tmp_path, exit_code=1)
    options = ["--model", meter_bundle("catboost"), "--out", mine, "--truth", mine]
    assert "different files" in trainer("meter", "predict", meter_fleet, *options, exit_code=1)
    assert mine.read_text() == "{}"


def test_heatcasts_own_exports_train_a_meter_in_kilowatts(new_gateway, tmp_path):
    flow = {"signal": "flow_temp", "topic": "flow", **STAMPED}
    sensors, exports = [OUTDOOR | STAMPED, flow], tmp_path / "exports"
    run = simulate(House(), int(T0), 40 * 24, seed=0)
    messages = [
        (time_s - T0, topic, {"ts": time_s, "v": values[hour]})
        for hour, time_s in enumerate(run.start_s.tolist())
        for topic, values in (("out", run.outdoor_c), ("flow", run.flow_c), ("e", run.energy_kwh))
    ]
    metered = new_gateway(ENERGY, *sensors)
    metered.replay(*messages[: 3 * 30 * 24])
    exports.mkdir()
    (exports / "p1.csv").write_text(metered.cli("export"))
    assert "720 hours that have flow_temp, outdoor_temp" in trainer(
        "meter", "prepare", exports, "--out", tmp_path
    )
    trainer("meter", "train", tmp_path, "--out", tmp_path / "own")
    manifest = json.loads((tmp_path / "own" / "manifest.json").read_text())
    assert (manifest["channels"], manifest["load_unit"]) == (["flow_temp", "outdoor_temp"], "kW")

    metered.configure(ENERGY, *sensors, meter={"model": str(tmp_path / "own")})
    hours = metered.replay(*(each for each in messages[3 * 30 * 24 :] if each[1] != "e"))
    assert [hour["flags"] for hour in hours] == ["" if n < 720 else "estimated" for n in range(960)]
    estimated_kwh = sum(hour["estimated_kwh"] or 0 for hour in hours)
    assert estimated_kwh == pytest.approx(run.energy_kwh[720:].sum(), rel=0.15)
