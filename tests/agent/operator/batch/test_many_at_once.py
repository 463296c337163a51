"""No device's result depends on the others in its call. The devices are SIMULATED."""

import numpy as np
import pytest

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.core.errors import HeatcastError
from heatcast.datasets.devices import read_devices
from heatcast.datasets.readings import ROW
from heatcast.demo.simulator import House, simulate
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.operator.batch import device as forecasting
from heatcast.operator.batch.device import BatchRun, forecast_devices
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.batch.hindcast import hindcast_devices, months_before
from support import T0

RUN = BatchRun(int(T0), default_bundle_dir(), BundledModel(default_bundle_dir()).checksum)
PLACES = ["47.4,8.6,Europe/Zurich", "40.7,-74,America/New_York", "-43.5,172.6,Pacific/Auckland"]
DESCRIPTIONS = [",,,", "air,3,6,", "ground,,0,", "air,,,", ",,,yes"]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Twenty devices in three climates, with readings of every length. Some are faulty."""
    folder, rng = tmp_path_factory.mktemp("devices"), np.random.default_rng(0)
    lines = [f"p{n},T{n},{PLACES[n % 3]},{DESCRIPTIONS[n % 5]}\n" for n in range(20)]
    header = "latitude,longitude,timezone,pump_type,electric_kw,heater_kw,whole_feeder"
    (folder / "devices.csv").write_text(f"device_id,feeder,{header}\n{''.join(lines)}")
    found = []
    for number, device in enumerate(read_devices(folder)):
        place, days = device.place, int(rng.choice([3, 70, 130, 400]))
        house = House(place.latitude, place.longitude)
        run = simulate(house, int(T0 - days * 86400), 24 * days, seed=number)
        rows = np.zeros(len(run.start_s), ROW)
        rows["time_s"], rows["kwh"], rows["temp_c"] = run.start_s, run.energy_kwh, run.outdoor_c
        rows["length_s"] = np.nan
        rows["kwh"] *= {3: 1000, 11: 24}.get(number, 1)  # in Wh, and daily totals
        rows = {7: rows[:0], 11: rows[::24]}.get(number, rows)
        climate = built_in_climate(place.latitude, place.longitude)
        found.append((device, rows, DeviceWeather(climate, climate, None, None)))
    return found


def test_forecasts_together_equal_those_one_by_one(work):
    together = forecast_devices(RUN, work)
    assert "forecast without its readings" in together[3].errors[0]
    for each, found in zip(work, together, strict=True):
        (alone,) = forecast_devices(RUN, [each])
        assert (found.received, found.errors) == (alone.received, alone.errors)


def test_hindcasts_together_equal_those_one_by_one(work):
    tasks = [
        (*each, dict.fromkeys(months_before(T0, each[0].place.zone), each[2])) for each in work
    ]
    together = hindcast_devices(RUN, tasks[:8])
    assert sum(map(len, together)) > 8
    assert together == [hindcast_devices(RUN, [task])[0] for task in tasks[:8]]


@pytest.mark.parametrize("fails_on", ["readings", "metadata", "anything"])
def test_a_fault_in_the_maths_falls_on_its_own_device(work, monkeypatch, fails_on):
    sound, compose_all = forecast_devices(RUN, work[:3]), forecasting.compose_all

    def failing(model, all_inputs):
        for each in all_inputs:
            has = {"readings": each.past.last_reading_s, "metadata": each.place.pump_type}
            if each.pump_id == "p1" and has.get(fails_on, True):
                raise ArithmeticError("no number")
        return compose_all(model, all_inputs)

    monkeypatch.setattr(forecasting, "compose_all", failing)
    if fails_on == "anything":
        with pytest.raises(HeatcastError, match="'p1' cannot be forecast: no number"):
            forecast_devices(RUN, work[:3])
        return
    first, faulty, last = forecast_devices(RUN, work[:3])
    assert (first.received, last.received) == (sound[0].received, sound[2].received)
    assert faulty.errors == ["no number. It is forecast without its readings"]
    assert bool(faulty.received.forecast.basis.metadata) == (fails_on == "readings")
