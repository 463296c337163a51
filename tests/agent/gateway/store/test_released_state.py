"""Today's code on a state folder that the first release wrote."""

import json
import shutil

import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.message import Energy
from heatcast.gateway.store import forecasts, identity, installed, outlooks, salvage, streams
from support import ROOT, T0
from support.gateway import FORECAST_TOPIC

RELEASED = ROOT / "tests/released/0.1.0/gateway"
SAVED_S = T0 + 90 * 60


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway()
    shutil.copytree(RELEASED, gateway.folder, dirs_exist_ok=True)
    return gateway


@pytest.mark.parametrize("pump_id", ["p1", "p2"])
def test_the_export_is_the_same(gateway, pump_id):
    assert gateway.cli("export", "--pump", pump_id) == (RELEASED / f"{pump_id}.csv").read_text()


def test_a_counter_carries_on_through_its_open_glitch(gateway):
    hours = gateway.replay(*((60 * m, "kwh", 100 + m / 50) for m in range(100, 121)))
    assert (hours[-1]["energy_kwh"], hours[-1]["coverage"], hours[-1]["flags"]) == (1.2, 1, "")
    assert gateway.total_kwh() == approx(51.6 + 2 * 1.2)
    with gateway.database() as database:
        accepted = [tally.accepted for tally in streams.tallies(database, "p1").values()]
    assert sorted(accepted) == [91, 91 + 21]


def test_power_carries_on_with_its_waiting_samples(gateway):
    gateway.replay(*((60 * m, "w", {"ts": T0 + 60 * m, "v": 600}) for m in range(96, 121)))
    last_hour = gateway.cli("export", "--pump", "p2").splitlines()[-1]
    assert last_hour.startswith("2026-01-12T01:00:00Z,1.44,1,")  # 36 min at 2 kW, 24 at 0.6


def test_the_forecast_outbox_outlook_and_identity_are_kept(gateway):
    state = gateway.folder / "state"
    with salvage.open_or_salvage(state, ["p1", "p2"], SAVED_S) as database:
        assert identity.gateway_id(database, gateway.config) == "gw-3d8d59da"
        assert forecasts.last_issues(database) == {"p1": (1, SAVED_S, "live", 26)}
        january = Energy(mean=1575.44, p10=1201.55, p50=1561.08, p90=1964.51)
        assert forecasts.last_forecast(database, "p1").months[0].energy_kwh == january
        assert forecasts.first_of_month(database, "p1", "2026-01").energy_kwh == january
        (waiting,) = forecasts.waiting(database, after_id=0, limit=10)
        assert (waiting.topic, json.loads(waiting.payload)["sequence"]) == (FORECAST_TOPIC, 1)
        (day,) = outlooks.stored(database, "outlook", SAVED_S).days
        assert (str(day.date), day.outdoor_temp_c) == ("2026-01-13", -4.5)
    assert salvage.damaged_folders(state) == []


def test_the_installed_update_stays_in_use_and_the_sequence_goes_on(gateway):
    assert installed.read_installed(gateway.config) == installed.Installed(1, 7, 5, 9)
    update = gateway.folder / "state/models/7"
    assert installed.bundle_dir(gateway.config) == update
    shutil.copytree(installed.bundle_dir(gateway.config, version=0), update)
    assert gateway.forecast("2026-01-12T02:00Z")["sequence"] == 2
