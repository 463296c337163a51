"""The virtual meter on SIMULATED fleets, which it writes to FOLDER if they are not there (12 GB).

python tests/benchmarks/meter.py speed FOLDER      # prepare against DuckDB; file to submission
python tests/benchmarks/meter.py shuffled FOLDER   # prepare, with the rows in random order
python tests/benchmarks/meter.py learners FOLDER   # error, size and latency
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

DUCKDB = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false;' + sys.argv[1])"
GROUP_BY = """SET preserve_insertion_order = false; COPY (
    SELECT deviceId, date_trunc('hour', timedate), {means}, avg(x2), count(*)
    FROM read_csv('{folder}/data.csv') GROUP BY ALL) TO '{folder}/plain.parquet'"""
SHUFFLE = """SET memory_limit = '8GB'; SET temp_directory = '{folder}/spill'; COPY (
    SELECT * FROM read_csv('{source}/data.csv', all_varchar = true) ORDER BY random()
    ) TO '{folder}/data.csv'"""
ROUNDS = 3


def run(*arguments):
    """Seconds, and peak MiB."""
    began_s = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.monotonic() - began_s, usage.ru_maxrss / 1024


def trainer(*arguments):
    return run("-m", "heatcast_trainer", *arguments)


def fleet(root, devices):
    if not (folder := root / f"fleet-{devices}").exists():
        trainer("simulate", "--devices", devices, "--out", folder)
    return folder


def prepare(folder):
    devices = folder / "devices.csv"
    return trainer("meter", "prepare", folder / "data.csv", "--devices", devices, "--out", folder)


def plain(folder):
    means = ", ".join(f"avg(t{number})" for number in range(1, 14))
    return run("-c", DUCKDB, GROUP_BY.format(means=means, folder=folder))


def train_and_predict(folder, learner, *options):
    bundle, scored = folder / learner, ["--truth", folder / "truth.csv"]
    train_s, _ = trainer("meter", "train", folder, "--out", bundle, "--learner", learner, *options)
    out = folder / "submission.csv"
    return train_s, trainer("meter", "predict", folder, "--model", bundle, "--out", out, *scored)[0]


def against_duckdb(folder, rounds):
    ours, theirs = zip(*((prepare(folder), plain(folder)) for _ in range(rounds)), strict=True)
    (our_s, our_mib), (their_s, their_mib) = (
        map(median, zip(*runs, strict=True)) for runs in (ours, theirs)
    )
    print(
        f"{folder.name}: prepare {our_s:.1f} s, {our_mib:.0f} MiB; "
        f"DuckDB {their_s:.1f} s, {their_mib:.0f} MiB; ratio {our_s / their_s:.2f}",
        flush=True,
    )
    return our_s


def speed(root):
    tenth_s, full_s = (against_duckdb(fleet(root, devices), ROUNDS) for devices in (60, 600))
    print(f"ten times the rows take {full_s / tenth_s:.1f} times as long", flush=True)
    train_s, predict_s = train_and_predict(fleet(root, 600), "catboost")
    print(f"file to submission: {full_s:.0f} + {train_s:.0f} + {predict_s:.0f} s")


def shuffled(root):
    source, folder = fleet(root, 600), root / "shuffled"
    if not folder.exists():
        folder.mkdir()
        (folder / "devices.csv").symlink_to(source / "devices.csv")
        run("-c", DUCKDB, SHUFFLE.format(source=source, folder=folder))
    against_duckdb(folder, 1)


def learners(root):
    from heatcast.bundles.virtual_meter import VirtualMeterModel
    from heatcast_trainer.virtual_meter.examples import meter_hours
    from heatcast_trainer.virtual_meter.hour_files import open_hour_files

    prepare(folder := fleet(root, 60))
    for learner in ("catboost", "transformer", "ensemble"):
        train_s, _ = train_and_predict(folder, learner, "--minutes", 4)
        model = VirtualMeterModel(folder / learner)
        device_id, hours = next(open_hour_files(folder).parts[0].devices())
        month = meter_hours(hours.head(720), None, model.manifest.channels)
        began_s = time.process_time()
        model.estimate(device_id, month)
        month_ms = 1000 * (time.process_time() - began_s)
        size_mb = (folder / learner / "model.onnx").stat().st_size / 1e6
        print(
            f"{learner}: {train_s:.0f} s, {size_mb:.2f} MB, {month_ms:.0f} ms a month", flush=True
        )


if __name__ == "__main__":
    {"speed": speed, "shuffled": shuffled, "learners": learners}[sys.argv[1]](Path(sys.argv[2]))
