import random
import signal
import subprocess
import sys
from unittest.mock import Mock

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from heatcast.virtual_meter.channels import statistics_of
from heatcast_trainer.virtual_meter import aggregation, buckets, dialect, rows
from support import eventually
from support.trainer import CHANNEL_SOURCES, CHANNELS, as_messages, prepare, read_csv

HEADER = f"deviceId,timedate,period,{','.join(CHANNELS)},x1,x2,x3,deviceType"


def row(minute, value=0.5, device="a", x2=0.25):
    time = f"2025-01-13 {minute // 60:02}:{minute % 60:02}:00 UTC"
    return f"{device},{time},train,{','.join([str(value)] * 13)},0.0,{x2},4,19"


ROWS = [row(5 * n, round(0.3 + n / 100, 2), device) for device in "ab" for n in range(30)]


def hours_of(folder):
    return pl.read_parquet(folder / "hours" / "*.parquet").sort("deviceId", maintain_order=True)


def prepared(folder, lines, newline="\n", exit_code=0):
    folder.mkdir(exist_ok=True)
    (folder / "data.csv").write_bytes(newline.join(lines).encode())
    output = prepare(folder, exit_code=exit_code)
    return output if exit_code else (hours_of(folder), output)


@pytest.fixture
def _small_chunks(monkeypatch):
    monkeypatch.setattr(dialect, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(aggregation, "HOURS_PER_PART", 3)
    monkeypatch.setattr(buckets, "BUCKET_BYTES", 2000)


def test_an_hour_by_hand(tmp_path):
    lines = [HEADER, row(0, 0.1, x2=1), row(55, 0.5, x2=""), row(60, 0.9, x2="")]
    first, second = prepared(tmp_path, lines)[0].to_dicts()
    assert str(first["time"]) == "2025-01-13 00:00:00+00:00"
    wanted = {"readings": 2, "t1_mean": 0.3, "t4_min": 0.1, "t7_max": 0.5, "t8_sd": 0.2, "load": 1}
    assert {name: first[name] for name in wanted} == pytest.approx(wanted)
    assert (second["t8_sd"], second["load"]) == (0, None)


def test_a_file_without_loads_can_be_prepared(tmp_path):
    lines = [
        HEADER.replace("x2,", ""),
        row(0).replace("0.25,", ""),
        " " + row(5).replace("0.25,", " "),
    ]
    assert prepared(tmp_path, lines)[0].select("readings", "load").rows() == [(2, None)]


def test_a_device_without_a_usable_row_is_named(tmp_path):
    (tmp_path / "devices.csv").write_text("deviceId,deviceType\na,1\nb,1\ndead,1\n")
    _, output = prepared(tmp_path, [HEADER, *ROWS, row(0, "", "dead")])
    assert "without any usable row: 1, such as 'dead'" in output


def test_a_load_outside_the_training_period_is_not_learned_from(tmp_path):
    hours, _ = prepared(tmp_path, [HEADER, row(0), row(60).replace("train", "Test")])
    assert hours["load"].to_list() == [0.25, None]


def test_the_aggregates_equal_the_agents(meter_fleet, new_gateway):
    every = read_csv(meter_fleet / "data.csv")
    own = [row for row in every if row["deviceId"] == every[0]["deviceId"]][:1500]
    streamed = new_gateway(*CHANNEL_SOURCES).replay(*as_messages(own))[:-1]
    hours = hours_of(meter_fleet).filter(deviceId=own[0]["deviceId"]).head(len(streamed))
    assert len(streamed) > 100
    assert hours["time"].dt.strftime("%FT%TZ").to_list() == [hour["time"] for hour in streamed]
    for name in statistics_of(CHANNELS):
        expected = [hour[name.removesuffix("_mean")] for hour in streamed]
        assert hours[name].to_list() == pytest.approx(expected, abs=1e-6), name


@pytest.mark.usefixtures("_small_chunks")
def test_any_order_and_any_repeats_give_the_same_hours(tmp_path):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])

    @settings(max_examples=12)
    @given(st.lists(st.sampled_from(ROWS), max_size=150), st.integers())
    def check(repeats, seed):
        lines = random.Random(seed).sample(ROWS + repeats, len(ROWS) + len(repeats))
        hours, output = prepared(tmp_path, [HEADER, *lines])
        assert_frame_equal(hours, clean, abs_tol=1e-7)
        assert (f"Skipped {len(repeats)}," in output) == bool(repeats)

    check()


