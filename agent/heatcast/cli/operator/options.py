"""Defines the options that the operator's commands share."""

from collections.abc import Callable

import click

from heatcast.cli.common import (
    FILE,
    encoding_option,
)

db_option = click.option(
    "--db",
    default="fleet.db",
    show_default=True,
    envvar="HEATCAST_DB",
    metavar="FILE|URL",
    help="An SQLite file, or a postgresql:// URL.",
)
requests_option = click.option(
    "--requests", type=FILE, help="A table of request_id, feeder and nameplates: which pumps fit?"
)


def grid_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that name the operator's tables, and their encoding, to a command."""
    capacities = "A table of feeder, capacity_kw and optionally other_load_kw."
    feeders = "A table of pump_id and feeder; it overrides what gateways say."
    other_load = "A table of feeder, time or hour, and other_load_kw."
    command = click.option("--other-load", type=FILE, help=other_load)(command)
    command = click.option("--feeders", type=FILE, help=feeders)(encoding_option(command))
    return click.option("--capacities", type=FILE, help=capacities)(command)
