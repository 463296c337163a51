"""Runs the examples of docs/models/library.md, which need the trainer's Matplotlib and polars."""

import re

import polars as pl

from heatcast import api
from support import ROOT
from support.pumps import write_simulated_fleet


def test_the_examples_run_and_polars_gives_the_same(tmp_path, monkeypatch, one_process):
    write_simulated_fleet(tmp_path / "meters", devices=2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    page, names = (ROOT / "docs" / "models" / "library.md").read_text(), {}
    for code in re.findall("```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert (len(names["months"]), len(names["hours"])) == (24, 168)
    assert list(names["verdicts"].verdict) == ["ok"]
    assert list(names["chart"].lines[0].get_ydata()) == list(names["months"].p50_kwh[:12])

    frames = pl.read_parquet("meters/readings.parquet"), pl.read_csv("meters/devices.csv")
    assert api.forecast(*frames, "2024-10-01").to_pandas().equals(names["months"])
