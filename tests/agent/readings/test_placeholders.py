"""A sensor that sends a placeholder whenever the pump rests, on each of the three paths."""

import math

import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.timestamps import iso
from heatcast.datasets.reader import read_dataset
from support import T0
from support.gateway import OUTDOOR, STAMPED

REAL_C = [round(3.8 + 2 * math.sin(2 * math.pi * n / 96), 1) for n in range(4 * 96)]


def samples(placeholder_c):
    """Each quarter of an hour, of which two in five are the placeholder."""
    return [(900 * n, c if n % 5 < 3 else placeholder_c) for n, c in enumerate(REAL_C)]


def mean_c(gateway):
    temps_c = [hour["outdoor_temp_c"] for hour in gateway.hours() if hour.get("outdoor_temp_c")]
    return sum(temps_c) / len(temps_c)


@pytest.mark.parametrize("placeholder_c", [-63.5, -40, 50])
@pytest.mark.parametrize("stamped", [False, True])
def test_live(new_gateway, placeholder_c, stamped):
    gateway = new_gateway(OUTDOOR | STAMPED if stamped else OUTDOOR)
    gateway.replay(
        *((s, "out", {"ts": T0 + s, "v": c} if stamped else c) for s, c in samples(placeholder_c))
    )
    assert mean_c(gateway) == approx(3.8, abs=0.1)


def test_files(new_gateway, tmp_path):
    rows = "".join(f"p,{iso(T0 + s)},0.{s % 7 + 1},{c}\n" for s, c in samples(-63.5))
    (tmp_path / "readings.csv").write_text(f"device_id,time,energy_kwh,outdoor_temp_c\n{rows}")
    (tmp_path / "devices.csv").write_text("device_id,latitude,longitude,timezone\np,47,8,UTC\n")
    gateway = new_gateway(OUTDOOR)
    gateway.cli("import", tmp_path / "readings.csv", "--column", "outdoor_temp_c=outdoor_temp")
    assert mean_c(gateway) == approx(3.8, abs=0.1)
    assert read_dataset(tmp_path).devices[0].history.temp_c == approx(3.8, abs=0.1)
