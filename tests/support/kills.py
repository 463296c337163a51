"""Kills a real heatcast command at each call by which it changes a file."""

import re
import shutil
import subprocess
import sys
from collections import Counter

from support.maintenance import as_released, dump

_CALLS = "write,pwrite64,ftruncate,fsync,fdatasync,/^(rename|link|unlink|mkdir|rmdir)"
_FORGET = ("forget", "--pump", "p1", "--from", "2026-01-11T12:00", "--to", "2026-01-13", "--yes")
COMMANDS = ("forget", "rename", "restore")


def outcomes(gateway, name, at_most=None):
    """For each kill, on the release's state: "before", "after", or else where it struck."""
    as_released(gateway).cli("backup", copy := gateway.folder / "copy.db")
    arguments = {"forget": _FORGET, "rename": ("rename", "p1", "p9"), "restore": ("restore", copy)}
    if name == "restore":
        gateway.cli(*_FORGET)

    def state():
        found = dump(gateway)
        # A rename is stored with its time, and with the brokers that it has reached since.
        found["setting"] = [(key, key == "renames" or value) for key, value in found["setting"]]
        return found

    before, found, retried = state(), {}, {}
    for point in _kill_everywhere(gateway, *arguments[name], at_most=at_most):
        found[point] = state()
        gateway.cli(*arguments[name])  # nothing that is left behind stops a second try
        retried[point] = state()["stream_hour"]
    after = found.pop("the end")
    for point in found:
        assert retried[point] == after["stream_hour"], point
        yield "before" if found[point] == before else "after" if found[point] == after else point


def _kill_everywhere(gateway, *arguments, at_most):
    """Yield after each run, with its state folder in place. The last one is not killed.

    With `at_most`, so many points are taken, evenly spread.
    """
    state, before, log = (gateway.folder / name for name in ("state", "before", "trace"))
    shutil.copytree(state, before)
    command = [sys.executable, "-B", "-m", "heatcast", *arguments, "--config", gateway.config_path]

    def run(*options):
        shutil.rmtree(state)
        shutil.copytree(before, state)
        strace = ["strace", "-o", log, "-e", f"trace={_CALLS}", *options]
        return subprocess.run([*strace, *command], capture_output=True, timeout=60)

    assert (whole := run()).returncode == 0, whole.stderr
    counts, points = Counter(), []
    for call in re.findall(r"^(\w+)\(", log.read_text(), re.MULTILINE):
        counts[call] += 1
        points.append((call, counts[call]))
    if at_most:
        points = [points[n * (len(points) - 1) // (at_most - 1)] for n in range(at_most)]
    for call, number in points:
        killed = run("-e", f"inject={call}:signal=KILL:when={number}")
        assert killed.returncode == -9, (call, number, killed.stderr)
        yield f"{call} {number}"
    run()
    yield "the end"
