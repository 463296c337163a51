from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from heatcast.forecast.base.history import Hours, daily_history
from support import at
from support.pumps import day


@pytest.mark.parametrize(
    "name",
    [
        *("Europe/London", "Europe/Zurich", "Europe/Helsinki", "America/Chicago"),
        *("America/Santiago", "America/Havana", "America/Nuuk", "Africa/Cairo"),
        *("Australia/Lord_Howe", "Pacific/Chatham", "Antarctica/Troll"),
    ],
)
def test_each_hour_lands_on_its_local_hour_whenever_the_clocks_change(name):
    zone = ZoneInfo(name)
    start_s = int(at("2024-12-30")) + 3600 * np.arange(24 * 370)
    local_hour = np.array([float(datetime.fromtimestamp(s, zone).hour) for s in start_s.tolist()])
    ones, never = np.ones(len(start_s)), np.zeros(len(start_s), dtype=bool)
    hours = Hours(start_s, local_hour, ones, ones, never, never)
    history = daily_history(hours, zone, day("2025-01-01"), day("2026-01-01"))
    skipped = np.isnan(history.hourly_kw)
    assert ((history.hourly_kw == np.arange(24)) | skipped).all()
    assert skipped.sum() <= 2
