"""Ways for a benchmark to run this checkout and release 0.2.0 side by side."""

import os
import subprocess
import sys
from pathlib import Path

from support import ROOT

RELEASE_COMMIT = "f434a4a"


def release_in(folder):
    """A clone of the release, with the one library that it needs and today's code does not."""
    path = Path(folder, "release")
    if not path.exists():
        subprocess.run(["git", "clone", "--quiet", ROOT, path], check=True)
        subprocess.run(["git", "-C", path, "checkout", "--quiet", RELEASE_COMMIT], check=True)
        pip = [sys.executable, "-m", "pip", "install", "-qq", "--target", path / "libraries"]
        subprocess.run([*pip, "beautifulsoup4"], check=True)
    return path


def environment(checkout):
    """Variables under which Python imports that checkout's heatcast."""
    paths = (str(Path(checkout, name)) for name in ("agent", "libraries"))
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "ORT_DISABLE_TELEMETRY": "1"}
