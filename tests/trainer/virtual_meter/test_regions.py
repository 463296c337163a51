import numpy as np

from heatcast.virtual_meter.categories import Labels
from heatcast_trainer.virtual_meter.regions import VOIVODESHIPS, voivodeships

WARSAW, GDANSK, KRAKOW, AT_SEA, BERLIN = (
    (52.2, 21),
    (54.3, 18.6),
    (50.1, 19.9),
    (55.3, 18),
    (52.5, 13.4),
)


def test_bad_coordinates_take_the_nearest_valid_neighbours_voivodeship():
    found, borrowed = voivodeships(np.array([WARSAW, GDANSK, KRAKOW, AT_SEA, BERLIN, (np.nan, 20)]))
    assert found == ["mazowieckie", "pomorskie", "małopolskie", "pomorskie", "pomorskie", None]
    assert borrowed == 2


def test_a_fleet_outside_poland_has_none():
    assert voivodeships(np.array([BERLIN])) == ([None], 0)


def test_every_voivodeship_is_found_and_has_a_distributor():
    grid = np.mgrid[49.5:54.5:0.25, 14.5:24:0.25].reshape(2, -1).T
    assert set(voivodeships(grid)[0]) == set(VOIVODESHIPS.values())
    owners = {Labels(voivodeship=n).categories()["distributor"] for n in VOIVODESHIPS.values()}
    assert owners == {"tauron", "pge", "energa", "enea"}
