"""How a meter's latest misses carry on into the coming hours."""

import numpy as np
import pytest

from heatcast.forecast.hourly.correction import (
    COMING_HOURS,
    PAST_HOURS,
    Correction,
    carried_on_kw,
    corrected,
    latest_outlook,
    total_kw,
)
from heatcast.forecast.hourly.week import HOURS_BEFORE, HourlyOutlook, Week

HOUR = np.arange(PAST_HOURS)
END_S = 1_800_000_000


def correction(end_s=END_S, temp_c=0.0):
    return Correction(end_s, np.arange(COMING_HOURS) + 1.0, np.full(HOURS_BEFORE, temp_c))


def test_the_last_hours_fade_within_a_day():
    kw = carried_on_kw(1.0 * (HOUR >= PAST_HOURS - 6))
    assert 0.5 < kw[0] < 1
    assert (np.diff(kw[:12]) < 0).all()
    assert kw[30] < 0.1 * kw[0]


@pytest.mark.parametrize("period_h", [24, 168])
def test_a_miss_that_recurs_comes_back_at_its_own_hour(period_h):
    kw = carried_on_kw(1.0 * (HOUR % period_h == 7))
    assert kw.argmax() == 7
    assert 0.3 < kw[7 + period_h] < kw[7] <= 1
    assert abs(kw[12]) < 0.01


def test_one_odd_hour_hardly_comes_back():
    misses_kw = np.random.default_rng(0).normal(0, 0.2, PAST_HOURS)
    misses_kw[-12] = 9
    assert abs(carried_on_kw(misses_kw)).max() < 1


def test_gaps_correct_nothing_and_size_does_not_matter():
    assert not carried_on_kw(np.full(PAST_HOURS, np.nan)).any()
    misses_kw = np.random.default_rng(1).normal(size=(3, PAST_HOURS))
    misses_kw[:, 300:320] = np.nan
    assert carried_on_kw(-5000 * misses_kw[1]) == pytest.approx(-5000 * carried_on_kw(misses_kw)[1])


def test_a_correction_is_read_from_its_age_on_until_it_is_stale():
    stored = Correction.unpacked(correction().packed())
    assert total_kw([stored, stored], END_S + 5 * 3600)[[0, -1]].tolist() == [12, 2 * 173]
    assert total_kw([stored], END_S + 72 * 3600)[-1] == COMING_HOURS
    for unfit_h in (-1, 73):
        assert not total_kw([stored], END_S + unfit_h * 3600).any()
        assert latest_outlook([stored], END_S + unfit_h * 3600, None) is None


def test_the_newest_weather_stands_in_only_for_a_missing_outlook():
    found = [correction(END_S - 3600, 9), *(correction(temp_c=c) for c in (-4, -6, np.nan))]
    assert set(latest_outlook(found, END_S, None).temp_c) == {-5}
    outlook = HourlyOutlook(END_S, END_S + np.array([0, 86400.0]), np.zeros(2))
    assert latest_outlook(found, END_S, outlook) is outlook
    assert latest_outlook(found, END_S + 2 * 86400, outlook).issued_s == END_S


def test_the_p90_never_falls_and_only_an_exporter_goes_below_zero():
    rng = np.random.default_rng(2)
    plain, latest = (Week(kw, kw / 2, kw * 2) for kw in rng.uniform(0, 5, (2, 4, 168)))
    latest.p10_kw[0, 12] = -1
    more_kw = rng.normal(0, 3, (4, 168))
    found = corrected(plain, latest, more_kw)
    assert (found.p90_kw >= plain.p90_kw).all()
    assert ((found.p10_kw <= found.mean_kw) & (found.mean_kw <= found.p90_kw)).all()
    assert found.mean_kw[0] == pytest.approx(latest.mean_kw[0] + more_kw[0])
    assert found.p10_kw[1:].min() == 0
