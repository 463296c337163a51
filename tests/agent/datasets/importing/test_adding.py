"""Imports add to a dataset night after night, and name what is wrong with each device."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from heatcast.datasets.importing import store
from support.exports import ENERGY, Dataset, by_hour, csv_text, local
from support.fleet import heatcast

TIMES = pd.date_range("2025-01-06", periods=4 * 96 + 1, freq="15min", tz="UTC")
KWH = np.random.default_rng(0).uniform(0.2, 0.6, len(TIMES)).round(3)
TOTAL = (5000 + KWH.cumsum() - KWH).round(3)
RIGHT = by_hour(TIMES[:-1], KWH[:-1])
COUNTER = ("--column", "v=counter:kWh")
WITH_TEMP = (*ENERGY, "--column", "t=outdoor_temp")


@pytest.fixture
def dataset(tmp_path):
    return Dataset(tmp_path)


def export(values=KWH, rows=slice(-1), device_id="a", temp_c=3.0):
    return csv_text("id,time,v,t", device_id, TIMES[rows], values[rows], temp_c)


def changed(rows, kwh):
    values = KWH.copy()
    values[rows] = kwh
    return values


@pytest.mark.parametrize(
    "cuts",
    [[(0, 190), (90, 290), (201, 385)], [(290, 385), (0, 97), (97, 290)], [(0, 385), (50, 150)]],
    ids=["overlapping", "a night comes late", "a part again"],
)
@pytest.mark.parametrize(("values", "options"), [(KWH, WITH_TEMP), (TOTAL, COUNTER)])
def test_files_in_any_order_give_each_hour_once(dataset, cuts, values, options):
    texts = [export(values, slice(a, min(b, 384 + (values is TOTAL)))) for a, b in cuts]
    for text in texts:
        dataset.load(text, *options)
    hours = dataset.read()["a"].hours
    assert (dataset.kwh(), set(hours.coverage), hours.spread.any()) == (approx(RIGHT), {1}, False)
    assert dataset.rows().energy_kwh.sum() == approx(KWH[:-1].sum())
    before = dataset.files()
    for text, again in zip(texts, [(), ("--overwrite",), ()], strict=False):
        assert "Stored 0 new" in dataset.load(text, *options, *again)
    assert dataset.files() == before


def test_one_reading_of_a_counter_each_night(dataset):
    for day, total in {1: 100, 2: 130, 4: 200, 3: 170, 5: 7, 6: 27}.items():
        dataset.load(f"id,time,v\na,2025-01-0{day},{total}\n", *COUNTER)
    assert dataset.rows().sort_values("time").energy_kwh.dropna().tolist() == approx(
        [30, 40, 30, 20]
    )
    assert dataset.causes() == {"counter_reset"}


def test_other_values_stay_until_they_are_overwritten(dataset, caplog):
    dataset.load(export(rows=slice(192)), *WITH_TEMP)
    corrected = changed(slice(100, 150), 0.9)
    dataset.load(export(corrected, slice(96, -1)), exit_code=3)
    assert "'a': the dataset has other values" in caplog.text
    assert dataset.kwh() == approx(RIGHT)
    dataset.load(export(corrected, slice(96, -1)), *ENERGY, "--overwrite")
    assert dataset.kwh() == approx(by_hour(TIMES[:-1], corrected[:-1]))
    assert dataset.rows().energy_kwh.sum() == approx(corrected[:-1].sum())
    assert dataset.read()["a"].hours.temp_c[:48].tolist() == [3] * 48


def test_temperatures_may_come_later_and_be_corrected(dataset):
    dataset.load(export())
    dataset.load(export(temp_c=3.0), "--column", "t=outdoor_temp")
    dataset.load(export(temp_c=-3.0), *WITH_TEMP, exit_code=3)
    dataset.load(export(temp_c=-3.0), *WITH_TEMP, "--overwrite")
    assert (dataset.kwh(), set(dataset.read()["a"].hours.temp_c)) == (approx(RIGHT), {-3})


def test_readings_that_no_import_wrote_are_not_repeated(dataset, caplog):
    text = csv_text("device_id,time,energy_kwh", "a", TIMES[:190], KWH[:190])
    (dataset.folder / "readings.csv").write_text(text)
    dataset.load(export(rows=slice(96, -1)))
    assert (dataset.kwh(), dataset.causes()) == (approx(RIGHT), set())
    dataset.load(export(2 * KWH, slice(96)), *ENERGY, "--overwrite", exit_code=3)
    assert "Take them out of the file" in caplog.text


@pytest.mark.parametrize("published", [0, 1])
def test_an_interruption_loses_nothing(dataset, monkeypatch, published):
    dataset.load(export(rows=slice(192)))
    before, publish, calls = dataset.kwh(), store._publish, iter(range(9))

    def interrupted(*paths):
        if next(calls) == published:
            raise KeyboardInterrupt
        publish(*paths)

    corrected = changed(slice(100, 150), 0.9)
    after = by_hour(TIMES[:-1], corrected[:-1])
    with monkeypatch.context() as patch:
        patch.setattr(store, "_publish", interrupted)
        dataset.load(export(corrected), *ENERGY, "--overwrite", exit_code=1)
    assert dataset.kwh() == approx(after if published else before)
    (dataset.folder / ".import").mkdir()  # as a killed process leaves it
    (dataset.folder / ".import/new").write_text("cut off")
    dataset.load(export(corrected), *ENERGY, "--overwrite")
    assert dataset.kwh() == approx(after)
    assert dataset.rows().energy_kwh.sum() == approx(corrected[:-1].sum())


def test_one_import_at_a_time(dataset):
    with store.sole_import(dataset.folder):
        assert "another import is adding" in dataset.load(export(), exit_code=1)


def test_a_faulty_device_or_file_costs_only_itself(dataset, caplog):
    files = {
        "1.csv": export() + export(3000 * KWH, device_id="b"),
        "2.csv": export(device_id="0A"),
        "3.csv": "id,time,v\n",
    }
    assert "Errors, named above: 3" in dataset.load(files, exit_code=3)
    for words in ("3.csv has no rows", "'b': column 'v' cannot be energy", "which has 'a'"):
        assert words in caplog.text
    assert (dataset.kwh(), dataset.causes("b")) == (approx(RIGHT), {"refused"})
    dataset.load(export(device_id="b"))
    dataset.list(["a", "b", "0A"])
    assert (dataset.kwh("0A"), dataset.causes("b")) == (approx(RIGHT), set())


def test_each_faulty_row_reaches_the_findings_until_it_is_mended(dataset, caplog):
    values = changed([10, 90], [100, -1]).astype(object)
    values[30] = "err"
    dataset.load(export(values) + f"a,{TIMES[50]},{KWH[50] + 0.001},3\na,,0.4,3\n")
    assert "'a': rows skipped" in caplog.text
    assert dataset.causes() == {"spike", "negative", "unreadable", "conflicting", "bad_time"}
    assert dataset.rows().energy_kwh.max() < 3
    dataset.load(export())
    assert dataset.kwh() == approx(RIGHT, abs=0.002)
    assert dataset.causes() == {"conflicting", "bad_time"}


def test_a_rejected_value_is_judged_again_when_more_is_known(dataset):
    large = np.where(TIMES.hour == 5, 20 + KWH, KWH)
    dataset.load(export(large, slice(96)))
    assert dataset.causes() == {"spike"}
    dataset.load(export(large, slice(96, -1)))
    assert (dataset.kwh(), dataset.causes()) == (approx(by_hour(TIMES[:-1], large[:-1])), set())


def test_fahrenheit_costs_only_the_temperatures(dataset, caplog):
    dataset.load(export(temp_c=37.4), *WITH_TEMP, exit_code=3)
    assert "fits with --column t=outdoor_temp:F" in caplog.text
    assert (dataset.kwh(), dataset.causes()) == (approx(RIGHT), {"temperature_unit"})
    dataset.load(export(temp_c=37.4), *ENERGY, "--column", "t=outdoor_temp:F")
    assert not dataset.causes()


def test_from_an_export_alone_to_a_report(tmp_path, one_process):
    dataset, ids = Dataset(tmp_path, ids=()), ["=1+1", "Zähler 7"]
    text = "".join(csv_text("id,time,v", each, local(TIMES), KWH) for each in ids)
    assert "Give --timezone" in dataset.load(text, exit_code=1)
    assert "Fill in" in dataset.load(text, *ENERGY, "--timezone", "Europe/Zurich")
    assert "Stored 0 new" in dataset.load(text)
    path = dataset.folder / "devices.csv"
    assert path.read_text("utf-8-sig").splitlines()[1] == "'=1+1,,,Europe/Zurich,,,,,,"
    run = ["batch", dataset.folder, "--db", tmp_path / "fleet.db", "--at", "2025-01-11"]
    assert "latitude" in heatcast(*run, exit_code=1)
    path.write_bytes(path.read_bytes().replace(b",,,Europe/Zurich,", b",47,8,Europe/Zurich,T1"))
    assert "Without readings" not in heatcast(*run)
