"""Defines the options that several commands have."""

from functools import partial

import click

from heatcast.cli.common import OUT_FILE as OUT_FILE
from heatcast.cli.common import OUT_FOLDER as OUT_FOLDER
from heatcast.core.parallel import cluster

minutes_option = click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Cut training short to fit."
)
trials_option = partial(
    click.option, "--trials", type=click.IntRange(0), default=0, help="Optuna trials for CatBoost."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 10**6), default=0, help="The same seed repeats a run."
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    expose_value=False,
    callback=lambda context, _option, address: context.with_resource(cluster(address)),
    help="Run the work for each device on this Dask scheduler.",
)
