"""Defines the commands for the two public tasks."""

from pathlib import Path

import click

from heatcast.cli.common import FILE
from heatcast.core.terminal import table
from heatcast_trainer.cli import options

_out_option = click.option(
    "--out", type=options.OUT_FOLDER, required=True, help="The folder for the results."
)


@click.group()
def task() -> None:
    """Run a public task, from raw CSV to predictions, metrics and a chart."""


@task.command("building-eui")
@click.argument("train", type=FILE)
@click.option("--test", type=FILE, help="Also refit on all years, and predict these buildings.")
@_out_option
@click.option("--transformer", is_flag=True, help="Also compare the FT-Transformer, which is slow.")
@options.trials_option(default=2)
@options.seed_option
def building_eui(
    train: Path, test: Path | None, out: Path, transformer: bool, trials: int, seed: int
) -> None:
    """Predict buildings' site energy use intensity in a future year."""
    from heatcast_trainer.tasks.building_eui import run

    out.mkdir(parents=True, exist_ok=True)
    _show(run(train, test, out, transformer, trials, seed), "RMSE", out)
    if test is not None:
        click.echo(f"The predictions for {test} are in {out / 'submission.csv'}")
    elif (out / "submission.csv").exists():
        click.echo(f"Without --test, {out / 'submission.csv'} is still that of an earlier run.")


@task.command("oil-temperature")
@click.argument("data", metavar="ETT", type=FILE)
@_out_option
@options.seed_option
def oil_temperature(data: Path, out: Path, seed: int) -> None:
    """Predict a transformer's oil temperature an hour ahead."""
    from heatcast_trainer.tasks.oil_temperature import run

    out.mkdir(parents=True, exist_ok=True)
    _show(run(data, out, seed), "test MSE", out)


def _show(errors: dict[str, float], measure: str, out: Path) -> None:
    rows = [[name, f"{error:#.4g}"] for name, error in errors.items()]
    click.echo(table([["model", measure], *rows], right=range(1, 2)))
    click.echo(f"Wrote the results to {out}")
