"""The operator's commands, in a process that lacks what Windows lacks and writes as it does."""

import csv
import io
import subprocess
import sys

import pytest

from support.fleet import deliver, forecast
from support.pumps import write_simulated_fleet

LIKE_WINDOWS = """
import os, signal, sys
sys.modules["fcntl"] = None
for module, name in ((os, "nice"), (signal, "SIGHUP")):
    delattr(module, name)
for stream in (sys.stdout, sys.stderr):
    stream.reconfigure(encoding="cp1252", newline="\\r\\n")
import heatcast.__main__
"""


def on_windows(folder, *arguments):
    command = [sys.executable, "-c", LIKE_WINDOWS, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True)


def test_the_help_lists_every_command(tmp_path):
    result = on_windows(tmp_path, "--help")
    assert result.returncode == 0, result.stderr
    assert b"report" in result.stdout
    assert b"backup" in result.stdout


def test_an_export_goes_into_a_dataset(tmp_path):
    (tmp_path / "a.csv").write_text("time,kWh\n2025-01-01T00:00Z,1\n2025-01-01T01:00Z,2\n")
    options = ["--dataset", "meters", "--id", "@file", "--column", "kWh=energy"]
    assert b"3.00 kWh" in on_windows(tmp_path, "import", "a.csv", *options).stdout


def test_a_gateways_command_says_that_it_does_not_run(new_gateway, tmp_path):
    result = on_windows(tmp_path, "run", "--config", new_gateway().config_path)
    assert result.returncode == 1
    assert b"do not run on Windows" in result.stderr


@pytest.mark.parametrize("options", [[], ["--csv"]])
def test_a_redirected_report_from_a_drive_keeps_names_and_line_ends(tmp_path, options):
    (tmp_path / "C:" / "data").mkdir(parents=True)
    deliver(str(tmp_path / "C:/data/fleet.db"), forecast("a", "Łódź"))
    result = on_windows(tmp_path, "report", "--db", "C:/data/fleet.db", *options)
    assert result.returncode == 0, result.stderr
    assert "Łódź" in result.stdout.decode()
    assert b"\r\r" not in result.stdout
    if options:
        assert len(list(csv.reader(io.StringIO(result.stdout.decode(), newline=None)))) == 13


def test_what_windows_and_excel_leave_in_a_folder_is_no_fault(tmp_path):
    folder = write_simulated_fleet(tmp_path / "meters", devices=1, days=20)
    (folder / "readings").mkdir()
    (folder / "readings.parquet").rename(folder / "readings" / "all.parquet")
    (folder / "readings" / "~$march.xlsx").write_bytes(b"\x05owner" + bytes(159))
    (folder / "readings" / "desktop.ini").write_text("[.ShellClassInfo]\r\n", "utf-16")
    (folder / "readings" / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0\x81\x8d")
    result = on_windows(tmp_path, "batch", folder)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"Newest reading: 2023-09-20" in result.stdout
