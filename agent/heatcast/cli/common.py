"""Holds the options and the error handling that the agent's and the trainer's commands share."""

import io
import logging
import sqlite3
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from heatcast.bundles.bundle import bundle_named
from heatcast.config.credentials import refuse_clear_credentials
from heatcast.config.decoding import explain
from heatcast.config.load import load_config
from heatcast.config.schema import Broker, Section
from heatcast.core.errors import HeatcastError, reported_as
from heatcast.tables.base.text import DEFAULT_ENCODING

EXIT_WITH_ERRORS = 3  # 1 means that nothing was stored, and 2 is a usage error
_UNUSABLE_DATABASE = "the database in state_dir cannot be used: "

# These are the optional modules, by the extras that install them.
_EXTRAS = {
    "`operator`": "flask openadr3 psycopg sqlalchemy waitress xlsxwriter",
    "`operator` or `trainer`": "joblib threadpoolctl",
    "`parquet`, `operator` or `trainer`": "pyarrow",
    "`trainer`": "catboost matplotlib onnx optuna polars reverse_geocode sklearn torch",
    "`cluster`": "distributed",
    "`demo`": "amqtt",
}
_Section = TypeVar("_Section", bound=Section)

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
OUT_FILE = click.Path(dir_okay=False, path_type=Path)
OUT_FOLDER = click.Path(file_okay=False, path_type=Path)


def bundle_folder(_context: object, _option: object, name: str | None) -> Path | None:
    """Return the folder of an option's BUNDLE, which may be the word `shipped`."""
    return None if name is None else Path(FOLDER(bundle_named(name)))


bundle_option = partial(click.option, metavar="BUNDLE", callback=bundle_folder)
config_path_option = partial(
    click.option, "--config", default="heatcast.toml", envvar="HEATCAST_CONFIG"
)
config_option = config_path_option(
    type=click.Path(path_type=Path),
    callback=lambda _context, _option, path: load_config(path),
    help="The configuration file.",
)
pump_option = click.option(
    "--pump", "pump_id", metavar="ID", help="Needed if there are several pumps."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")


def _checked_encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    with reported_as(HeatcastError, "--encoding: ", LookupError, UnicodeError):
        "".encode(name)
    return name


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    default=DEFAULT_ENCODING,
    callback=_checked_encoding,
    help="Of files that are not UTF-8, such as windows-1250.",
)


def broker_options(command: Callable[..., None], required: bool = True) -> Callable[..., None]:
    """Add the keys of a configuration's [uplink] to a command, as options for `broker_from`."""
    for option in (
        click.option("--allow-clear-credentials", is_flag=True, help="Log in over plain mqtt://."),
        click.option("--key-file", help="The client certificate's key."),
        click.option("--cert-file", help="A client certificate."),
        click.option("--ca-file", help="A private certificate authority."),
        click.option("--password-env", metavar="NAME", help="A variable that holds the password."),
        click.option("--password-file", help="A file that holds the password."),
        click.option("--username"),
        click.option(
            "--broker", "url", required=required, metavar="URL", help="The gateways' uplink."
        ),
    ):
        command = option(command)
    return command


optional_broker_options = partial(broker_options, required=False)


def section_from(
    options: dict[str, Any], kind: type[_Section], url_option: str = "url"
) -> _Section:
    """Return a section of the configuration, from options that are named like its keys.

    An error names the option at fault.
    """
    try:
        return msgspec.convert(options, kind)
    except msgspec.ValidationError as error:
        key, rule = explain(error, kind)
        option = key.replace("url", url_option).replace("_", "-")
        raise HeatcastError(f"--{option}: {rule}") from error


def broker_from(options: dict[str, Any]) -> Broker:
    """Return the broker that `broker_options` describe."""
    broker = section_from(options, Broker, url_option="broker")
    refuse_clear_credentials("broker", broker)
    return broker


class Commands(click.Group):
    """Shows a problem that the user can fix as one message, and each default in the help."""

    def main(self, *arguments: Any, **settings: Any) -> Any:
        # Windows would write a pipe or a file in its code page, and double a CSV's line ends.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        try:
            return super().main(*arguments, **settings)
        except ModuleNotFoundError as error:
            if (cure := _cure_for_missing((error.name or "").partition(".")[0])) is None:
                raise
            sys.exit(f"Error: {cure}")

    def make_context(self, *arguments: Any, **settings: Any) -> click.Context:
        return super().make_context(*arguments, **settings, show_default=True)

    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(levelname)s: %(message)s")
        try:
            with reported_as(HeatcastError, _UNUSABLE_DATABASE, sqlite3.Error):
                return super().invoke(ctx)
        except HeatcastError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}") from error


def _cure_for_missing(module: str) -> str | None:
    """Return what to do about a missing module, or None if every install should have it."""
    if module == "fcntl":
        return "a gateway's commands do not run on Windows; the operator's commands do"
    extras = next((name for name, modules in _EXTRAS.items() if module in modules.split()), None)
    return extras and f"this needs {module}, from heatcast's {extras} extra"
