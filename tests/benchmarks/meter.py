"""The virtual meter on SIMULATED fleets, which it writes to FOLDER if they are not there.

python tests/benchmarks/meter.py prepare FOLDER [DEVICES [ROUNDS]]  # against DuckDB, in both orders
python tests/benchmarks/meter.py submission FOLDER [DEVICES]        # from file to submission
python tests/benchmarks/meter.py learners FOLDER                    # error, size and latency

The default of 600 devices takes 11 GB in each order.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from heatcast.virtual_meter.channels import statistics_of
from heatcast_trainer.virtual_meter.layout import CHANNELS, LABELS

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

DUCKDB = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false;' + sys.argv[1])"
GROUP_BY = """SET preserve_insertion_order = false; COPY (
    SELECT deviceId, date_trunc('hour', timedate) AS time, count(*) AS readings, {columns}
    FROM read_csv('{folder}/data.csv') GROUP BY ALL) TO '{folder}/plain.parquet'"""
FUNCTIONS = {"mean": "avg", "min": "min", "max": "max", "sd": "stddev_pop"}
# Neither query checks its input or sorts its result, as `prepare` must.
COLUMNS = {
    "the same statistics": [
        *(f"first({name}) AS {name}" for name in LABELS),
        *(f"{FUNCTIONS[of]}({t}) AS {name}" for name, (t, of) in statistics_of(CHANNELS).items()),
        "CASE WHEN first(period) = 'train' THEN avg(x2) END AS load",
    ],
    "the means alone": [f"avg({name})" for name in (*CHANNELS, "x2")],
}
SHUFFLE = """SET memory_limit = '8GB'; SET temp_directory = '{folder}/spill'; COPY (
    SELECT * FROM read_csv('{source}/data.csv', all_varchar = true) ORDER BY random()
    ) TO '{folder}/data.csv'"""


def run(*arguments):
    """Seconds of wall time and of CPU, and peak MiB."""
    began_s = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.monotonic() - began_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def trainer(*arguments):
    return run("-m", "heatcast_trainer", *arguments)


def fleet(root, devices):
    if not (folder := root / f"fleet-{devices}").exists():
        trainer("simulate", "--devices", devices, "--out", folder)
    return folder


def prepare(folder):
    devices = folder / "devices.csv"
    return trainer("meter", "prepare", folder / "data.csv", "--devices", devices, "--out", folder)


def plain(folder, columns):
    return run("-c", DUCKDB, GROUP_BY.format(columns=", ".join(columns), folder=folder))


def train_and_predict(folder, learner, *options):
    bundle, scored = folder / learner, ["--truth", folder / "truth.csv"]
    train_s = trainer("meter", "train", folder, "--out", bundle, "--learner", learner, *options)[0]
    out = folder / "submission.csv"
    return train_s, trainer("meter", "predict", folder, "--model", bundle, "--out", out, *scored)[0]


def shuffled(source):
    if not (folder := source.with_name(f"{source.name}-shuffled")).exists():
        folder.mkdir()
        shutil.copy(source / "devices.csv", folder)
        run("-c", DUCKDB, SHUFFLE.format(source=source, folder=folder))
    return folder


def against_duckdb(root, devices=600, rounds=3):
    for folder in (in_order := fleet(root, devices), shuffled(in_order)):
        runs = [
            [prepare(folder), *(plain(folder, columns) for columns in COLUMNS.values())]
            for _ in range(rounds)
        ]
        (own_s, own_cpu_s, own_mib), *queries = (
            map(median, zip(*each, strict=True)) for each in zip(*runs, strict=True)
        )
        print(f"{folder.name}: prepare {own_s:.1f} s, {own_cpu_s:.1f} s of CPU, {own_mib:.0f} MiB")
        for name, (wall_s, cpu_s, mib) in zip(COLUMNS, queries, strict=True):
            print(
                f"  DuckDB, {name}: {wall_s:.1f} s, {cpu_s:.1f} s of CPU, {mib:.0f} MiB; "
                f"ratio {own_s / wall_s:.2f}, of CPU {own_cpu_s / cpu_s:.2f}",
                flush=True,
            )


def submission(root, devices=600):
    prepare_s = prepare(folder := fleet(root, devices))[0]
    train_s, predict_s = train_and_predict(folder, "catboost")
    print(f"file to submission: {prepare_s:.0f} + {train_s:.0f} + {predict_s:.0f} s")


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
    commands = {"prepare": against_duckdb, "submission": submission, "learners": learners}
    commands[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))
