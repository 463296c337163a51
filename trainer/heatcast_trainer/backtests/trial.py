"""Runs a backtest: it issues all forecasts, writes the results, and words them for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import polars as pl

from heatcast.bundles.runtime import BundledModel
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.plural import counted, first_few
from heatcast.core.terminal import table
from heatcast.datasets.reader import Dataset, Device
from heatcast.forecast.base.calendar import date_of
from heatcast_trainer.backtests import (
    backtest,
    cold_spells,
    hourly_backtest,
    losses,
    scoring,
    verdict,
)
from heatcast_trainer.backtests.backtest import Fold
from heatcast_trainer.backtests.hourly_backtest import WeekTest
from heatcast_trainer.backtests.importance import permutation_importance
from heatcast_trainer.backtests.report import Comparison, report_html, rival_names, standing
from heatcast_trainer.forecast.trained_on import TrainedOn, twins

# A backtest writes only these. Other files in its folder are the user's.
_RESULTS = (
    "forecasts.csv",
    "cases.csv",
    "by_device.csv",
    "report.html",
    "hours.parquet",
    "peaks.csv",
)
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Candidate:
    """Holds the model that is tested: a bundle, or a model for each fold of the devices."""

    name: str
    folds: list[Fold]
    weeks: Iterable[WeekTest]
    bundle: Path | None  # what it is, or has started from


def devices_of(datasets: Sequence[Dataset]) -> list[Device]:
    """Return all devices of these datasets, or raise InputFileError if two share an id."""
    devices = [device for dataset in datasets for device in dataset.devices]
    if twice := [id for id, count in Counter(each.id for each in devices).items() if count > 1]:
        raise InputFileError(f"these ids are in more than one dataset: {first_few(twice)}")
    return devices


@dataclass
class Trial:
    """Tests a candidate on datasets, and compares it with `other`, if there is one."""

    datasets: Sequence[Dataset]
    candidate: Candidate
    other: BundledModel | None
    out: Path
    known_weather: bool
    hours: bool  # whether hours.parquet is wanted
    every_day: bool
    exit_code: int = field(init=False, default=0)

    def run(self) -> Iterator[str]:
        """Write the results and yield what to print. Raises HeatcastError if it cannot judge."""
        last_seen, why = self._last_seen()
        if self.other:  # This spares the wait for a refusal that is certain.
            devices = devices_of(self.datasets)
            _check_enough(sum(last_seen[d.id] < date_of(d.history.days[-1]) for d in devices), why)
        for name in _RESULTS:  # An earlier run's files must not pass as this one's.
            (self.out / name).unlink(missing_ok=True)
        hours = self._weeks(self.candidate.weeks if self.hours or self.other else [])
        if self.hours:
            hours.write_parquet(self.out / "hours.parquet")
            yield f"Wrote {len(hours):,} hours to {self.out / 'hours.parquet'}"
        folds = self.candidate.folds
        issues = [each for fold in folds for each in backtest.issue_all(*fold, self.known_weather)]
        backtest.write_forecasts(issues, self.out / "forecasts.csv")
        yield f"Wrote {len(issues):,} forecasts to {self.out / 'forecasts.csv'}"
        cases = scoring.cases(issues, self.known_weather)
        if cases.is_empty():
            text = "No device has two weeks of history and then a whole month"
            if self.other:
                raise HeatcastError(f"{text}, so there is no verdict")
            yield f"{text}, so there is no report."
            return
        unseen = _unseen(cases, "device", last_seen)
        seen = f"{len(cases) - len(unseen):,} of {counted(len(cases), 'case')}"
        method = "The real temperatures were" if self.known_weather else "No future weather was"
        method += " given."
        if self.other is None:
            if len(unseen) < len(cases):
                method += f" {why} That flatters {seen}."
            yield from self._report(cases, method, None)
            return
        _check_enough(unseen["device"].n_unique(), why)
        if len(unseen) < len(cases):
            method += f" {seen} are left out. {why}"
        yield from self._compare(self.other, unseen, hours, last_seen, method)

    def _last_seen(self) -> tuple[dict[str, date], str]:
        """Return the day up to which each device cannot judge the models, and sentences on why."""
        devices = devices_of(self.datasets)
        folders = [self.candidate.bundle, self.other.folder if self.other else None]
        model = self.candidate.folds[0][0]
        if isinstance(model, BundledModel) and self.other and model.checksum == self.other.checksum:
            folders = []  # Its training flatters both sides alike.
        causes = [
            (f"{each.name} may have been trained on", {d.id: each.last_day(d) for d in devices})
            for each in map(TrainedOn, dict.fromkeys(filter(None, folders)))
        ]
        if self.other:  # Copies would count twice, and one could be trained on for the other.
            copies = dict.fromkeys(twins(devices), date.max)
            causes.append(("Another device has the readings of", copies))
        last_seen, why = {device.id: date.min for device in devices}, []
        for words, days in causes:
            if ids := sorted(id for id, day in days.items() if day > date.min):
                last_seen |= {id: max(last_seen[id], days[id]) for id in ids}
                why.append(f"{words} {first_few(ids)}.")
        return last_seen, " ".join(why)

    def _weeks(self, tests: Iterable[WeekTest]) -> pl.DataFrame:
        return hourly_backtest.issue_weeks(tests, self.known_weather, self.every_day)

    def _compare(
        self,
        other: BundledModel,
        cases: pl.DataFrame,
        hours: pl.DataFrame,
        last_seen: dict[str, date],
        method: str,
    ) -> Iterator[str]:
        ids = set(cases["device"])
        devices = [device for device in devices_of(self.datasets) if device.id in ids]
        cases = scoring.beside(cases, backtest.issue_all(other, devices, self.known_weather))
        key = ["device_id", "issued", "time"]
        theirs = self._weeks([WeekTest(other, devices)]).select(*key, against_mean_kw="mean_kw")
        hours = _unseen(hours, "device_id", last_seen).join(theirs, on=key)
        peaks = self._peaks(other, last_seen)
        peaks.with_columns(pl.col("devices").list.join(" ")).write_csv(
            self.out / "peaks.csv", float_precision=3
        )
        scores = verdict.scores(cases, hours, peaks)
        found, reason = verdict.overall(scores, cases)
        self.exit_code = verdict.EXIT_CODES[found]
        name, link = self.candidate.name, "from" if found == "no different" else "than"
        line = f"Verdict: {name} is {found} {link} {other.name} ({reason})."
        cells = verdict.cells(scores, name, other.name)
        yield from self._report(cases, method, Comparison(other.name, cells, line))
        yield f"\n{table(cells, right=range(1, 6))}\n\n{line}"

    def _peaks(self, other: BundledModel, last_seen: dict[str, date]) -> pl.DataFrame:
        from_day = {id: (day - _EPOCH).days + 1 for id, day in last_seen.items()}
        spells = [
            s for each in self.datasets for s in cold_spells.cold_spells(each.devices, from_day)
        ]
        ours = {device.id: model for model, devices in self.candidate.folds for device in devices}
        theirs = cold_spells.feeder_peaks(dict.fromkeys(ours, other), spells)
        return cold_spells.feeder_peaks(ours, spells).with_columns(
            against_likely_kw=theirs["likely_kw"], against_p90_kw=theirs["p90_kw"]
        )

    def _report(self, cases: pl.DataFrame, method: str, other: Comparison | None) -> Iterator[str]:
        cases.write_csv(self.out / "cases.csv", float_precision=2)
        losses.device_table(cases).write_csv(self.out / "by_device.csv", float_precision=2)
        title = f"{self.candidate.name} on {', '.join(each.summary.name for each in self.datasets)}"
        importance = permutation_importance(self.candidate.folds)
        page = report_html(cases, importance, title, method, other)
        (self.out / "report.html").write_text(page, "utf-8")
        yield f"Wrote {self.out / 'report.html'}\n\nBacktest of {title}. {method}"
        names = rival_names(cases, other)
        yield table(scoring.summary_cells(cases, decimals=3), right=range(1, 8))
        if other is not None:
            cells = scoring.summary_cells(scoring.of_other_bundle(cases), decimals=3)
            yield f"\nThe same cases, by {names[scoring.AGAINST]}"
            yield table(cells, right=range(1, 8))
        yield ""
        yield from (f"Against {name}: {standing(cases, key)}" for key, name in names.items())


def _check_enough(devices: int, why: str) -> None:
    if devices < verdict.LEAST_DEVICES:
        raise HeatcastError(
            f"a verdict needs {verdict.LEAST_DEVICES} devices with months that neither model has "
            f"seen, and there are {devices}. {why} Test on other pumps or on later readings"
        )


def _unseen(rows: pl.DataFrame, device: str, last_seen: dict[str, date]) -> pl.DataFrame:
    """Return the rows that were issued after their device was last seen in training."""
    days = {id: day.isoformat() for id, day in last_seen.items()}
    return rows.filter(
        pl.col("issued") > pl.col(device).replace_strict(days, return_dtype=pl.String)
    )
