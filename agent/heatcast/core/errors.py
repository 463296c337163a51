"""Errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class HeatcastError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""


class ConfigError(HeatcastError):
    """The configuration breaks a rule."""


class RuleError(HeatcastError, ValueError):
    """A value breaks a rule. As a ValueError, it gets its place in a file from msgspec."""


class InputFileError(HeatcastError):
    """A data file cannot be read, or could be read in more than one way."""


class BundleError(HeatcastError):
    """A model bundle is damaged, or of a kind that this version cannot run."""


class StoreError(HeatcastError):
    """The state folder cannot be used."""


@contextmanager
def reported_as(kind: type[HeatcastError], prefix: str, *caught: type[Exception]) -> Iterator[None]:
    """Raise the `caught` errors again as `kind`, with `prefix` before their message."""
    try:
        yield
    except caught as error:
        raise kind(f"{prefix}{getattr(error, 'strerror', None) or error}") from error
