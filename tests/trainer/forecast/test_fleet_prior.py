import json
from dataclasses import asdict

import msgspec
import pytest

from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.prior import FleetPrior
from heatcast_trainer.forecast.fleet_prior import fit_prior
from support.pumps import write_simulated_fleet


def test_the_prior_keeps_its_fleets_seasons(tmp_path):
    prior = fit_prior(read_dataset(write_simulated_fleet(tmp_path, devices=2)).devices)
    assert prior.seasons_c == pytest.approx((-1, 20), abs=2)  # Warsaw's January and July
    assert msgspec.convert(json.loads(json.dumps(asdict(prior))), FleetPrior) == prior
