"""Scores one forecaster of the week on a fixed sample of a dataset's feeder-weeks.

    python tests/benchmarks/week_peers.py DATASET METERS WEEKS FORECASTER...

A forecaster is `chronos`, `openstef`, `last-week`, or the
hours.parquet of `backtest --hours --known-weather`.
The peers know the temperatures too. Chronos-2 needs peers-requirements.txt, and OpenSTEF needs
Python 3.12 with `openstef-models` and `xgboost-cpu`. A feeder is so many METERS in order of id,
less those that lack a reading in the week or most of the 14 days before it. WEEKS of them are
spread evenly over the 1sts and 16ths that follow 120 days of readings, and 0 takes them all.
"""

import os
import sys
import time
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

WEEK_HOURS = 168
CONTEXT_HOURS = 2048
TRAINING_HOURS = 120 * 24
SPANS = {"first day": slice(24), "seventh day": slice(144, None), "week": slice(None)}


@cache
def chronos():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos_kw(kw, known):
    """`kw` is the past. `known` has the temperature and calendar of the past and the week."""
    kw = kw[-CONTEXT_HOURS:]
    task = {
        "target": kw.to_numpy(),
        "past_covariates": {name: known[name][kw.index].to_numpy() for name in known},
        "future_covariates": {name: known[name][-WEEK_HOURS:].to_numpy() for name in known},
    }
    quantiles, _ = chronos().predict_quantiles([task], WEEK_HOURS, quantile_levels=[0.5])
    return quantiles[0].ravel().clamp(min=0).numpy()


def openstef_kw(place, kw, known):
    """OpenSTEF's XGBoost preset, trained once for the first day and once for the others."""
    from openstef_core.datasets import TimeSeriesDataset
    from openstef_core.types import LeadTime
    from openstef_models.presets import forecasting_workflow as presets

    hour = timedelta(hours=1)
    rows = known[["temperature"]].assign(load=kw)[-TRAINING_HOURS - WEEK_HOURS :]
    coming = rows.index[-WEEK_HOURS:]
    country = {"Europe/London": "GB", "America/Chicago": "US", "Europe/Zurich": "CH"}
    found_kw = []
    for horizon_h in (24, WEEK_HOURS):
        config = presets.ForecastingWorkflowConfig(
            model_id="feeder",
            model="xgboost",
            sample_interval=hour,
            horizons=[LeadTime(horizon_h * hour)],
            location={
                "coordinate": (place.latitude, place.longitude),
                "country_code": country.get(place.timezone, "CA"),
            },
            mlflow_storage=None,
        )
        workflow = presets.create_forecasting_workflow(config)
        workflow.fit(TimeSeriesDataset(rows[:-WEEK_HOURS].dropna(), hour))
        recent = TimeSeriesDataset(rows[-3 * WEEK_HOURS :], hour)
        forecast = workflow.predict(recent, coming[0].to_pydatetime())
        found_kw.append(forecast.median_series.reindex(coming).to_numpy())
    return np.append(found_kw[0][:24], found_kw[1][24:]).clip(0)


def feeder_weeks(kw, zone, meters):
    """Yield each feeder-week's issue date, first row and meters."""
    for issued in pd.date_range(kw.index[0].date(), kw.index[-WEEK_HOURS].date(), freq="SMS-16"):
        start = kw.index.searchsorted(issued.tz_localize(zone))
        usable = kw[start:][:WEEK_HOURS].count() == WEEK_HOURS
        usable &= kw[:start][-14 * 24 :].count() >= 13 * 24
        for first in range(0, len(usable), meters):
            ids = usable[first : first + meters].loc[lambda flags: flags].index
            if 2 * len(ids) >= meters and kw[ids][:start].count().median() >= TRAINING_HOURS:
                yield f"{issued:%Y-%m-%d}", start, ids


def past_kw(kw):
    """The sum of the meters. Where some have a gap, the others stand for them, by their sizes."""
    size = kw[-14 * 24 :].mean() + 0.01
    return kw.sum(axis=1, min_count=1) * size.sum() / (kw.notna().astype(float) @ size)


def main(dataset, meters, weeks, *forecasters):
    readings = pd.read_parquet(Path(dataset, "readings.parquet"))
    place = pd.read_csv(Path(dataset, "devices.csv")).iloc[0]
    kw = readings.pivot(index="time", columns="device_id", values="energy_kwh").asfreq("h")
    temp_c = readings.groupby("time").outdoor_temp_c.mean().reindex(kw.index).interpolate()
    weekend = kw.index.tz_convert(place.timezone).day_of_week >= 5
    known = pd.DataFrame({"temperature": temp_c, "weekend": weekend}).astype(float)
    cases = list(feeder_weeks(kw, place.timezone, int(meters)))
    if int(weeks):
        cases = [cases[i] for i in np.linspace(0, len(cases) - 1, int(weeks)).round().astype(int)]
    real_kw = np.array([kw[ids][start:][:WEEK_HOURS].sum(axis=1) for _, start, ids in cases])

    peers = {"chronos": chronos_kw, "openstef": partial(openstef_kw, place)}
    peers["last-week"] = lambda kw, _: kw.ffill()[-WEEK_HOURS:].to_numpy()
    for name in forecasters:
        found_kw, cpu_s = [], []
        if name not in peers:
            ours = pd.read_parquet(name).set_index(["issued", "device_id"]).sort_index().mean_kw
        for issued, start, ids in cases:
            if name in peers:
                given = past_kw(kw[ids][:start]).astype(float), known[: start + WEEK_HOURS]
                began_s = time.process_time()
                found_kw.append(peers[name](*given))
                cpu_s.append(time.process_time() - began_s)
            else:
                found_kw.append(ours[issued][ids].to_numpy().reshape(-1, WEEK_HOURS).sum(0))
        miss_kw = np.abs(found_kw - real_kw)
        scores = [f"{k} {miss_kw[:, s].sum() / real_kw[:, s].sum():.2%}" for k, s in SPANS.items()]
        cpu = [f"median CPU {np.median(cpu_s):.2f} s"] if cpu_s else []
        print(f"{name}, WAPE on {len(cases)} feeder-weeks:", ", ".join(scores + cpu), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
