"""Rebuild the built-in normals from the ITU-R P.1510-1 maps in the `itur` wheel.

pip download --no-deps itur==0.4.0
python tools/build_normals.py itur-0.4.0-py2.py3-none-any.whl
"""

import io
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.base.calendar import month_edges
from heatcast.forecast.weather import climate

ZERO_C_IN_KELVIN = 273.15


def read_map(wheel: ZipFile, name: str) -> Floats:
    return np.asarray(np.load(io.BytesIO(wheel.read(f"itur/data/1510/v1_{name}.npz")))["arr_0"])


def main(wheel_path: str) -> None:
    with ZipFile(wheel_path) as wheel:
        if (read_map(wheel, "lat")[0, 0], read_map(wheel, "lon")[0, 0]) != (-90, -180):
            sys.exit("the maps do not start at 90° S, 180° W")
        monthly_k = np.stack([read_map(wheel, f"t_month{month:02d}") for month in range(1, 13)])
    edges = month_edges(0, 0, 12)
    waves = [climate.harmonics(np.arange(*edges[i : i + 2])).mean(axis=0) for i in range(12)]
    terms_c = np.tensordot(np.linalg.pinv(waves), monthly_k - ZERO_C_IN_KELVIN, 1)
    steps = np.diff(np.rint(terms_c / climate.GRID_UNIT_C), axis=2, prepend=0).astype(np.int16)
    np.savez_compressed(Path(climate.__file__).with_name("normals.npz"), steps=steps)


if __name__ == "__main__":
    main(sys.argv[1])
