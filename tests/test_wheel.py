import subprocess
import sys
from zipfile import ZipFile

from support import ROOT


def test_the_wheel_forecasts_outside_the_checkout(tmp_path, new_gateway):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    ZipFile(wheel).extractall(tmp_path / "site")
    script = (
        "from heatcast.cli.main import main;"
        "from heatcast.bundles.bundle import default_bundle_dir;"
        "print(default_bundle_dir()); main()"
    )
    command = [sys.executable, "-c", script, "forecast", "--config", new_gateway().config_path]
    output = subprocess.run(
        command, cwd=tmp_path / "site", capture_output=True, text=True, check=True
    ).stdout
    assert output.startswith(str(tmp_path / "site" / "heatcast" / "default_model"))
    assert "Model: default-3" in output
