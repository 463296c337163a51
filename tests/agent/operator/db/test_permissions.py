"""Who may read the SQLite file, and a `report` that cannot write."""

import os
import shutil
import stat
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from heatcast.operator.db.database import FleetDatabase
from support.fleet import deliver, forecast, heatcast, report

_NOBODY = 65534


def test_a_new_database_is_for_its_owner_alone(tmp_path):
    path = tmp_path / "fleet.db"
    with FleetDatabase(str(path), create=True):
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}
    path.chmod(0o640)
    FleetDatabase(str(path), create=True).__exit__()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@contextmanager
def read_only(folder):
    """Permissions do not bind root, so it becomes another user for a while."""
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    if is_root := os.getuid() == 0:
        os.setresuid(_NOBODY, _NOBODY, 0)
    try:
        yield
    finally:
        if is_root:
            os.setresuid(0, 0, 0)
        folder.chmod(0o700)


@pytest.mark.parametrize("with_log", [False, True])
def test_a_read_only_folder_can_be_reported(file_db, with_log):
    deliver(file_db, forecast("a"))
    with tempfile.TemporaryDirectory() as name, FleetDatabase(file_db):
        deliver(file_db, forecast("b"))  # This stays in the log while the database is open.
        assert report(file_db)["pumps"] == 2
        heatcast("retire", "--help")  # It loads the command while it can.
        for suffix in ("", "-wal", "-shm") if with_log else ("",):
            shutil.copy(file_db + suffix, Path(name, "fleet.db" + suffix))
        copy = Path(name, "fleet.db")
        with read_only(Path(name)):
            assert report(copy)["pumps"] == 1 + with_log
            assert "read-only" in heatcast("retire", "a", "--db", copy, exit_code=1)
