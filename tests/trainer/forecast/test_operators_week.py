"""The hourly backtest scores the week that the operator sees."""

import numpy as np
import polars as pl
import pytest

from heatcast.bundles.bundle import default_bundle_dir
from support import at
from support.fleet import report
from support.meters import HOURS, ZURICH, batch, rows, write
from support.trainer import trainer

MIDNIGHT_S = int(at("2026-01-15 23:00"))  # in Zurich


@pytest.mark.usefixtures("one_process")
@pytest.mark.parametrize(("whole_feeder", "size"), [("no", 1), ("yes", 200)])
def test_the_backtest_gives_the_reports_week(tmp_path, monkeypatch, whole_feeder, size):
    folder, db = tmp_path / "meters", tmp_path / "fleet.db"
    write(folder, [], rows("a", size, HOURS[-30 * 24 :]))
    (folder / "devices.csv").write_text(
        f"device_id,latitude,longitude,timezone,feeder,whole_feeder\na,{ZURICH},T1,{whole_feeder}\n"
    )
    trainer("backtest", folder, "--out", tmp_path, "--hours", "--model", default_bundle_dir())
    scored = pl.read_parquet(tmp_path / "hours.parquet").filter(issued="2026-01-16")

    monkeypatch.setattr("time.time", lambda: MIDNIGHT_S)
    batch(folder, db, at_s=MIDNIGHT_S)
    (feeder,) = report(db)["feeders"]
    for name in ("mean_kw", "p10_kw", "p90_kw"):  # The report's week starts an hour later.
        shown_kw = np.array([hour[name] for hour in feeder["week"][:-1]])
        assert shown_kw == pytest.approx(scored[name][1:].to_numpy(), abs=0.02 * size)
