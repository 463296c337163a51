"""Readings come out by device, whatever the files' order, format and size."""

import gzip
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.datasets import parts
from heatcast.datasets.hours import as_hours
from heatcast.datasets.readings import ROW, Readings
from support import T0

IDS = [f"Zähler {number}" for number in range(11)]
CELLS = [(IDS[n % 11], int(T0) + 3600 * (n // 11), n / 4) for n in range(220)]
SHUFFLED = [CELLS[index] for index in np.random.default_rng(0).permutation(len(CELLS))]
CSV = "device_id,time,energy_kwh\n" + "".join(f"{a},{iso(b)},{c}\n" for a, b, c in SHUFFLED)
UTC = ZoneInfo("UTC")


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(parts, "_CHUNK_ROWS", 16)
    monkeypatch.setattr(parts, "_CHUNK_CHARACTERS", 1000)


def read(folder):
    (folder / "scratch").mkdir()
    return Readings(folder, IDS, folder / "scratch")


def cells(readings):
    rows = np.concatenate(list(readings.by_device()))
    return [(IDS[device], time_s, kwh) for device, time_s, kwh, _ in rows.tolist()]


IN_ORDER = sorted(CELLS, key=lambda cell: IDS.index(cell[0]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("readings.csv", CSV.encode()),
        ("Readings.CSV", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("readings.csv.gz", gzip.compress(CSV.encode())),
        ("readings.txt", CSV.replace(",", "\t").encode("utf-16")),
        ("readings.csv", ("Export\n\n" + CSV.replace(",", ";").replace(".", ",")).encode("cp1252")),
        ("readings.csv", CSV.replace("0\n", "0,,\n# checked\n\n").encode()),
    ],
    ids=["plain", "windows", "packed", "utf-16", "german", "untidy"],
)
def test_an_unsorted_csv_file_in_many_chunks(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert cells(read(tmp_path)) == IN_ORDER


@pytest.mark.parametrize(
    "kind", [pa.timestamp("s", "Europe/Zurich"), pa.timestamp("s"), pa.int64()]
)
def test_an_unsorted_parquet_file_in_many_chunks(tmp_path, kind):
    ids, time_s, kwh = zip(*SHUFFLED, strict=True)
    columns = [pa.array(ids).dictionary_encode(), pa.array(time_s, kind), pa.array(kwh, "float32")]
    table = pa.table(columns, ["Device ID", "time", "energy_kwh"])
    pq.write_table(table, tmp_path / "readings.parquet")
    assert cells(read(tmp_path)) == IN_ORDER


def test_a_fault_in_a_later_chunk_has_its_line(tmp_path):
    (tmp_path / "readings.csv").write_text(CSV + "Zähler 1,2026-01-01,1,5\n")
    with pytest.raises(InputFileError, match="line 222: 4 cells under 3 column names"):
        read(tmp_path)


def rows(step_s, count, kwh=1.0, temp_c=5.0):
    found = np.zeros(count, ROW)
    found["time_s"], found["kwh"], found["temp_c"] = T0 + step_s * np.arange(count), kwh, temp_c
    return found


@pytest.mark.parametrize("minutes", [1, 15, 45, 60, 90, 480, 1440])
def test_any_interval_gives_the_same_hours(minutes):
    hours, faults = as_hours(rows(60 * minutes, 3 * 1440 // minutes, kwh=minutes / 30), UTC)
    assert hours.energy_kwh == pytest.approx([2] * 72)
    assert (set(hours.coverage), set(hours.spread), faults) == ({1}, {minutes > 60}, None)


def test_a_day_that_has_not_ended_is_left_out():
    assert len(as_hours(rows(86400, 3), UTC, T0 + 71 * 3600)[0].start_s) == 48


def test_a_lone_row_is_of_unknown_length():
    assert not as_hours(rows(86400, 1, kwh=40), UTC)[0].coverage.any()


def test_a_running_total_is_refused():
    with pytest.raises(InputFileError, match="not a total"):
        as_hours(rows(86400, 60, kwh=30.0 * np.arange(60)), UTC)


def test_temperatures_in_fahrenheit_cost_no_energy():
    hours, faults = as_hours(rows(3600, 48, temp_c=np.linspace(40, 80, 48)), UTC)
    assert "cannot be °C" in faults
    assert np.isnan(hours.temp_c).all()
    assert hours.energy_kwh.sum() == pytest.approx(48)
