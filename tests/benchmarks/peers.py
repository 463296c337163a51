"""heatcast beside other forecasters of daily energy, on the same cases of a backtest.

    python tests/benchmarks/peers.py DATASET BACKTEST_DIR/cases.csv DEVICES [PEER...]

The peers are `chronos`, `opendsm` and `mlforecast`, in an environment of their own, from
peers-requirements.txt. No one gets future weather. Chronos-2 and mlforecast get the normals of the
climate file's last ten years, and OpenDSM is averaged over those years' days. mlforecast trains
LightGBM at each issue on the past of all the dataset's devices.
"""

import logging
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from week_peers import chronos


class Fleet:
    """Holds a dataset's days. Each peer's method returns the kWh of the days of a year."""

    def __init__(self, dataset):
        self._dataset = dataset
        self._zone = pd.read_csv(dataset / "devices.csv").timezone[0]
        rows = pd.read_parquet(dataset / "readings.parquet")
        day = rows.time.dt.tz_convert(self._zone).dt.tz_localize(None).dt.normalize()
        days = rows.groupby([day, "device_id"])
        count = days.size().unstack().asfreq("D")
        is_whole = count >= 0.9 * count.median()
        self._kwh = days.energy_kwh.sum().unstack().asfreq("D").astype(float).where(is_whole)
        self._temp_c = days.outdoor_temp_c.mean().unstack().asfreq("D").astype(float)
        self._fleets_year = cache(self._fleets_year)

    def _past(self, device, issued):
        days = pd.date_range(self._kwh[device].first_valid_index(), issued, inclusive="left")
        return pd.DataFrame({"kwh": self._kwh[device], "temp_c": self._temp_c[device]}).reindex(
            days
        )

    def _record_c(self):
        record = pd.read_csv(self._dataset / "climate.csv", index_col="date", parse_dates=True)
        return record.outdoor_temp_c[record.index.year > record.index.year.max() - 10].rename_axis(
            None
        )

    def _normal_c(self, issued):
        record = self._record_c()
        normal_c = record.rolling(15, center=True).mean().groupby(record.index.dayofyear).mean()
        future = pd.date_range(issued, issued + pd.DateOffset(years=1), inclusive="left")
        return normal_c[future.dayofyear].set_axis(future)

    def chronos(self, device, issued):
        """Its daily medians."""
        past, normal_c = self._past(device, issued), self._normal_c(issued)
        task = {
            "target": past.kwh.to_numpy(),
            "past_covariates": {"temp_c": past.temp_c.to_numpy()},
            "future_covariates": {"temp_c": normal_c.to_numpy()},
        }
        quantiles, _ = chronos().predict_quantiles([task], len(normal_c), quantile_levels=[0.5])
        return pd.Series(quantiles[0].ravel().numpy(), normal_c.index)

    def opendsm(self, device, issued):
        from opendsm import eemeter

        def fahrenheit(temp_c):
            return pd.DataFrame({"temperature": temp_c * 1.8 + 32}).tz_localize(self._zone)

        past = self._past(device, issued).tail(365)
        # As electricity, its zeros would be dropped, but a pump that is off really draws nothing.
        baseline = fahrenheit(past.temp_c).assign(observed=past.kwh.to_numpy())
        data = eemeter.DailyBaselineData(baseline, is_electricity_data=False)
        model = eemeter.DailyModel().fit(data, ignore_disqualification=True)
        years = eemeter.DailyReportingData(fahrenheit(self._record_c()), is_electricity_data=False)
        return model.predict(years, ignore_disqualification=True).predicted

    def mlforecast(self, device, issued):
        return self._fleets_year(issued)[device]

    def _fleets_year(self, issued):
        from lightgbm import LGBMRegressor
        from mlforecast import MLForecast
        from mlforecast.lag_transforms import ExpandingMean

        kwh = self._kwh[self._kwh.index < issued]
        kwh = kwh.loc[:, (kwh.count() >= 14) & (kwh[-7:].count() > 0)].interpolate()
        past = kwh.rename_axis(index="ds", columns="unique_id").stack().dropna().rename("y")
        past = past.reset_index().join(self._temp_c.mean(axis=1).ffill().rename("temp_c"), on="ds")
        means = [ExpandingMean()]
        model = MLForecast(
            LGBMRegressor(n_estimators=300, objective="l1", verbosity=-1, n_jobs=1),
            freq="D",
            lag_transforms={1: means},
        )
        model.fit(past, static_features=[])
        future = model.make_future_dataframe(len(normal_c := self._normal_c(issued)))
        found = model.predict(len(normal_c), X_df=future.join(normal_c.rename("temp_c"), on="ds"))
        return found.pivot(index="ds", columns="unique_id", values="LGBMRegressor")


def main(dataset, cases_path, devices, *peers):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    fleet, cases = Fleet(Path(dataset)), pd.read_csv(cases_path, parse_dates=["issued", "month"])
    chosen = np.random.default_rng(0).permutation(cases.device.unique())[: int(devices)]
    cases = cases[cases.device.isin(chosen)].rename(columns={"p50": "heatcast"})
    for peer in peers:
        began_s = time.process_time()
        for (device, issued), rows in cases.groupby(["device", "issued"]):
            try:
                kwh = getattr(fleet, peer)(device, issued).clip(lower=0)
            except (ArithmeticError, KeyError, ValueError) as error:
                print(
                    f"{peer} failed for {device} on {issued:%Y-%m-%d}: {error!r}", file=sys.stderr
                )
                continue
            daily_kwh = kwh.groupby(kwh.index.month).mean()[rows.month.dt.month].to_numpy()
            cases.loc[rows.index, peer] = daily_kwh * rows.month.dt.days_in_month
        print(f"{peer}: {time.process_time() - began_s:.0f} s of CPU")

    names = ["heatcast", *peers, "degree days"]
    common = cases.dropna(subset=names)
    print(f"All forecast {len(common)} of {len(cases)} cases. WAPE, %:")
    for label, rows in (("all", common), ("lead 1", common[common.lead == 1])):
        errors = rows[names].sub(rows.actual, axis=0).abs().sum() / rows.actual.sum()
        print(label, len(rows), (100 * errors).round(1).to_dict())


if __name__ == "__main__":
    main(*sys.argv[1:])
