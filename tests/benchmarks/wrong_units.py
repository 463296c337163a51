"""How many days of real fleets are left out as implausible, as they are and with a wrong unit.

python tests/benchmarks/wrong_units.py ../shared/data
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.prior import Site
from heatcast.readings.spans.units import implausible_days

FLEETS = ("swiss-pumps", "swiss-homes", "quebec", "houston")
STANDBY_KW, MAX_KW = 0.012, 50


def scaled(history, factor):
    kwh, kw = history.measured_kwh, history.hourly_kw
    return replace(history, measured_kwh=factor * kwh, hourly_kw=factor * kw)


def standby_only(history):
    """What a gateway keeps of W taken for kW: it refuses the hours in which the pump runs."""
    kw = 1000 * (history.hourly_kw + STANDBY_KW)
    kw[kw > MAX_KW] = np.nan
    covered_h = (~np.isnan(kw)).sum(axis=1).astype(float)
    return replace(history, hourly_kw=kw, measured_kwh=np.nansum(kw, axis=1), covered_h=covered_h)


CASES = {
    "As it is": lambda d: (d.history, d.site),
    "Without metadata": lambda d: (d.history, Site(d.site.latitude)),
    "Ten times as large, without metadata": lambda d: (
        scaled(d.history, 10),
        Site(d.site.latitude),
    ),
    "A thousandth": lambda d: (scaled(d.history, 0.001), d.site),
    "A thousandfold": lambda d: (scaled(d.history, 1000), d.site),
    "A thousandfold, refused above 50 kW": lambda d: (standby_only(d.history), d.site),
}


def share_left_out(devices, case, prior):
    out = days = 0
    for device in devices:
        history, site = case(device)
        found = implausible_days(history, site, prior, device.climate(history.end_day))
        out += (found.too_low | found.too_high).sum()
        days += (history.measured_kwh > 0).sum()
    return f"{out:,} of {days:,}" if days else ""


def main(folder):
    prior = BundledModel(default_bundle_dir()).prior
    fleets = [read_dataset(folder / name).devices for name in FLEETS]
    print("| History |", " | ".join(f"`{name}`" for name in FLEETS), "|")
    print("|---" * (1 + len(FLEETS)) + "|")
    for name, case in CASES.items():
        print(f"| {name} |", " | ".join(share_left_out(each, case, prior) for each in fleets), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
