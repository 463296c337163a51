import numpy as np
import pytest

from heatcast.virtual_meter.categories import Labels
from heatcast.virtual_meter.channels import statistics_of
from heatcast.virtual_meter.features import MeterHours, meter_features
from support import at

NAN = np.nan
VOCABULARY = {"deviceType": ["11", "19"], "distributor": ["pge"], "voivodeship": ["lodzkie"]}


def features(hours, labels=Labels(), **means):  # noqa: B008
    statistics = {
        n: np.array(means[of], float) for n, (of, _) in statistics_of(list(means)).items()
    }
    start_s = int(at("2025-03-01 06:00")) + 3600 * np.array(hours)
    found = MeterHours(start_s, statistics, [labels], np.zeros_like(start_s))
    return meter_features(found, list(means), VOCABULARY)


def test_the_definitions():
    found = features(
        [0, 1, 2, 4],
        flow_temp=[35, 38, 37, 40],
        return_temp=[30, 31, 37, 33],
        source_in_temp=[5, 5, 5, 5],
        source_out_temp=[2, 1, 5, 0],
        tank_temp=[50, 51, 45, 40],
    )
    expected = {
        "delta_load": [NAN, 3, -1, NAN],  # a gap is not bridged
        "delta_load_across": [5, 7, 0, 7],
        "delta_source": [NAN, -1, 4, NAN],
        "delta_source_across": [3, 4, 0, 5],
        "delta_temp_out_in": [33, 37, 32, 40],
        "cwu_demand": [NAN, 0, 6, NAN],
        "cwu_spike": [0, 0, 1, 0],
        "month_sin": [1, 1, 1, 1],
    }
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, nan_ok=True), name
    assert (found["hour_sin"][0], found["hour_cos"][0]) == (1, 0)


def test_categories_in_any_spelling_and_unseen_ones():
    found = features([0], Labels("19.0", 4, " Łódzkie"), t1=[0.3])
    assert [found[name][0] for name in ("deviceType", "voivodeship", "distributor")] == [1, 0, 0]
    assert np.isnan(found["x3"] + found["type_by_distributor"]).all()
    assert Labels(19, None, "ŚLĄSKIE").categories()["type_by_distributor"] == "19 tauron"
