import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

from heatcast.bundles.bundle import default_bundle_dir
from heatcast_trainer.virtual_meter import aggregation, dialect
from support.pumps import write_simulated_fleet
from support.trainer import prepare, trainer


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as two_workers:
        yield two_workers


@pytest.fixture
def scheduler(cluster):
    """The option for it. The test fails unless the workers then did some work."""

    def tasks_done():
        with Client(cluster, set_as_default=False) as client:
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_done()
    yield "--scheduler", cluster.scheduler_address
    assert tasks_done() > before


def same_files(first, second, *names):
    return all((first / name).read_bytes() == (second / name).read_bytes() for name in names)


def test_prepare(meter_fleet, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(dialect, "CHUNK_BYTES", 2**22)
    monkeypatch.setattr(aggregation, "HOURS_PER_PART", 4000)
    prepare(meter_fleet, *scheduler, out=tmp_path)
    here, there = (pl.read_parquet(f / "hours" / "*.parquet") for f in (meter_fleet, tmp_path))
    assert_frame_equal(here, there, abs_tol=1e-7)


def test_meter_train(meter_fleet, meter_bundle, scheduler, tmp_path):
    trainer("meter", "train", meter_fleet, "--out", tmp_path / "catboost", *scheduler)
    assert same_files(
        tmp_path / "catboost", meter_bundle("catboost"), "manifest.json", "model.onnx"
    )


def test_train_and_backtest(scheduler, tmp_path):
    fleet = write_simulated_fleet(tmp_path / "fleet", devices=9, days=200)
    for place, options in (("here", ()), ("there", scheduler)):
        out = ["--out", tmp_path / place, *options]
        trainer("train", fleet, "--learner", "linear", "--name", "same", *out)
        trainer("backtest", fleet, "--model", default_bundle_dir(), *out)
    assert same_files(tmp_path / "here", tmp_path / "there", "manifest.json", "forecasts.csv")
