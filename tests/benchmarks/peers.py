"""heatcast beside Chronos-2 and OpenDSM's daily model, on the same cases of a backtest.

    python tests/benchmarks/peers.py DATASET BACKTEST_DIR/cases.csv [DEVICES]

Run it in an environment of its own, from peers-requirements.txt. No one gets future weather:
Chronos-2 gets the normals of the climate file's last ten years as its covariate's future, and
OpenDSM is averaged over those years' days.
"""

import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from chronos import Chronos2Pipeline
from opendsm import eemeter


def daily_readings(dataset, device, zone):
    rows = pd.read_parquet(dataset / "readings.parquet", filters=[("device_id", "==", device)])
    days = rows.set_index(rows.time.dt.tz_convert(zone).dt.tz_localize(None)).resample("D")
    count = days.size()
    table = pd.DataFrame({"kwh": days.energy_kwh.sum(), "temp_c": days.outdoor_temp_c.mean()})
    return table.astype(float).where(count >= 0.9 * count.median())


def chronos_kwh(pipeline, past, issued, record):
    """Mean kWh a day, by calendar month. Its daily medians are summed."""
    past = past.reindex(pd.date_range(past.index[0], issued, inclusive="left"))
    future = pd.date_range(issued, issued + pd.DateOffset(years=1), inclusive="left")
    normal_c = record.rolling(15, center=True).mean().groupby(record.index.dayofyear).mean()
    task = {
        "target": past.kwh.to_numpy(),
        "past_covariates": {"temp_c": past.temp_c.to_numpy()},
        "future_covariates": {"temp_c": normal_c[future.dayofyear].to_numpy()},
    }
    quantiles, _ = pipeline.predict_quantiles([task], len(future), quantile_levels=[0.5])
    return pd.Series(quantiles[0].ravel().clamp(min=0).numpy()).groupby(future.month).mean()


def opendsm_kwh(past, record, zone):
    def fahrenheit(temp_c):
        return pd.DataFrame({"temperature": temp_c * 1.8 + 32}).tz_localize(zone)

    past = past.tail(365)
    # As electricity, its zeros would be dropped, but a pump that is off really draws nothing.
    baseline = fahrenheit(past.temp_c).assign(observed=past.kwh.to_numpy())
    data = eemeter.DailyBaselineData(baseline, is_electricity_data=False)
    model = eemeter.DailyModel().fit(data, ignore_disqualification=True)
    years = eemeter.DailyReportingData(fahrenheit(record), is_electricity_data=False)
    kwh = model.predict(years, ignore_disqualification=True).predicted.clip(lower=0)
    return kwh.groupby(kwh.index.month).mean()


def main(dataset, cases_path, devices=12):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    dataset, cases = Path(dataset), pd.read_csv(cases_path, parse_dates=["issued", "month"])
    chosen = np.random.default_rng(0).permutation(cases.device.unique())[: int(devices)]
    cases = cases[cases.device.isin(chosen)].rename(columns={"p50": "heatcast"})
    zones = pd.read_csv(dataset / "devices.csv", index_col="device_id").timezone
    record = pd.read_csv(dataset / "climate.csv", index_col="date", parse_dates=True).outdoor_temp_c
    record = record[record.index.year > record.index.year.max() - 10].rename_axis(None)
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    failures = 0
    for (device, issued), rows in cases.groupby(["device", "issued"]):
        print(device, f"{issued:%Y-%m}", file=sys.stderr)
        days = daily_readings(dataset, device, zones[device]).rename_axis(None)
        past = days[days.index < issued]
        by_peer = {"Chronos-2": chronos_kwh(pipeline, past, issued, record)}
        try:
            by_peer["OpenDSM"] = opendsm_kwh(past, record, zones[device])
        except Exception as error:
            print("OpenDSM failed:", repr(error), file=sys.stderr)
            failures += 1
        for peer, kwh in by_peer.items():
            months = rows.month.dt
            cases.loc[rows.index, peer] = (
                kwh.reindex(months.month).to_numpy() * months.days_in_month
            )

    names = ["heatcast", "Chronos-2", "OpenDSM", "degree days"]
    common = cases.dropna(subset=names)
    print(f"{len(common)} of {len(cases)} cases; OpenDSM failed on {failures} issues. WAPE, %:")
    for label, rows in (("all", common), ("lead 1", common[common.lead == 1])):
        errors = rows[names].sub(rows.actual, axis=0).abs().sum() / rows.actual.sum()
        print(label, len(rows), (100 * errors).round(1).to_dict())


if __name__ == "__main__":
    main(*sys.argv[1:])
