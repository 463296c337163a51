"""Defines the commands that train and test the forecast model."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec
import polars as pl

from heatcast.bundles.bundle import prepare_bundle_folder, size_mb
from heatcast.bundles.runtime import BundledModel
from heatcast.cli.common import FOLDER
from heatcast.core.errors import HeatcastError
from heatcast.core.terminal import table
from heatcast.datasets.reader import read_dataset
from heatcast_trainer.cli import options
from heatcast_trainer.forecast import backtest as backtests
from heatcast_trainer.forecast import hourly_backtest, losses, scoring, training
from heatcast_trainer.forecast.bundling import write_bundle
from heatcast_trainer.forecast.hourly_backtest import WeekTest
from heatcast_trainer.forecast.importance import permutation_importance
from heatcast_trainer.forecast.report import report_html, rival_names, standing
from heatcast_trainer.learners import NAMES, check_recipe
from heatcast_trainer.learners.base import Budget

_BUNDLE_METHOD = "The bundle ran as it is; if it was trained on these devices, this flatters it."
_FOLD_METHOD = (
    "No model saw the devices that it forecast, but they share their winters with those it saw."
)
_AGAINST_METHOD = "The other bundle ran as it is, which flatters it if it was trained on them."
# A backtest writes only these. Other files in its folder are the user's.
_RESULTS = ("forecasts.csv", "cases.csv", "by_device.csv", "report.html", "hours.parquet")


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.scheduler_option,
        options.minutes_option,
        options.trials_option(),
        options.seed_option,
        click.option(
            "--learner",
            default=training.DEFAULT_LEARNER,
            show_default=True,
            callback=lambda _context, _option, recipe: check_recipe(recipe),
            help=f"{', '.join(NAMES)}, or an average of several joined by +.",
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("datasets", metavar="DATASET...", type=FOLDER, nargs=-1, required=True)
@click.option("--out", type=options.OUT_FOLDER, required=True, help="The bundle's folder.")
@click.option("--name", help="What forecasts call the model. Default: the folder's name.")
@click.option(
    "--credit", "credits", multiple=True, help="For the model card; once for each dataset."
)
@click.option(
    "--checkpoints", type=options.OUT_FOLDER, help="To resume from. Default: OUT.checkpoints"
)
@_training_options
def train(
    datasets: tuple[Path, ...],
    out: Path,
    name: str | None,
    credits: tuple[str, ...],
    checkpoints: Path | None,
    minutes: float | None,
    **recipe: Any,
) -> None:
    """Train a forecast model, and write it as a bundle."""
    if len(credits) not in (0, len(datasets)):
        raise HeatcastError("give --credit once for each dataset, in the same order")
    budget = replace(
        Budget.of_minutes(minutes), checkpoints=checkpoints or Path(f"{out.resolve()}.checkpoints")
    )
    prepare_bundle_folder(out)
    read = [read_dataset(folder) for folder in datasets]
    devices = [device for dataset in read for device in dataset.devices]
    model = training.train(devices, training.Recipe(**recipe), budget)
    summaries = [
        msgspec.structs.replace(dataset.summary, credit=credit)
        for dataset, credit in zip(read, credits or [""] * len(read), strict=True)
    ]
    write_bundle(model, summaries, name or out.resolve().name, out)
    click.echo(f"Wrote {out}: {size_mb(out):.2f} MB")


@click.command()
@click.argument("dataset", type=FOLDER)
@click.option("--out", type=options.OUT_FOLDER, required=True, help="The folder for the results.")
@click.option(
    "--model", "bundle", type=FOLDER, help="Test this bundle. Default: train out of fold."
)
@click.option("--against", type=FOLDER, metavar="BUNDLE", help="Compare with this, case by case.")
@click.option("--also-train", type=FOLDER, multiple=True, help="A further dataset for each fold.")
@click.option("--known-weather", is_flag=True, help="Use the temperatures that really occurred.")
@click.option("--hours", is_flag=True, help="Also forecast weeks by the hour, into hours.parquet.")
@click.option("--every-day", is_flag=True, help="Issue those weeks daily, not twice a month.")
@_training_options
def backtest(
    dataset: Path,
    out: Path,
    bundle: Path | None,
    against: Path | None,
    also_train: tuple[Path, ...],
    known_weather: bool,
    hours: bool,
    every_day: bool,
    minutes: float | None,
    **recipe: Any,
) -> None:
    """Forecast from the first of each past month, and compare with what happened."""
    if bundle and also_train:
        raise HeatcastError("--model is tested as it is, so it cannot go with --also-train")
    if every_day and not hours:
        raise HeatcastError("--every-day is about the weeks of --hours; give that too")
    budget = Budget.of_minutes(minutes)
    other = BundledModel(against) if against else None
    out.mkdir(parents=True, exist_ok=True)
    tested = read_dataset(dataset, whole_feeders=bundle is not None)
    also = [device for folder in also_train for device in read_dataset(folder).devices]
    folds: list[backtests.Fold]
    week_tests: Iterable[WeekTest]
    if bundle:
        folds = [(BundledModel(bundle), tested.devices)]
        week_tests = [WeekTest(*folds[0])]
    else:
        trained = list(
            backtests.fold_models(tested.devices, also, training.Recipe(**recipe), budget)
        )
        folds = [(model, unseen) for model, _, unseen in trained]
        week_tests = (test for fold in trained for test in hourly_backtest.held_out_tests(*fold))
    for name in _RESULTS:  # An earlier run's files must not pass as this one's.
        (out / name).unlink(missing_ok=True)
    if hours:
        weeks = (hourly_backtest.issue_weeks(test, known_weather, every_day) for test in week_tests)
        rows = pl.concat(weeks).sort("device_id", "issued", "time")
        rows.write_parquet(out / "hours.parquet")
        click.echo(f"Wrote {len(rows):,} hours to {out / 'hours.parquet'}")
    issues = [issue for fold in folds for issue in backtests.issue_all(*fold, known_weather)]
    backtests.write_forecasts(issues, out / "forecasts.csv")
    click.echo(f"Wrote {len(issues):,} forecasts to {out / 'forecasts.csv'}")

    cases = scoring.cases(issues, known_weather)
    if cases.is_empty():
        click.echo(
            "No device has two weeks of history and then a whole month, so there is no report."
        )
        return
    method = _BUNDLE_METHOD if bundle else _FOLD_METHOD
    if other:
        cases = scoring.beside(cases, backtests.issue_all(other, tested.devices, known_weather))
        method += f" {_AGAINST_METHOD}"
    cases.write_csv(out / "cases.csv", float_precision=2)
    losses.device_table(cases).write_csv(out / "by_device.csv", float_precision=2)
    method += (
        " The real temperatures were given." if known_weather else " No future weather was given."
    )
    other_name = other.name if other else None
    page = report_html(
        cases, permutation_importance(folds), tested.summary.name, method, other_name
    )
    (out / "report.html").write_text(page, "utf-8")
    click.echo(f"Wrote {out / 'report.html'}")
    _print_scores(cases, other_name)


def _print_scores(cases: pl.DataFrame, other_name: str | None) -> None:
    names = rival_names(cases, other_name)
    click.echo(table(scoring.summary_cells(cases, decimals=3), right=range(1, 8)))
    if other_name is not None:
        cells = scoring.summary_cells(scoring.of_other_bundle(cases), decimals=3)
        click.echo(f"\nThe same cases, by {names[scoring.AGAINST]}")
        click.echo(table(cells, right=range(1, 8)))
    click.echo()
    for column, name in names.items():
        click.echo(f"Against {name}: {standing(cases, column)}")
