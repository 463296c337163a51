"""A transformer's hot spot, against the equations of IEC 60076-7."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.operator.planning.hot_spot import LoadedDay, Transformer

EVENING_KW = np.where(np.arange(24) == 18, 480.0, 300.0)


def steady(kw, air_c):
    return LoadedDay(np.full(24, float(kw)), air_c)


def steady_state_c(load, air_c, loss_ratio):
    """The oil rises by 60 K and 10 K for its enclosure, and the hot spot by 1.2 x 23 K more."""
    oil_k = 70 * ((1 + loss_ratio * load**2) / (1 + loss_ratio)) ** 0.8
    return air_c + oil_k + 1.2 * 23 * load**1.6


@pytest.mark.parametrize("loss_ratio", [None, 5])
def test_at_rated_load_the_hot_spot_is_the_standards_steady_state(loss_ratio):
    found = Transformer(380, loss_ratio).hot_spot(steady(380, 20))
    assert found.temp_c == approx(20 + 60 + 10 + 1.2 * 23, abs=0.01)


@pytest.mark.parametrize(("load", "ratio"), [(0, 5), (0.5, 5), (1.4, 5), (1.4, None), (-1.4, 5)])
def test_other_loads_follow_the_losses(load, ratio):
    found = Transformer(380, ratio).hot_spot(steady(380 * load, -10))
    assert found.temp_c == approx(steady_state_c(abs(load), -10, ratio or 10), abs=0.01)


@pytest.mark.parametrize(("hot_spot_c", "days"), [(92, 0.5), (98, 1), (110, 4)])
def test_paper_ages_twice_as_fast_for_every_six_degrees_above_98(hot_spot_c, days):
    found = Transformer(380).hot_spot(steady(380, hot_spot_c - 97.6))
    assert found.ageing_days == approx(days, rel=0.001)


def test_the_oil_evens_a_short_peak_out_at_any_hour():
    found = [
        Transformer(380).hot_spot(LoadedDay(np.roll(EVENING_KW, hours), 0)).temp_c
        for hours in (0, 5, 6, 12)
    ]
    base_c, peak_c = (steady_state_c(kw / 380, 0, 10) for kw in (300, 480))
    winding_k = 27.6 * ((480 / 380) ** 1.6 - (300 / 380) ** 1.6)
    oil_k = (peak_c - base_c - winding_k) * (1 - np.exp(-60 / 180))
    assert found == approx([base_c + winding_k + oil_k] * 4, abs=0.1)


@pytest.mark.parametrize("factor", [0, 0.5, 1, 3])
@pytest.mark.parametrize("max_c", [60, 120])
def test_the_headroom_takes_the_hot_spot_to_its_limit(factor, max_c):
    transformer, kw = Transformer(380), factor * EVENING_KW / 3 + 200 * factor
    more_kw = transformer.headroom_kw(LoadedDay(kw, -10), max_c)
    raised = LoadedDay(np.maximum(kw + more_kw, 0), -10)
    assert transformer.hot_spot(raised).temp_c == approx(max_c, abs=0.05)


def test_no_cold_allows_more_than_one_and_a_half_times_the_rating():
    assert Transformer(380).headroom_kw(LoadedDay(EVENING_KW, -40), 140) == approx(570 - 480)
