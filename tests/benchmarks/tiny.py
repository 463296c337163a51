"""Runs each benchmark at a tiny size, so that none falls behind the code. `make test-benchmarks`

No figure is checked, since at this size none means anything.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from support.trainer import trainer

HERE = Path(__file__).parent
DEVICES = {"swiss-pumps": 12, "britain-pumps": 12, "swiss-homes": 4, "iowa-transformers": 12}
# A script gets these arguments. Words in capitals stand for folders.
ARGUMENTS = {
    "batch": "DATA/swiss-pumps --at 2022-09-01 --pumps 15 --cluster",
    "beyond": "DATA",
    "cold_spells": "shipped DATA/britain-pumps DATA/purdue",
    "first_days": "DATA",
    "fleet_import": "--meters 10",
    "guesses": "DATA",
    "held_out": "DATA OUT",
    "kills": "forget",
    "lasting_flags": "DATA/swiss-pumps",
    "meter": "prepare OUT 2 1",
    "mishaps": "10",
    "oil_peer": "DATA/ett/ETTh1.csv",
    "other_load": "DATA",
    "peaks": "DATA/britain-pumps BUNDLE",
    "peers": "DATA/quebec RESULTS/cases.csv 1",
    "scale": "DATA/swiss-pumps OUT 40 --all --tree --alone",
    "screening": "DATA",
    "verdicts": "DATA 5",
    "week_peers": "DATA/quebec 1 2 RESULTS/hours.parquet last-week",
    "whole_feeders": "DATA quebec",
    "wrong_units": "DATA",
}
# The others have no size among their arguments, so this code runs with them imported as `b`.
CODE = {
    "collector": "b.ROUNDS = 1; b.main([40])",
    "correction": "b.METERS = {'quebec': 1, 'iowa-transformers': 6}; b.main('DATA')",
    "feeders": "b.SIZES = (2,); b.main('DATA/swiss-pumps', learner='linear')",
    "footprint": "print(b.install(b.ROOT), b.memory(b.ROOT), b.cpu(b.ROOT, messages=2000))",
    "forecast": "b.PUMPS, b.ROUNDS = 2, 1; print(b.forecast_ms(b.HERE))",
    "learners": "b.main('DATA/swiss-pumps', 'DATA/swiss-homes', 'linear')",
    "outlooks": "b.SIZES = (2,); b.main('DATA/quebec', 'BUNDLE')",
    "power_cuts": "b.main(cuts=10)",
    "sensitivity": "b.SIZES = (2, 1), (2,), (1,); b.main(b.Path('DATA'))",
    "small_fleets": "b.main('BUNDLE', 'DATA/swiss-pumps', 1, 6)",
    "soak": "b.fleet(pumps=3, messages=100); b.faults(kills=2, restarts=1)",
    "table": "print(*b.install(b.ROOT))",
    "workbook": "b.main(40)",
}
CODE["importing"] = """
b.write_rows(path := b.Path('OUT/rows.csv'), 'counter+temp', 0.01)
print(b.measure(b.Path(b.__file__).parents[2], path, 'counter+temp'))
"""


@pytest.fixture(scope="module")
def folders(shared_data, tmp_path_factory):
    """The data with only the longest-read devices of each large fleet, and a backtest of some."""
    data = tmp_path_factory.mktemp("data")
    for source in shared_data.iterdir():
        if source.name not in DEVICES:
            (data / source.name).symlink_to(source)
            continue
        (folder := data / source.name).mkdir()
        rows, devices = (
            pd.read_parquet(source / "readings.parquet"),
            pd.read_csv(source / "devices.csv"),
        )
        ids = rows.device_id.value_counts().index[: DEVICES[source.name]]
        rows[rows.device_id.isin(ids)].to_parquet(folder / "readings.parquet", index=False)
        devices[devices.device_id.isin(ids)].to_csv(folder / "devices.csv", index=False)
        shutil.copyfile(source / "climate.csv", folder / "climate.csv")
    results = tmp_path_factory.mktemp("results")
    trainer("backtest", data / "quebec", "--model", "shipped", "--hours", "--out", results)
    return {"DATA": data, "RESULTS": results, "BUNDLE": HERE.parents[1] / "exported_models/default"}


def test_every_script_has_a_case():
    assert {path.stem for path in HERE.glob("*.py")} == {*ARGUMENTS, *CODE, "tiny"}


@pytest.mark.parametrize("name", sorted({*ARGUMENTS, *CODE}))
def test_it_runs_and_prints(name, folders, tmp_path):
    def filled(text):
        for word, folder in (folders | {"OUT": tmp_path}).items():
            text = text.replace(word, str(folder))
        return text

    words = ["-c", filled(f"import {name} as b\n{CODE[name]}")] if name in CODE else None
    words = words or [HERE / f"{name}.py", *map(filled, ARGUMENTS[name].split())]
    path = os.pathsep.join([str(HERE), str(HERE.parent), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, *words],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert any(map(str.isdigit, done.stdout))
