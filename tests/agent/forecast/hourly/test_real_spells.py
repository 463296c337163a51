"""The p90 of a real fleet's peak, by a model that has seen no pump of its country."""

import numpy as np
import pytest

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.hourly.loads import between_knots
from support import ROOT
from support.spells import Spell, peaks_in_groups


@pytest.fixture(scope="module")
def british(shared_data):
    return read_dataset(shared_data / "britain-pumps").devices


@pytest.mark.parametrize(
    ("spell", "history", "hourly"),
    [
        (("2023-11-28", "2023-12-05"), ("2023-03-15", "2023-11-24"), True),
        (("2024-01-08", "2024-01-22"), ("2024-01-25", "2024-11-15"), False),
    ],
    ids=["November, hourly", "January, daily"],
)
def test_the_shared_error_covers_the_peak_and_a_third_of_it_would_not(
    british, spell, history, hourly
):
    swiss_model = BundledModel(ROOT / "tests/released/0.2.0/bundle")
    case = Spell.of(swiss_model, british, spell, history, hourly)
    shipped_sd = BundledModel(default_bundle_dir()).prior.cold.shared_sd_per_c

    def p90_kw(sd):
        peaks = peaks_in_groups(case.loads(shared_sd_per_c=sd), len(case.pumps))
        return between_knots(peaks.p90_kw, np.array([[case.coldest_c]])).item()

    assert len(case.pumps) > 30
    assert p90_kw(shipped_sd / 3) < case.real_kw.sum(axis=0).max() < p90_kw(shipped_sd)
