"""A `batch` that is cut short leaves nothing behind."""

import errno
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from support.meters import batch, rows, stored, write


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_sigterm_leaves_neither_workers_nor_readings(tmp_path, scratch, file_db, spawn):
    ids = [f"m{number}" for number in range(300)]
    write(tmp_path / "meters", ids, rows("m0"))
    command, log = spawn("batch", tmp_path / "meters", "--db", file_db)
    while not list(scratch.glob("heatcast-*/forecasts")):
        assert command.poll() is None
        time.sleep(0.02)
    workers = psutil.Process(command.pid).children(recursive=True)
    command.terminate()
    assert command.wait(30) == 143
    assert "Traceback" not in log()
    assert "Warning" not in log()
    _, alive = psutil.wait_procs(workers, 5)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert list(scratch.iterdir()) == []
    assert stored(file_db) == {}


@pytest.mark.parametrize("name", ["rows 0 0", "forecasts", "small rows", "loads", "busiest days"])
def test_a_full_disk_is_named(tmp_path, scratch, file_db, one_process, monkeypatch, name):
    def open_unless_full(path, *arguments, opened=Path.open, **keywords):
        if path.name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, *arguments, **keywords)

    write(tmp_path / "meters", ["a"], rows("a"))
    monkeypatch.setattr(Path, "open", open_unless_full)
    output = batch(tmp_path / "meters", file_db, exit_code=1)
    assert "TMPDIR" in output
    assert "No space left" in output
    assert list(scratch.iterdir()) == []
    assert stored(file_db) == {}


def test_sigterm_lets_a_background_thread_finish():
    script = """
import signal, threading
from heatcast.core.shutdown import exit_on_sigterm
with exit_on_sigterm():
    (thread := threading.Timer(0.1, print, ["finished"])).daemon = True
    thread.start()
    signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (143, "finished\n")
