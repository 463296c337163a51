"""The bundle that commit 924572a shipped, against the figures that its code gave."""

import numpy as np
import pytest

from heatcast.bundles.runtime import BundledModel
from heatcast.forecast.daily.months import forecast_months
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import fit_pump
from support import ROOT
from support.pumps import CLIMATE, ZURICH, history

# The mean, p10, p50 and p90 of each month.
RELEASED_KWH = [
    [2222.921, 1992.829, 2214.17, 2466.811],
    [1667.15, 1323.458, 1661.912, 2017.394],
    [1409.675, 1064.823, 1416.17, 1745.714],
    [779.542, 511.735, 768.13, 1067.727],
    [363.811, 203.787, 352.688, 541.983],
    [190.221, 90.689, 187.529, 291.097],
    [157.061, 68.657, 157.506, 242.229],
    [181.541, 79.191, 179.008, 283.925],
    [329.192, 168.301, 318.918, 504.137],
    [748.425, 479.633, 736.822, 1037.444],
    [1280.749, 921.461, 1286.406, 1624.934],
    [1818.1, 1368.242, 1824.475, 2250.927],
]


def test_the_released_bundle_gives_the_released_months():
    model = BundledModel(ROOT / "tests" / "released" / "bundle")
    # The late rise gives weight to the two features that this bundle knows by other names.
    past = history("2023-10-01", "2025-01-15", np.where(np.arange(472) >= 450, 1.3, 1))
    pump = fit_pump(model, Site(47.4, "air", 3.0, 150.0, 1995), past, CLIMATE, past.end_day)
    months = forecast_months(pump, ZURICH)
    found_kwh = np.column_stack([months.mean_kwh, months.quantiles_kwh])
    assert found_kwh == pytest.approx(np.array(RELEASED_KWH), abs=0.01)