@pytest.mark.usefixtures("_small_chunks")
def test_of_two_readings_for_one_time_the_first_counts(tmp_path):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])
    hours, output = prepared(tmp_path, [HEADER, *ROWS, row(0, 0.99)])
    assert_frame_equal(hours, clean)
    assert "Skipped 1, the first in line 62: it repeats" in output


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (row(1, "oops"), "t1 is not a number"),
        (row(1, ""), "t1 has no value"),
        (row(1, "nan"), "t1 has no value"),
        (row(1, 999), "t1 is not a number from -0.5 to 1.5"),
        (row(1, x2="high"), "x2 is not a number"),
        (row(1, x2=-1), "x2 is not a number from 0"),
        (row(1, x2="inf"), "x2 is not a number"),
        (row(1, device=""), "deviceId is empty"),
        (row(1).replace("2025", "1970"), "timedate is not a clear time"),
        (row(1).replace("01-13", "13-45"), "timedate is not a clear time"),
        (row(1)[:-8], "it does not have 20 cells"),
        (row(1) + row(2), "it does not have 20 cells"),
        ('"' + row(1)[:30], "it does not have 20 cells"),
        ("\x00\x01\xff", "it does not have 20 cells"),
    ],
)
@pytest.mark.parametrize("place", [0, 40])
def test_a_bad_row_is_skipped_and_reported(tmp_path, line, fault, place):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])
    hours, output = prepared(tmp_path, [HEADER, *ROWS[:place], line, *ROWS[place:]])
    assert_frame_equal(hours, clean, abs_tol=1e-7)
    assert f"Skipped 1, the first in line {place + 2}: {fault}" in output


@pytest.mark.usefixtures("_small_chunks")
def test_faults_are_counted_across_chunks_and_listed_by_their_first_line(tmp_path):
    lines = [HEADER, *ROWS[:20], ROWS[0], *ROWS[20:40], "oops", *ROWS[40:], "oops", ROWS[-1]]
    assert (
        "Skipped 2, the first in line 22: it repeats the device and minute of an earlier row.\n"
        "Skipped 2, the first in line 43: it does not have 20 cells.\n"
    ) in prepared(tmp_path, lines)[1]


def each_line(change):
    return lambda lines: [change(line) for line in lines]


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize(
    "respell",
    [
        lambda lines: ["\ufeffFleet export", "", *lines[:9], "", ",,,", lines[0], *lines[9:], ""],
        lambda lines: [lines[0].upper(), *lines[1:]],
        each_line(lambda line: line + "\r"),
        each_line(lambda line: line + ","),
        each_line(lambda line: line.replace(",", " , ")),
        each_line(lambda line: line.replace(",", "\t")),
        each_line(lambda line: line.replace(",", ";").replace(".", ",")),
        each_line(lambda line: '"' + line.replace(",", '","') + '"'),
        each_line(lambda line: '"' + line.replace(",", '","').replace(".", ",") + '"'),
        each_line(lambda line: ",".join(reversed(line.split(",")))),
        each_line(lambda line: line.replace("2025-01-13", "13.01.2025").replace(":00 UTC", "")),
        each_line(lambda line: line.replace("13 0", "13T1").replace(" UTC", "+10:00")),
    ],
)
def test_other_spellings_give_the_same_hours(tmp_path, respell):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])
    hours, output = prepared(tmp_path, respell([HEADER, *ROWS]))
    assert_frame_equal(hours, clean, abs_tol=1e-7)
    assert "Skipped" not in output


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([HEADER], "holds no rows"),
        ([HEADER.replace("t7,", "tank,"), *ROWS], "has no column 't7'"),
        (
            [HEADER, *(row(n, 45.5) for n in range(9))],
            "9 of 9 rows are bad, most of them like line 2",
        ),
        ([HEADER, row(0).replace("2025-01-13", "01/02/2025")], "the day or the month first"),
        ([HEADER, "x" * 3_000_000], "a line of over 1 MiB"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_the_last_result(tmp_path, lines, cause):
    before, _ = prepared(tmp_path, [HEADER, *ROWS])
    assert cause in prepared(tmp_path, lines, exit_code=1)
    assert_frame_equal(hours_of(tmp_path), before)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".lock", "data.csv", "hours"]


