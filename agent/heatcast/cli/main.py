"""Lists the commands, and loads each one when it is used."""

import time
from pkgutil import resolve_name

import click

from heatcast import __version__
from heatcast.cli.common import Commands, config_option
from heatcast.config.schema import Config
from heatcast.core.terminal import show_progress

# Each command is named by its place in this package, so that the daemon need not load them all.
_COMMANDS = {
    "init": "gateway.init:init",
    "check": "gateway.inspecting:check",
    "status": "gateway.inspecting:status",
    "import": "importing:import_file",
    "replay": "gateway.data:replay",
    "export": "gateway.data:export",
    "forget": "gateway.maintenance:forget",
    "rename": "gateway.maintenance:rename",
    "backup": "gateway.maintenance:backup",
    "restore": "gateway.maintenance:restore",
    "forecast": "gateway.forecasting:forecast",
    "outlook": "gateway.forecasting:outlook",
    "batch": "operator.batch:batch",
    "weather": "operator.weather:weather",
    "collect": "operator.fleet:collect",
    "report": "operator.report:report",
    "serve": "operator.fleet:serve",
    "timetabled": "operator.timetabled:timetabled",
    "service": "operator.service:service",
    "retire": "operator.fleet:retire",
    "accept": "operator.fleet:accept",
    "erase": "operator.erase:erase",
}


class _LoadedOnUse(Commands):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_COMMANDS})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a mistyped name, click suggests one of the commands that are loaded.
        for name in [cmd_name] if cmd_name in self.list_commands(ctx) else _COMMANDS:
            if name not in self.commands:
                self.add_command(resolve_name(f"{__package__}.{_COMMANDS[name]}"))
        return super().get_command(ctx, cmd_name)


@click.group(cls=_LoadedOnUse, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="heatcast")
def main() -> None:
    """Monthly load forecasts for heat pumps, made on the gateway."""


@main.command()
@config_option
def run(config: Config) -> None:
    """Record readings and publish forecasts, until stopped."""
    from heatcast.gateway.daemon import service

    show_progress("heatcast")
    service.run(config, time.time)


@main.command()
@click.option("--fleet", is_flag=True, help="Play a few dozen, and serve the operator's page.")
@click.option("--port", type=click.IntRange(1, 65535), help="For that page. Default: a free one.")
def demo(fleet: bool, port: int | None) -> None:
    """Play a simulated pump through a broker and the real daemon."""
    if fleet:
        from heatcast.demo.fleet import play_fleet

        play_fleet(port)
    else:
        from heatcast.demo.play import play

        play()
