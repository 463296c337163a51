import json
from dataclasses import asdict, replace

import msgspec
import numpy as np
import pytest

from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.prior import ColdPrior, FleetPrior
from heatcast_trainer.forecast.cold_prior import fit_priors
from heatcast_trainer.forecast.fleet_prior import regions_of
from support.pumps import write_simulated_fleet


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    return read_dataset(write_simulated_fleet(tmp_path_factory.mktemp("fleet"), devices=3)).devices


def air_source(device):
    return replace(device, place=msgspec.structs.replace(device.place, pump_type="air"))


def test_the_prior_keeps_its_fleets_seasons(devices):
    prior = fit_priors(devices)
    assert prior.seasons_c == pytest.approx((-1, 20), abs=2)  # Warsaw's January and July
    assert msgspec.convert(json.loads(json.dumps(asdict(prior))), FleetPrior) == prior


def test_climates_with_enough_pumps_are_regions_and_the_rest_join_the_nearest():
    seasons_c = np.repeat([[1, 20], [5, 17], [6, 14.0]], [30, 20, 2], axis=0)
    assert regions_of(seasons_c).tolist() == [0] * 30 + [1] * 22


@pytest.mark.parametrize(("true_loss", "least", "most"), [(0, 0, 0.0295), (0.06, 0.0315, 0.06)])
def test_the_loss_moves_from_its_start_towards_the_fleets(devices, true_loss, least, most):
    def bent(device):
        past = device.history
        kwh = 5 + 3 * np.maximum(16 - past.temp_c, 0) * (1 - true_loss * np.minimum(past.temp_c, 8))
        return replace(air_source(device), history=replace(past, daily_kwh=kwh))

    assert least < fit_priors(list(map(bent, devices))).cold.losses_per_c[0] < most


def test_heaters_that_show_raise_the_fleets_share(devices):
    def heated(device):
        hourly_kw = device.history.hourly_kw.copy()
        hourly_kw[device.history.temp_c < -4, 6] += 9
        return replace(device, history=replace(device.history, hourly_kw=hourly_kw))

    plain = list(map(air_source, devices))
    shares = [fit_priors(fleet).cold.heater_shares[0] for fleet in (plain, [*map(heated, plain)])]
    assert shares[0] <= ColdPrior.heater_shares[0] < shares[1]
