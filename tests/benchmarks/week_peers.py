"""heatcast's week beside Chronos-2 and a boosted model for each feeder, on the same hours.

    python tests/benchmarks/week_peers.py DATASET BACKTEST_DIR/hours.parquet [FEEDERS]

Run it in an environment of its own, from peers-requirements.txt. The hours come from
`backtest --hours --known-weather`, and the peers know the temperatures too. A feeder is 20 pumps in
order of id, less those that lack a reading in the week or most of the 14 days before it.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from chronos import Chronos2Pipeline
from xgboost import XGBRegressor

FEEDER_PUMPS, WEEK_HOURS = 20, 168
CONTEXT_HOURS = 2048
# OpenSTEF trains on the last 120 days, with each row once for each horizon, and leaves out the lags
# that are not known at that horizon.
TRAINING_HOURS = 120 * 24
HORIZON_DAYS = (1, 4, 7)
LAG_DAYS = np.arange(1, 15)


def chronos_kw(pipeline, kw, known):
    """`kw` is the past. `known` has the temperature and calendar of the past and the week."""
    kw, known = kw[-CONTEXT_HOURS:], known[["temp_c", "weekend"]]
    task = {
        "target": kw.to_numpy(),
        "past_covariates": {name: known[name][kw.index].to_numpy() for name in known},
        "future_covariates": {name: known[name][-WEEK_HOURS:].to_numpy() for name in known},
    }
    quantiles, _ = pipeline.predict_quantiles([task], WEEK_HOURS, quantile_levels=[0.5])
    return quantiles[0].ravel().clamp(min=0).numpy()


def boosted_kw(kw, known):
    load = kw.reindex(known.index)
    lags = pd.DataFrame({f"lag_{days}": load.shift(24 * days) for days in LAG_DAYS})
    past = kw.dropna().index[-TRAINING_HOURS:]
    rows = pd.concat(
        known.loc[past].join(lags.loc[past, horizon <= LAG_DAYS]).assign(horizon=horizon)
        for horizon in HORIZON_DAYS
    )
    model = XGBRegressor(n_estimators=200, learning_rate=0.05, max_depth=5, n_jobs=1)
    model.fit(rows, kw[rows.index])
    coming = known.join(lags)[-WEEK_HOURS:].assign(horizon=np.arange(WEEK_HOURS) // 24 + 1)
    return model.predict(coming[rows.columns]).clip(0)


def main(dataset, hours_path, feeders=4):
    torch.set_num_threads(1)
    readings = pd.read_parquet(Path(dataset, "readings.parquet"))
    zone = pd.read_csv(Path(dataset, "devices.csv")).timezone[0]
    kw = readings.pivot(index="time", columns="device_id", values="energy_kwh").asfreq("h")
    temp_c = readings.groupby("time").outdoor_temp_c.mean().reindex(kw.index).interpolate()
    local = kw.index.tz_convert(zone)
    known = pd.DataFrame({"temp_c": temp_c, "hour": local.hour, "weekday": local.day_of_week})
    known = known.assign(weekend=known.weekday >= 5, yesterday_c=temp_c.shift(24)).astype(float)
    ours = pd.read_parquet(hours_path).set_index(["issued", "device_id"]).sort_index().mean_kw
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    peers = {"Chronos-2": lambda *given: chronos_kw(pipeline, *given), "boosted": boosted_kw}

    miss_kwh, cpu_s = defaultdict(float), defaultdict(float)
    actual_kwh = weeks = 0
    for issued in ours.index.levels[0]:
        start = kw.index.searchsorted(pd.Timestamp(issued, tz=zone))
        for first in range(0, int(feeders) * FEEDER_PUMPS, FEEDER_PUMPS):
            pumps = kw.iloc[: start + WEEK_HOURS, first : first + FEEDER_PUMPS]
            whole = pumps[start:].count() == WEEK_HOURS
            pumps = pumps.loc[:, whole & (pumps[:start][-14 * 24 :].count() >= 13 * 24)]
            if pumps.shape[1] < FEEDER_PUMPS / 2:
                continue
            # Where some pumps have a gap in the past, the others stand for them, by their sizes.
            size = pumps[:start][-14 * 24 :].mean() + 0.01
            past_kw = (
                pumps[:start].sum(axis=1, min_count=1)
                * size.sum()
                / (pumps[:start].notna().astype(float) @ size)
            )
            found = {
                "heatcast": ours[issued][pumps.columns].to_numpy().reshape(-1, WEEK_HOURS).sum(0)
            }
            for name, peer in peers.items():
                began_s = time.process_time()
                found[name] = peer(past_kw, known[: start + WEEK_HOURS])
                cpu_s[name] += time.process_time() - began_s
            real_kw = pumps[start:].sum(axis=1).to_numpy()
            for name, forecast_kw in found.items():
                miss_kwh[name] += np.abs(forecast_kw - real_kw).sum()
            actual_kwh += real_kw.sum()
            weeks += 1
    for name, kwh in miss_kwh.items():
        cpu = f", {cpu_s[name] / weeks:.2f} s of CPU each" if name in cpu_s else ""
        print(f"{name}: WAPE {kwh / actual_kwh:.1%} on {weeks} feeder-weeks{cpu}")


if __name__ == "__main__":
    main(*sys.argv[1:])
