"""A meter of a whole feeder stands for all below it, and its flaws hide the whole asset's load."""

import json
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

from heatcast.core.timestamps import iso
from heatcast.datasets.reader import read_dataset
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.forecasts import retire
from heatcast.operator.grid.tables import GridFiles
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support.fleet import heatcast

pytestmark = pytest.mark.usefixtures("one_process")

NOW = pd.Timestamp("2026-03-01", tz="UTC")
TIMES = pd.date_range(end=NOW, periods=380 * 24 + 1, freq="h")[:-1]
DAYS_AGO, HOUR = np.asarray((NOW - TIMES).days), np.asarray(TIMES.hour)
RNG = np.random.default_rng(0)
TEMP_C = 10 - 15 * np.cos((TIMES.day_of_year.to_numpy() - 17) / 58.1)
TEMP_C += RNG.normal(0, 4, 381)[DAYS_AGO]
SHAPE = (1 + 0.3 * np.cos(HOUR / 3.82)) * RNG.normal(1, 0.05, len(TIMES))
HEATED_KW = (60 + 2 * np.maximum(15 - TEMP_C, 0)) * SHAPE
COOLED_KW = (40 + 15 * np.maximum(TEMP_C - 19, 0)) * SHAPE
SUN_KW = np.maximum(np.cos((HOUR - 18) / 3.82), 0) * RNG.uniform(0.3, 1, 381)[DAYS_AGO]
COLDEST_DAYS_AGO = pd.Series(TEMP_C).groupby(DAYS_AGO).mean().nsmallest(4).index
PUMP_KW = 0.1 * np.maximum(17 - TEMP_C, 1) * SHAPE


def only(kw, first_ago, last_ago=0):
    return np.where((first_ago > DAYS_AGO) & (last_ago <= DAYS_AGO), kw, np.nan)


METERS = {
    "heated": HEATED_KW,
    "cooled": COOLED_KW,
    "huge": 400 * HEATED_KW,
    "solar": HEATED_KW - 400 * SUN_KW,
    "winter": only(COOLED_KW, 100),
    "summer": only(HEATED_KW, 290, 160),
    "stale": only(HEATED_KW, 380, 50),
    "holiday": HEATED_KW * np.where(DAYS_AGO < 4, 0.35, 1),
    "cold holiday": HEATED_KW * np.where(np.isin(DAYS_AGO, COLDEST_DAYS_AGO), 0.35, 1),
    "dead": 0 * HEATED_KW,
    "no ratio": HEATED_KW / 100,
}
PUMPS = {"old": PUMP_KW, "new": only(PUMP_KW, 14)}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meters")
    kw = pd.DataFrame(METERS | PUMPS, TIMES).rename_axis(index="time", columns="device_id")
    rows = kw.stack().dropna().round(3).rename("energy_kwh").reset_index()
    rows["outdoor_temp_c"] = rows.time.map(pd.Series(TEMP_C.round(1), TIMES))
    rows.to_parquet(folder / "readings.parquet")
    listed = [f"{id},42,-93.6,America/Chicago,{id},{'yes' * (id in METERS)}\n" for id in kw]
    header = "device_id,latitude,longitude,timezone,feeder,whole_feeder\n"
    (folder / "devices.csv").write_text(header + "".join(listed))
    with parallel_config("sequential"):
        heatcast("batch", folder, "--db", folder / "fleet.db", "--at", iso(NOW.timestamp()))
    return folder


@pytest.fixture
def judge(dataset, tmp_path):
    def assets(capacities, places, header="feeder,parent,capacity_kw,other_load_kw", **what_if):
        """Each asset by its name. `places` has the feeders of the devices that are not retired."""
        db = shutil.copyfile(dataset / "fleet.db", tmp_path / "fleet.db")
        (tmp_path / "c.csv").write_text("\n".join([header, *capacities.split()]))
        moved = "".join(f"{id},{feeder}\n" for id, feeder in places.items())
        (tmp_path / "f.csv").write_text(f"pump_id,feeder\n{moved}")
        grid = GridFiles(tmp_path / "c.csv", tmp_path / "f.csv").read()
        with FleetDatabase(str(db)) as database:
            retire(database, sorted({*METERS, *PUMPS} - places.keys()), NOW.timestamp())
            with database.transaction() as connection:
                found = Fleet(connection, grid, NOW.timestamp()).report(WhatIf(**what_if))
        assert found.pumps == len(places.keys() & PUMPS)
        return {each.feeder: each for each in found.feeders}

    return assets


