"""Defines `heatcast service`."""

import time
from pathlib import Path

import click

from heatcast.core.shutdown import shutdown_event
from heatcast.core.terminal import show_progress


@click.command()
@click.option("--config", "path", type=Path, default="operator.toml", metavar="FILE")
def service(path: Path) -> None:
    """Run the collector, the weather, a nightly batch and the page, until stopped."""
    stop = shutdown_event()
    from heatcast.operator.service.config import load_service_config
    from heatcast.operator.service.run import run_service

    config = load_service_config(path)
    show_progress("heatcast")
    run_service(config, time.time, stop)
