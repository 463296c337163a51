"""Defines the trainer's commands."""

from importlib import import_module
from typing import cast

import click

from heatcast import __version__
from heatcast.cli.common import Commands
from heatcast.core.terminal import show_progress

_MODULES = {
    "train": "forecast",
    "backtest": "forecast",
    "meter": "virtual_meter",
    "simulate": "virtual_meter",
    "task": "tasks",
    "keygen": "updates",
    "publish": "updates",
}


class _OnDemand(Commands):
    """Imports a command only when it is used, since some libraries take seconds to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        return cast(click.Command, getattr(module, cmd_name))


@click.group(cls=_OnDemand, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="heatcast-trainer")
def commands() -> None:
    """Build and test the models that heatcast runs."""
    show_progress("heatcast_trainer")
