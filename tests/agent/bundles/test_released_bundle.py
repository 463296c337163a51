"""The bundles that commits 924572a and f434a4a shipped, against the figures of their own code."""

import numpy as np
import pytest

from heatcast.bundles.runtime import BundledModel
from heatcast.forecast.daily.months import forecast_months
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import fit_pump
from support import ROOT
from support.pumps import CLIMATE, ZURICH, history

# The mean, p10, p50 and p90 of each month.
KWH_OF_0_1_0 = [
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
KWH_OF_0_2_0 = [
    [2198.543, 1973.016, 2197.907, 2421.305],
    [1633.712, 1291.996, 1643.853, 1953.163],
    [1386.216, 1049.345, 1391.232, 1711.837],
    [754.48, 502.445, 743.589, 1025.39],
    [348.665, 201.932, 340.54, 506.983],
    [181.21, 91.93, 179.289, 272.602],
    [148.707, 70.981, 150.187, 221.997],
    [173.718, 79.679, 172.48, 268.627],
    [319.452, 167.971, 309.695, 482.847],
    [724.829, 463.93, 714.538, 997.484],
    [1253.492, 899.63, 1264.953, 1584.329],
    [1773.462, 1362.435, 1790.986, 2150.077],
]


@pytest.mark.parametrize(
    ("folder", "released_kwh"), [("0.1.0/bundle", KWH_OF_0_1_0), ("0.2.0/bundle", KWH_OF_0_2_0)]
)
def test_a_released_bundle_gives_the_released_months(folder, released_kwh):
    model = BundledModel(ROOT / "tests" / "released" / folder)
    # The late rise gives weight to the two features that 0.1.0's bundle knows by other names.
    rise = np.where(np.arange(472) >= 450, 1.3, 1)
    past = history("2023-10-01", "2025-01-15", rise, shape=np.full(24, 1 / 24))
    pump = fit_pump(model, Site(47.4, "air", 3.0, 150.0, 1995), past, CLIMATE, past.end_day)
    months = forecast_months(pump, ZURICH)
    found_kwh = np.column_stack([months.mean_kwh, months.quantiles_kwh])
    assert found_kwh == pytest.approx(np.array(released_kwh), abs=0.01)
