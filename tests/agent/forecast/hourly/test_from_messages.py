from dataclasses import replace

import numpy as np
import pytest

from heatcast.forecast.base.history import History
from heatcast.forecast.hourly.from_messages import with_recorded_temps
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.forecast.weather.expected import Outlook, expected_weather

NEW_YEAR = 20454  # 2026


def test_a_record_fills_past_days_at_the_sensors_level():
    ones = np.ones(5)
    own_c = np.array([3, np.nan, np.nan, np.nan, np.nan])
    history = History(10, ones, ones, ones, ones, own_c, np.ones((5, 24)))
    filled = with_recorded_temps(history, np.array([9, 10, 11, 13, 14]), np.arange(5.0), today=14)
    np.testing.assert_array_equal(filled.temp_c, [3, 4, np.nan, 5, np.nan])


def test_a_seasonal_anomaly_moves_its_month_a_little():
    climate = built_in_climate(47.4, 8.6)
    plain = Outlook(NEW_YEAR, np.array([NEW_YEAR]), np.zeros(1))

    def shift_c(anomaly_c):
        seasonal = replace(plain, anomaly_c={NEW_YEAR: anomaly_c, NEW_YEAR + 31: anomaly_c})
        before, after = (
            expected_weather(History.empty(NEW_YEAR), climate, NEW_YEAR, each).temp_c[31:]
            for each in (plain, seasonal)
        )
        return after - before

    assert shift_c(-3)[[0, 45, 60]] == pytest.approx([0, -1.1, 0], abs=0.05)
    assert shift_c(0.85) == pytest.approx(0, abs=0.01)  # the warming that the normals have already
