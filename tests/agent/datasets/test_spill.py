"""Rows come back by device and in their order, however they are cut into runs and shares."""

import pickle

import numpy as np
import pytest

from heatcast.datasets import spill
from heatcast.datasets.spill import Spill

ROW = np.dtype([("device", "i4"), ("number", "i8"), ("odd", "u1")])


@pytest.mark.parametrize("seed", range(20))
def test_each_device_gets_its_own_rows_in_order(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(spill, "_RUN_BYTES", int(rng.integers(1, 2000)))
    monkeypatch.setattr(spill, "_SHARE_DEVICES", int(rng.integers(1, 9)))
    monkeypatch.setattr(spill, "_SHARE_ROWS", most_rows := int(rng.integers(1, 80)))
    rows = np.zeros(rng.integers(0, 400), ROW)
    rows["device"] = rng.choice(rng.integers(0, 30, 12), len(rows))
    rows["number"] = np.arange(len(rows))
    if seed % 2:
        rows["device"].sort()
    whole = Spill(tmp_path, ROW)
    for number, part in enumerate(np.array_split(rows, 3)):
        other = Spill(tmp_path, ROW, str(number))
        for chunk in np.array_split(part, 4):
            other.add(chunk)
        whole.extend(other)
    expected = [rows[rows["device"] == device].tolist() for device in range(33)]
    assert [own.tolist() for own in whole.by_device(33)] == expected
    shares = [pickle.dumps(share.loaded()) for share in whole.shares(33)]
    for path in tmp_path.iterdir():
        path.unlink()
    by_share = [pickle.loads(share).by_device() for share in shares]
    assert [own.tolist() for some in by_share for own in some] == expected
    assert all(len(some) == 1 or sum(map(len, some)) <= most_rows for some in by_share)
