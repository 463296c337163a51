"""Adds `--check` to `heatcast report`."""

import sys
import time
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from heatcast.core.errors import HeatcastError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from heatcast.operator.views.fleet import Report

Judge = Callable[["Connection", "Report"], None]


def with_check(command: Callable[..., None]) -> Callable[..., None]:
    """Add the option to a command, which gets a `judge` for its report if the option is given."""

    @click.option("--check", is_flag=True, help="List problems. Exit: 0 ok, 1 warning, 2 critical.")
    @wraps(command)
    def checked(check: bool, **options: Any) -> None:
        if not check:
            return command(judge=None, **options)
        from heatcast.operator import checks

        problems: list[checks.Problem] = []

        def judge(connection: "Connection", report: "Report") -> None:
            problems.extend(checks.service_problems(connection, time.time()))
            problems.extend(checks.fleet_problems(report))

        try:
            command(judge=judge, **options)
        except HeatcastError as error:  # Its usual exit code would pass for a warning.
            problems.append(checks.Problem("no_report", "critical", str(error)))
        level = checks.level_of(problems)
        lines = [level.upper(), *(f"{each.level}: {each.text}" for each in problems)]
        has_format = options["as_json"] or options["as_csv"] or options["event_id"] is not None
        click.echo("\n".join(lines), err=has_format)
        sys.exit(checks.LEVELS.index(level))

    return checked