def test_a_killed_run_leaves_no_result_and_the_next_clears_up(meter_fleet, tmp_path):
    hang = "from heatcast_trainer.virtual_meter import preparing as p; import signal;"
    hang += "p.write_summary = lambda *_: signal.pause();"
    script = f"{hang} from heatcast_trainer.cli import commands; commands()"
    command = ["meter", "prepare", meter_fleet / "data.csv", "--out", tmp_path]
    with subprocess.Popen([sys.executable, "-c", script, *command]) as process:
        eventually(lambda: list(tmp_path.rglob("*.parquet")))
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "hours").exists()
    prepare(meter_fleet, out=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".lock", "hours"]


def test_a_folder_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "hours").mkdir()
    assert "is in the way" in prepared(tmp_path, [HEADER, *ROWS], exit_code=1)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_lines_keep_their_numbers_among_empty_ones(tmp_path, newline):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])
    padded = [ROWS[0].replace(",", " , "), *ROWS[1:]]
    hours, output = prepared(tmp_path, [HEADER, *[""] * 2500, *padded, "", "oops"], newline)
    assert_frame_equal(hours, clean, abs_tol=1e-7)
    assert "Skipped 1, the first in line 2563" in output


@pytest.mark.parametrize("title", [[], ["Fleet export"], ["\ufeffFleet export", "", "of 2025", ""]])
def test_a_flawless_file_is_read_once_and_whole(tmp_path, monkeypatch, title):
    monkeypatch.delattr(rows, "_read_closely")
    monkeypatch.setattr(aggregation, "check_chunk", check := Mock(wraps=rows.check_chunk))
    (tmp_path / "fleet 1").mkdir()
    (tmp_path / "fleet 1" / "data.csv").write_text("what a glob pattern would match")
    assert "Read 60 rows." in prepare_lines(tmp_path / "fleet [1]", [*title, HEADER, *ROWS])
    check.assert_called_once()


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [("4,", ("4", None)), ('"4",""', ("4", None)), ('"4,5",', ("4,5", None))],
)
def test_empty_and_quoted_cells_need_no_close_look(tmp_path, monkeypatch, labels, wanted):
    monkeypatch.delattr(rows, "_read_closely")
    hours, _ = prepared(tmp_path, [HEADER, *(line.replace("4,19", labels) for line in ROWS)])
    assert set(hours.select("x3", "deviceType").rows()) == {wanted}


@pytest.mark.usefixtures("_small_chunks")
def test_two_stray_quotes_swallow_no_lines(tmp_path):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])
    hours, output = prepared(tmp_path, [HEADER, '"oops', *ROWS[:2], 'oops"', *ROWS[2:]])
    assert_frame_equal(hours, clean, abs_tol=1e-7)
    assert "Skipped 2, the first in line 2" in output


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("place", [1, 20], ids=["same chunk", "later chunk"])
def test_the_first_reading_counts_even_if_it_needs_a_close_look(tmp_path, place):
    clean, _ = prepared(tmp_path, [HEADER, *ROWS])
    lines = [HEADER, ROWS[0].replace(",", " , "), *ROWS[1:place], row(0, 0.99), *ROWS[place:]]
    hours, output = prepared(tmp_path, lines)
    assert_frame_equal(hours, clean, abs_tol=1e-7)
    assert f"Skipped 1, the first in line {place + 2}: it repeats" in output


@pytest.mark.parametrize("step", [1, 7], ids=["in order", "shuffled"])
def test_a_bucket_too_large_to_hold_is_added_up_in_shares(tmp_path, monkeypatch, step):
    ordered = [row(5 * n, n / 100, device) for device in "abcde" for n in range(20)]
    lines = [HEADER, *(ordered[n * step % 100] for n in range(100))]
    clean, _ = prepared(tmp_path, lines)
    monkeypatch.setattr(buckets, "HELD_BYTES", 2000)
    assert_frame_equal(prepared(tmp_path, lines)[0], clean)
    assert len(list((tmp_path / "hours").glob("*.parquet"))) > 1


def test_bytes_that_are_not_utf8_spoil_only_their_line(tmp_path):
    (tmp_path / "data.csv").write_bytes("\n".join([HEADER, *ROWS, "\xff\xfe"]).encode("latin-1"))
    assert "Read 60 rows.\nSkipped 1, the first in line 62" in prepare(tmp_path)


def test_utf16_is_refused_by_name(tmp_path):
    (tmp_path / "data.csv").write_text("\n".join([HEADER, *ROWS]), "utf-16")
    assert "not plain CSV in UTF-8" in prepare(tmp_path, exit_code=1)


def prepare_lines(folder, lines):
    folder.mkdir()
    (folder / "data.csv").write_text("\n".join(lines), "utf-8")
    return prepare(folder)
