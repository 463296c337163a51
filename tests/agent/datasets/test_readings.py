"""Readings come out by device, whatever the files' order, format and size."""

import gzip
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.timestamps import iso
from heatcast.datasets import parts, pieces, readings
from heatcast.datasets.devices import read_devices
from heatcast.datasets.readings import Readings
from support import T0

IDS = [f"Zähler {number}" for number in range(11)]
CELLS = [(IDS[n % 11], int(T0) + 3600 * (n // 11), n / 4) for n in range(220)]
SHUFFLED = [CELLS[index] for index in np.random.default_rng(0).permutation(len(CELLS))]
CSV = "device_id,time,energy_kwh\n" + "".join(f"{a},{iso(b)},{c}\n" for a, b, c in SHUFFLED)
ZURICH = ZoneInfo("Europe/Zurich")


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(parts, "_CHUNK_ROWS", 16)
    monkeypatch.setattr(parts, "_CHUNK_CHARACTERS", 1000)


def read(folder):
    (folder / "scratch").mkdir()
    return Readings(folder, dict.fromkeys(IDS, ZURICH), folder / "scratch")


def cells(readings):
    rows = np.concatenate(list(readings.by_device()))
    return [(IDS[device], time_s, kwh) for device, time_s, kwh, *_ in rows.tolist()]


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


@pytest.mark.parametrize("names", [["readings_2026.csv"], ["readings.csv", "Readings 2/a.CSV"]])
def test_every_name_that_begins_with_readings_is_read(tmp_path, names):
    header, *lines = CSV.splitlines(keepends=True)
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(header + "".join(lines[number :: len(names)]), "utf-8")
    assert cells(read(tmp_path)) == IN_ORDER


def test_what_is_passed_over_is_named(tmp_path, caplog):
    (tmp_path / "2026").mkdir()
    for name in ("meters.csv", "2026/january.csv", "climate_zurich.csv"):
        (tmp_path / name).write_text(CSV, "utf-8")
    (tmp_path / "capacities.csv").write_text("feeder,capacity_kw\nT1,40\n")
    header = "device_id,latitude,longitude,timezone,feeders,remark"
    (tmp_path / "devices.CSV").write_text(f"{header}\na,47,8,UTC,T1,new\n")
    assert [each.id for each in read_devices(tmp_path)] == ["a"]
    read(tmp_path)
    assert [text.removeprefix(f"{tmp_path}/") for text in caplog.messages] == [
        "devices.CSV: the column 'feeders' is not read. Is it feeder?",
        "2026 has readings but is not read; to use them, move it into readings/",
        "climate_zurich.csv is not read; only climate.csv is",
        "meters.csv has readings but is not read; to use them, move it into readings/",
    ]


def around(day, zone, step="1h", mark=""):
    times = pd.date_range(f"{day} 00:00Z", periods=48, freq=step) - pd.Timedelta("4h")
    lines = (
        f"{i},{t:%F %T}{mark},{n}\n" for i in IDS for n, t in enumerate(times.tz_convert(zone))
    )
    return "device_id,time,energy_kwh\n" + "".join(lines)


@pytest.mark.parametrize("step", ["15min", "1h"])
@pytest.mark.parametrize(
    ("day", "mark", "words"),
    [
        ("2025-03-30", "", "skip the hour from 2025-03-30 02:00.*end each with Z"),
        ("2025-10-26", "", "repeat the hour from 2025-10-26 02:00.*import FILE"),
        ("2025-10-26", "Z", "--ignore-offsets"),
    ],
)
def test_local_times_that_show_a_clock_change_stop_the_run(tmp_path, day, mark, words, step):
    (tmp_path / "readings.csv").write_text(around(day, ZURICH, step, mark), "utf-8")
    with pytest.raises(HeatcastError, match=words):
        read(tmp_path)


def test_one_meter_that_lacks_that_hour_shows_nothing(tmp_path, caplog):
    lines = around("2025-03-30", "UTC").splitlines(keepends=True)
    lines.remove("Zähler 0,2025-03-30 02:00:00,6\n")
    (tmp_path / "readings.csv").write_text("".join(lines), "utf-8")
    assert len(cells(read(tmp_path))) == len(lines) - 1
    assert "without a zone, which are read as UTC" in caplog.text


@pytest.mark.parametrize("in_cluster_without_files", [False, True])
def test_pieces_that_are_read_apart_give_the_same_rows(
    tmp_path, monkeypatch, one_process, in_cluster_without_files
):
    monkeypatch.setattr(pieces, "_LEAST_TASK_BYTES", 500)
    monkeypatch.setattr(readings, "workers_can_use", lambda *_: not in_cluster_without_files)
    stray = [("stray", int(T0) + 3600 * n, n) for n in range(9)]
    mixed = [
        row for n, cell in enumerate(SHUFFLED) for row in [cell, *stray[n // 24 :][: n % 24 == 5]]
    ]
    ids, times_s, kwh = zip(*mixed, strict=True)
    table = pa.table({"device_id": ids, "time": list(map(iso, times_s)), "energy_kwh": kwh})
    pq.write_table(table, tmp_path / "readings.parquet", row_group_size=20)
    assert len(pieces.in_tasks([tmp_path / "readings.parquet"])) > 5
    found = read(tmp_path)
    assert cells(found) == IN_ORDER
    assert [(id, own["kwh"].tolist()) for id, own in found.unlisted_rows()] == [
        ("stray", [*range(9)])
    ]
    shares = list(found.shares())
    assert all(bool(share.runs) != in_cluster_without_files for share in shares)
    by_share = np.concatenate([own for share in shares for own in readings.rows_in(share)])
    assert by_share.tobytes() == np.concatenate(list(found.by_device())).tobytes()
