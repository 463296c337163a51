import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from heatcast.demo.broker import free_port


def find_postgres():
    """The folder of its programs, which Debian keeps off the path."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).parent


class Postgres:
    """A server of its own, on loopback."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.port = free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=heatcast", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("pg_ctl", "start", "--log", self.folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=fast")

    def new_database(self, options=""):
        server = f"postgresql://heatcast@127.0.0.1:{self.port}"
        name = f"db_{secrets.token_hex(4)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [find_postgres() / program, *arguments, "-D", self.folder / "data"]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, capture_output=True)