@pytest.mark.parametrize("meter", ["heated", "cooled", "huge", "solar"])
def test_a_meter_of_any_size_is_planned_from_its_own_history(judge, meter):
    highest_kw = METERS[meter].max()
    found = judge(f"T,,{highest_kw - 1},", {meter: "T"})["T"]
    assert (found.verdict, found.pumps, found.meters) == ("over", 0, [meter])
    assert found.measured_peak_kw == pytest.approx(highest_kw, abs=0.01)
    assert highest_kw <= found.peak_kw < 1.6 * highest_kw
    assert found.spell == ("hot" if meter == "cooled" else "cold")
    assert all(hour.p10_kw < hour.mean_kw < hour.p90_kw for hour in found.week)
    assert (min(hour.mean_kw for hour in found.week) < 0) == (meter == "solar")


@pytest.mark.parametrize("meter", ["holiday", "cold holiday"])
def test_a_few_quiet_days_lower_neither_the_peak_nor_the_year(judge, meter):
    usual, found = (judge("T,,400,", {each: "T"})["T"] for each in ("heated", meter))
    assert found.peak_kw == pytest.approx(usual.peak_kw, rel=0.03)
    assert found.year_mwh == pytest.approx(usual.year_mwh, rel=0.02)
    assert any("holiday" in doubt.text for doubt in found.ledger) == (meter == "holiday")


def test_where_summers_are_hot_a_new_pump_cools(judge):
    alone, added = (judge("T,,400,", {"cooled": "T"}, added={"T": n})["T"] for n in (0, 10))
    assert (added.spell, added.peak_kw - alone.peak_kw > 8) == ("hot", True)


def test_a_meter_includes_old_pumps_and_other_load_but_no_added_or_new_pump(judge):
    alone = judge("T,,400,", {"stale": "T"})["T"]
    tree = "T,,400,90 A,T,200,50"
    found = judge(tree, {"stale": "T", "old": "A", "listed": "A"})
    assert (found["T"].headroom_kw, found["T"].year_mwh) == (alone.headroom_kw, alone.year_mwh)
    assert (found["T"].pumps, found["T"].pumps_in_meters) == (1, 2)
    assert found["A"].other_load_kw == 50
    assert 3 < found["A"].peak_kw < 20  # The meter is not its listed pump's model.
    newer = judge(tree, {"stale": "T", "new": "A"})["T"]
    assert (newer.pumps, newer.pumps_in_meters) == (1, 0)
    assert 2 < newer.peak_kw - alone.peak_kw < 8


def test_a_pump_that_came_after_the_meters_last_winter_is_a_doubt(judge):
    found = judge("T,,400,", {"heated": "T", "new": "T"})["T"]
    assert found.pumps_in_meters == 1
    assert any("(new)" in doubt.text and doubt.kw > 2 for doubt in found.ledger)


def test_the_room_beside_a_meter_is_exact(judge):
    found = judge("T,,400,", {"heated": "T"})["T"]
    assert (found.verdict, found.room_for_pumps > 10) == ("ok", True)
    for more, is_over in ((0, False), (1, True)):
        added = judge("T,,400,", {"heated": "T"}, added={"T": found.room_for_pumps + more})["T"]
        assert (added.verdict == "over") == is_over


def test_a_parent_sums_meters_with_their_siblings_unless_it_has_its_own(judge):
    tree, places = "S,,1e5, A,S,400,70 B,S,400, C,S,90,30", {"heated": "A", "solar": "B"}
    found = judge(tree, places | {"old": "C"})
    assert (found["S"].meters, found["S"].other_load_kw) == (["heated", "solar"], 30)
    real_kw = (HEATED_KW + METERS["solar"] + PUMP_KW).max()
    assert found["S"].measured_peak_kw == pytest.approx(real_kw, abs=0.01)
    assert real_kw < found["S"].peak_kw < sum(found[name].peak_kw for name in "ABC")
    assert judge(tree.replace("1e5,", "1e5,110"), places)["S"].other_load_kw == 40
    nested = judge(tree, places | {"huge": "S"})
    assert nested["S"].headroom_kw == judge("S,,1e5,", {"huge": "S"})["S"].headroom_kw
    assert nested["A"].peak_kw == found["A"].peak_kw


