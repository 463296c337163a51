"""How the planning peak moves with each constant that is a judgement, with the shipped model.

    python tests/benchmarks/sensitivity.py DATA

Each cell gives the change in the summed planning peaks, at the row's lower and its higher value.
The histories are mild, so that the design day lies well beyond them.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.pump import Z_90
from support.spells import Spell, peaks_in_groups

SWISS = ("2021-02-08", "2021-02-19"), ("2021-09-01", "2022-09-01")
BRITISH = ("2024-01-08", "2024-01-22"), ("2024-01-25", "2024-11-15")
PURDUE = ("2024-01-13", "2024-01-22"), ("2024-03-01", "2024-11-01")
# Each row has a constant in `heatcast.forecast.hourly`, and a lower and a higher value for it.
SIZES = (20, 1), (10,), (1,)  # of the feeders of each
CONSTANTS = {
    "equipment._SIZED_ABOVE_DESIGN_C": (0, 6),
    "equipment._OVERSIZING": (1, 1.5),
    "equipment._FULL_DAY_SHARE": (0.7, 1),
    "equipment._LIMIT_RELATIVE_SD": (0.1, 0.4),
    "equipment._HOUR_VARIANCE_SHARE": (0.11, 0.44),
    "equipment._COP_AT_0_C": ((2.2, 3.0), (3.4, 4.6)),
    "equipment._HEATER_HOUR_SHARE": (0.5, 1),
    "equipment._LARGEST_USUAL_HEATER_KW": (6, 15),
    "equipment._BUSIEST_HOUR_FACTOR": (1.2, 2),
    "equipment._HEATERS_USUAL_BELOW_C": (-15, -5),
    "equipment._ODDS_DOUBLING_C": (1, 4),
    "equipment._HEATER_ODDS_FACTOR": (1, 4),
    "equipment._WHOLE_HEATER_PROBABILITY": (0.15, 0.6),
    "equipment._LINE_SPAN_C": (6, 25),
    "own_hours._HEATER_FACTOR": (1.2, 1.8),
    "own_hours._HEATER_STEP_KW": (0.75, 3),
    "own_hours._HEATING_SLOPES": ((0.6, 0.7), (1.1, 1.3)),
    "loads._CLEAR_DAY_C": (0, 3),
    "loads.HOUR_CORRELATION": (0, 0.1),
    "loads.DAY_CORRELATION": (0.05, 0.3),
    "peaks._INDEPENDENT_SHARE": (0.1, 1),
    "peaks.TOP_SHARE": (0.6, 1),
    "response._REBOUND_SHARES": ((0.01, 0.1), (0.3, 0.6)),
}


def planning_kw(cases, **cold):
    found = []
    for case, sizes in cases:
        loads = case.loads(**cold)
        for size in sizes:
            peaks = peaks_in_groups(loads, size)
            design_c = np.full((len(peaks.likely_kw), 1), case.design.temp_c)
            worse_c = design_c - Z_90 * case.design.sd_c
            found.append(peaks.p90_at_uncertain_temp(design_c, worse_c).sum())
    return np.array(found)


def without_nameplates(device):
    return replace(
        device, place=msgspec.structs.replace(device.place, electric_kw=None, heater_kw=None)
    )


def main(data):
    model = BundledModel(default_bundle_dir())
    swiss, british, purdue = (
        read_dataset(data / name).devices for name in ("swiss-pumps", "britain-pumps", "purdue")
    )
    cases = [
        (Spell.of(model, swiss, *SWISS), SIZES[0]),
        (Spell.of(model, british, *BRITISH), SIZES[1]),
        (Spell.of(model, list(map(without_nameplates, purdue)), *PURDUE), SIZES[2]),
    ]
    usual_kw = planning_kw(cases)

    def row(name, values, found_kw):
        changes = np.rint(100 * (np.array(found_kw) / usual_kw - 1)).astype(int).T
        cells = (f"{low:+}, {high:+}".replace("+0", "0") for low, high in changes)
        print(f"| `{name}` | {values} | {' | '.join(cells)} |")

    print("| Constant | Tried | 20 Swiss | One Swiss | 10 British | `purdue` |")
    for name, values in CONSTANTS.items():
        found_kw = []
        for value in values:
            with patch(f"heatcast.forecast.hourly.{name}", value):
                found_kw.append(planning_kw(cases))
        row(name.partition(".")[2].lstrip("_"), ", ".join(map(str, values)), found_kw)
    for name in ("shared_sd_per_c", "heater_shares", "heater_per_compressor"):
        fitted = np.array(getattr(model.prior.cold, name))
        row(name, "half, double", [planning_kw(cases, **{name: fitted * f}) for f in (0.5, 2)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
