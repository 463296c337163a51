"""What the fleet says of pumps that have no readings or no forecast. The pumps are SIMULATED."""

import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.timestamps import iso
from heatcast.demo.simulator import House, simulate
from support import T0
from support.fleet import heatcast, report

RUN = simulate(House(47.4, 8.6), int(T0 - 60 * 86400), 60 * 24, seed=0)
FURTHER = "floor_area_m2,electric_kw,heater_kw,whole_house"
pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def feeders(tmp_path_factory):
    def feeders(devices, *options):
        """Each device has a feeder, a factor on the readings or None, and its further columns."""
        folder = tmp_path_factory.mktemp("meters")
        listed, rows = (
            [f"device_id,latitude,longitude,timezone,feeder,{FURTHER}"],
            ["device_id,time,energy_kwh,outdoor_temp_c"],
        )
        for name, (feeder, factor, described) in enumerate(devices):
            listed.append(f"{name},47.4,8.6,Europe/Zurich,{feeder},{described}")
            hours = zip(RUN.start_s.tolist(), RUN.energy_kwh, RUN.outdoor_c, strict=True)
            rows += [f"{name},{iso(s)},{factor * kwh:.3f},{c:.1f}" for s, kwh, c in hours if factor]
        (folder / "devices.csv").write_text("\n".join(listed))
        (folder / "readings.csv").write_text("\n".join(rows))
        (folder / "c.csv").write_text("feeder,capacity_kw\nread,60\n")
        heatcast("batch", folder, "--db", db := folder / "fleet.db", "--at", iso(T0))
        found = report(str(db), "--capacities", folder / "c.csv", *options)["feeders"]
        return {each["feeder"]: each for each in found}

    return feeders


def january_kwh(feeder):
    january = next(
        each for each in feeder["months"][1:] + feeder["months"] if each["month"][5:] == "01"
    )
    return january["energy_kwh"]["mean"] / feeder["pumps"]


@pytest.mark.parametrize("factor", [0.5, 2.5])
def test_a_pump_without_readings_follows_the_fleet_given_its_description(feeders, factor):
    unread = [("same", None, "150,,,"), ("large", None, "400,,,")]
    alone = feeders(unread)
    found = feeders([("read", factor, "150,,,")] * 9 + unread)
    # Nine pumps count for three quarters, and the model's own idea for the rest.
    expected_kwh = 0.75 * january_kwh(found["read"]) + 0.25 * january_kwh(alone["same"])
    assert january_kwh(found["same"]) == approx(expected_kwh, rel=0.15)
    assert january_kwh(found["large"]) / january_kwh(found["same"]) == approx(
        january_kwh(alone["large"]) / january_kwh(alone["same"]), rel=0.05
    )
    assert (found["same"]["peak_kw"] > alone["same"]["peak_kw"]) == (factor > 1)


def test_a_fleet_of_small_pumps_does_not_take_away_a_heaters_nameplate(feeders):
    found = feeders([("read", 0.5, "150,,,")] * 6 + [(kw, None, f"150,3,{kw},") for kw in "09"])
    assert found["0"]["peak_kw"] <= 3.03 < 6 < found["9"]["peak_kw"] <= 12.1


def test_one_block_of_flats_elsewhere_does_not_change_the_room(feeders):
    houses = [("read", factor, ",,,") for factor in (0.8, 1, 1, 1.3)]
    rooms = [
        feeders(houses + more)["read"]["room_for_pumps"] for more in ([], [("block", 30, ",,,")])
    ]
    assert rooms[0] == rooms[1] > 3


def test_a_compressors_nameplate_does_not_cap_a_whole_house(feeders):
    found = feeders([("pump", 1, ",1,0,no"), ("house", 1, ",1,0,yes"), ("unknown", 1, ",,0,yes")])
    assert found["pump"]["peak_kw"] < found["house"]["peak_kw"] == found["unknown"]["peak_kw"]
