import pytest

from heatcast.core.errors import HeatcastError
from heatcast.demo.parts import TIMEOUT_S, Patience


def test_the_demo_waits_as_long_as_it_makes_progress():
    now_s = 0
    patience = Patience(lambda: now_s)
    for step in range(100):
        now_s += 0.45 * TIMEOUT_S
        patience.check(step // 3)
    now_s += 1.1 * TIMEOUT_S
    with pytest.raises(HeatcastError, match="no progress"):
        patience.check(99 // 3)