@pytest.mark.parametrize(
    ("meters", "capacity_kw", "words"),
    [
        (["dead"], 900, "no usable readings"),
        (["summer"], 900, "not been read in a winter"),
        (["winter"], 150, "not been read in a summer"),
        (["no ratio"], 150, "Check its ratio"),
        (["stale"], 240, "no reading for 45 days"),
        (["solar"], 280, "more export"),
        (["heated", "cooled"], 350, "(heated, cooled)"),
    ],
)
def test_a_flawed_meter_hides_its_assets_load(judge, meters, capacity_kw, words):
    found = judge(f"S,,{capacity_kw}, T,S,{capacity_kw},0", dict.fromkeys(meters, "T"))
    assert found["T"].own_verdict == "unknown"
    assert words in found["T"].doubts_text
    assert found["T"].unaccounted_kw > 30
    assert found["S"].own_verdict == "unknown" or meters == ["solar"]


def test_a_meter_that_reads_less_than_its_parts_is_in_doubt(judge):
    found = judge("S,,900, T,S,1e5,", {"heated": "S", "huge": "T"})
    assert "less than what is below it" in found["S"].doubts_text


def test_an_asset_whose_meter_may_be_misnamed_is_not_ok(judge):
    places = {"heated": "T-1", "cooled": "T2", "old": "T3"}
    found = judge("T1,150 T2,900 T3,150", places, "feeder,capacity_kw")
    assert [found[name].verdict for name in ("T1", "T2", "T3")] == ["unknown", "ok", "unknown"]


def test_a_meters_rows_for_a_power_flow_are_its_planning_day(dataset, tmp_path):
    (tmp_path / "f.csv").write_text("pump_id,feeder\nold,stale\nnew,stale\n")
    files = "--feeders", tmp_path / "f.csv", "--loads", tmp_path / "loads.csv"
    found = json.loads(heatcast("report", "--db", dataset / "fleet.db", "--json", *files))
    (day,) = (f["profiles"]["planning"] for f in found["feeders"] if f["feeder"] == "stale")
    rows = pd.read_csv(tmp_path / "loads.csv").query("feeder == 'stale'")
    assert set(rows.pump_id) == {"stale", "new"}
    assert rows.groupby("hour").p_kw.sum().tolist() == pytest.approx(day["kw"])


def test_the_trainer_gets_no_meter_of_a_whole_feeder(dataset):
    assert {device.id for device in read_dataset(dataset).devices} == PUMPS.keys()


def test_import_keeps_a_substations_megawatts_and_its_export(tmp_path):
    kw = pd.Series(100 * METERS["solar"], TIMES)[-40 * 24 :].round()
    export = pd.DataFrame({"meter": "S", "time": kw.index, "kw": kw})
    export.to_csv(tmp_path / "export.csv", index=False)
    (folder := tmp_path / "meters").mkdir()
    header = "device_id,latitude,longitude,timezone,whole_feeder"
    (folder / "devices.csv").write_text(f"{header}\nS,42,-93.6,America/Chicago,yes\n")
    options = "--dataset", folder, "--id", "meter", "--column", "kw=power:kW"
    heatcast("import", tmp_path / "export.csv", *options)
    db = tmp_path / "fleet.db"
    heatcast("batch", folder, "--db", db, "--at", iso(NOW.timestamp()))
    message = create_app(PageSettings(str(db)), time.time).test_client().get("/pump/S").text
    assert "Meter S" in message
    (found,) = json.loads(heatcast("report", "--db", db, "--json"))["feeders"]
    assert found["peak_kw"] >= kw.max()
    assert min(found["profiles"]["normal"]["kw"]) < -5000
