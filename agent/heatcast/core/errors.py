"""Defines the errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class HeatcastError(Exception):
    """Reports a problem that the user can fix. The command line prints it without a traceback."""


class ConfigError(HeatcastError):
    """Reports that the configuration breaks a rule."""


class RuleError(HeatcastError, ValueError):
    """Reports a value that breaks a rule. As a ValueError, it gets its key's path from msgspec."""


class InputFileError(HeatcastError):
    """Reports a data file that cannot be read, or could be read in more than one way."""


class BundleError(HeatcastError):
    """Reports a model bundle that is damaged, or of a kind that this version cannot run."""


class StoreError(HeatcastError):
    """Reports that the state folder cannot be used."""


@contextmanager
def reported_as(kind: type[HeatcastError], prefix: str, *caught: type[Exception]) -> Iterator[None]:
    """Raise the `caught` errors again as `kind`, with `prefix` before their message."""
    try:
        yield
    except caught as error:
        raise kind(f"{prefix}{getattr(error, 'strerror', None) or error}") from error
