"""`report --loads`, and the manual's power flow."""

import re
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from support import ROOT
from support.fleet import deliver, forecast, heatcast, real_forecast, report


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("what_if", [(), ("--temp", -20, "--add", "B=2", "--add", "Empty=1")])
def test_a_feeders_rows_add_up_to_its_planning_day(file_db, what_if):
    pumps = [real_forecast("a1", "A"), forecast("a2", "A", peak_hour=18), forecast("b1", "B")]
    deliver(file_db, *pumps, real_forecast("t1", "T"))
    capacities = "feeder,parent,capacity_kw,power_factor\nT,,90,\nA,T,50,0.8\nB,T,50,\nEmpty,T,9,"
    Path("capacities.csv").write_text(capacities)
    Path("feeders.csv").write_text("pump_id,feeder\nunheard,A\n")
    other = "".join(f"A,{hour},{20 * (hour == 12)}\n" for hour in range(24))
    Path("other.csv").write_text("feeder,hour,other_load_kw\n" + other)
    tables = "--capacities", "capacities.csv", "--feeders", "feeders.csv"
    found = report(file_db, *tables, "--other-load", "other.csv", *what_if, "--loads", "loads.csv")

    loads = pd.read_csv("loads.csv")
    assert list(loads) == ["pump_id", "feeder", "hour", "p_kw", "q_kvar"]
    assert set(loads.groupby("pump_id").size()) == {24}
    assert loads.pump_id.nunique() == 5 + 3 * bool(what_if)
    assert loads.p_kw.min() >= 0
    for feeder in found["feeders"]:
        day = feeder["scenario"]["planning_day"] if what_if else feeder["profiles"]["planning"]
        kw = loads[loads.feeder == feeder["feeder"]].groupby("hour").p_kw.sum()
        if feeder["feeder"] == "T":  # Its rows are those of its own pump, which is one of five.
            assert 0 < kw.sum() < sum(day["kw"]) / 2
        else:
            assert kw.reindex(range(24), fill_value=0).tolist() == approx(day["kw"], abs=1e-6)
    own = loads[loads.pump_id == "a2"].set_index("hour")
    assert own.p_kw.idxmax() == 18
    assert own.q_kvar.tolist() == approx((0.75 * own.p_kw).tolist(), abs=0.001)


def test_loads_never_overwrite_a_table_that_is_read(file_db):
    deliver(file_db, forecast("a"))
    Path("grid.csv").write_text("feeder,capacity_kw\nT1,9\n")
    command = "report", "--db", file_db, "--capacities", "grid.csv", "--loads", "grid.csv"
    assert "would overwrite" in heatcast(*command, exit_code=1)


def test_the_manuals_power_flow_finds_the_lowest_voltage(file_db, capsys):
    section = (ROOT / "docs/operator/grid.md").read_text("utf-8").split("\n## Voltage\n")[1]
    cables, recipe = re.findall(r"^```\w+\n(.*?)^```$", section, re.M | re.S)[:2]
    Path("cables.csv").write_text(cables)
    deliver(file_db, forecast("house-7", "Mill Road"), forecast("elsewhere"))
    heatcast("report", "--db", file_db, "--loads", "loads.csv")
    exec(recipe, {})

    # Each cable drops (P R + Q X) / U, nearly. The pump peaks at 4 kW and 1.3 kvar.
    drop_v = (36_000 * 0.04 + 1315 * 0.016 + 6000 * 0.06 + 1315 * 0.008) / 400
    volts, place = capsys.readouterr().out.strip().split(" V at ")
    assert (float(volts), place) == (approx(400 - drop_v, abs=0.15), "house-7")

    deliver(file_db, forecast("unwired", "Mill Road"))
    heatcast("report", "--db", file_db, "--loads", "loads.csv")
    with pytest.raises(AssertionError, match="no cable"):
        exec(recipe, {})
