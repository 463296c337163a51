"""Defines the commands that train and test the forecast model.

Each loads its own libraries, so that the list of commands shows at once.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from heatcast.bundles.bundle import prepare_bundle_folder, size_mb
from heatcast.cli.common import FOLDER, bundle_option
from heatcast.core.errors import HeatcastError
from heatcast_trainer.cli import options
from heatcast_trainer.learners import NAMES, check_recipe
from heatcast_trainer.learners.base import Budget

if TYPE_CHECKING:
    from heatcast.datasets.reader import Device
    from heatcast_trainer.backtests.trial import Candidate
    from heatcast_trainer.forecast.training import Recipe

_ENOUGH_DEVICES = 100  # With fewer, a start from another bundle has done better.
_datasets_argument = click.argument(
    "datasets", metavar="DATASET...", type=FOLDER, nargs=-1, required=True
)


class _LearnerOption(click.Option):
    """Looks its default up only when that is needed, since the training code is slow to load."""

    def get_default(self, ctx: click.Context, call: bool = True) -> str:
        from heatcast_trainer.forecast.training import DEFAULT_LEARNER

        return DEFAULT_LEARNER


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.scheduler_option,
        options.minutes_option,
        options.trials_option(),
        options.seed_option,
        bundle_option("--from", "start", help="Start from this one, such as `shipped`."),
        click.option(
            "--learner",
            cls=_LearnerOption,
            show_default=True,
            callback=lambda _context, _option, recipe: check_recipe(recipe),
            help=f"{', '.join(NAMES)}, or an average of several joined by +.",
        ),
    ):
        command = option(command)
    return command


@click.command()
@_datasets_argument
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
    **choices: Any,
) -> None:
    """Train a forecast model, and write it as a bundle."""
    from heatcast.datasets.reader import read_dataset
    from heatcast_trainer.forecast import training
    from heatcast_trainer.forecast.bundling import write_bundle

    if len(credits) not in (0, len(datasets)):
        raise HeatcastError("give --credit once for each dataset, in the same order")
    recipe = _recipe(choices)
    budget = replace(
        Budget.of_minutes(minutes), checkpoints=checkpoints or Path(f"{out.resolve()}.checkpoints")
    )
    prepare_bundle_folder(out)
    read = [
        replace(dataset, summary=msgspec.structs.replace(dataset.summary, credit=credit))
        for dataset, credit in zip(map(read_dataset, datasets), credits or repeat(""), strict=False)
    ]
    devices = [device for dataset in read for device in dataset.devices]
    write_bundle(
        training.train(devices, recipe, budget), read, recipe, name or out.resolve().name, out
    )
    click.echo(f"Wrote {out}: {size_mb(out):.2f} MB")
    if len(devices) < _ENOUGH_DEVICES and not recipe.start:
        click.echo(
            f"Warning: {len(devices)} devices are few to train on from nothing, and the ranges are "
            "likely too narrow. Give --from shipped.",
            err=True,
        )


@click.command()
@_datasets_argument
@click.option("--out", type=options.OUT_FOLDER, required=True, help="The folder for the results.")
@bundle_option("--model", "bundle", help="Test this bundle. Default: train out of fold.")
@bundle_option("--against", help="Judge the model against this one, such as `shipped`.")
@click.option("--also-train", type=FOLDER, multiple=True, help="A further dataset for each fold.")
@click.option("--known-weather", is_flag=True, help="Use the temperatures that really occurred.")
@click.option("--hours", is_flag=True, help="Also forecast weeks by the hour, into hours.parquet.")
@click.option("--every-day", is_flag=True, help="Issue those weeks daily, not twice a month.")
@_training_options
def backtest(
    datasets: tuple[Path, ...],
    out: Path,
    bundle: Path | None,
    against: Path | None,
    also_train: tuple[Path, ...],
    known_weather: bool,
    hours: bool,
    every_day: bool,
    minutes: float | None,
    **choices: Any,
) -> None:
    """Forecast from the first of each past month, and compare with what happened.

    With --against, the exit code is 0 if the model is better, 3 if it is no different, and 4 if it
    is worse.
    """
    from heatcast.bundles.runtime import BundledModel
    from heatcast.datasets.reader import read_dataset
    from heatcast_trainer.backtests.hourly_backtest import WeekTest
    from heatcast_trainer.backtests.trial import Candidate, Trial, devices_of

    recipe = _recipe(choices)
    if bundle and (also_train or recipe.start):
        raise HeatcastError(
            "--model is tested as it is, so it cannot go with --also-train or --from"
        )
    if every_day and not hours:
        raise HeatcastError("--every-day is about the weeks of --hours; give that too")
    budget = Budget.of_minutes(minutes)
    other = BundledModel(against) if against else None
    out.mkdir(parents=True, exist_ok=True)
    tested = [read_dataset(folder, whole_feeders=bundle is not None) for folder in datasets]
    devices = devices_of(tested)
    if bundle:
        model = BundledModel(bundle)
        candidate = Candidate(model.name, [(model, devices)], [WeekTest(model, devices)], bundle)
    else:
        also = [device for folder in also_train for device in read_dataset(folder).devices]
        candidate = _out_of_fold(devices, also, recipe, budget)
    trial = Trial(tested, candidate, other, out, known_weather, hours, every_day)
    for text in trial.run():
        click.echo(text)
    if trial.exit_code:
        raise SystemExit(trial.exit_code)


def _out_of_fold(
    devices: list["Device"], also: list["Device"], recipe: "Recipe", budget: Budget
) -> "Candidate":
    from heatcast.bundles.runtime import BundledModel
    from heatcast_trainer.backtests.backtest import fold_models
    from heatcast_trainer.backtests.hourly_backtest import held_out_tests
    from heatcast_trainer.backtests.trial import Candidate

    trained = list(fold_models(devices, also, recipe, budget))
    origin = f"moved from {BundledModel(recipe.start).name}" if recipe.start else recipe.learner
    return Candidate(
        f"the out-of-fold model ({origin})",
        [(model, unseen) for model, _, unseen in trained],
        (test for fold in trained for test in held_out_tests(*fold)),
        recipe.start,
    )


def _recipe(choices: dict[str, Any]) -> "Recipe":
    from heatcast_trainer.forecast import training

    recipe = training.Recipe(**choices)
    if recipe.start and (recipe.trials or recipe.learner != training.DEFAULT_LEARNER):
        raise HeatcastError(
            "--from keeps that bundle's learner, so it takes no --learner or --trials"
        )
    return recipe
