"""Reads TOML into typed sections, with errors that name the key and the rule."""

import difflib
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from heatcast.core.errors import ConfigError, InputFileError, reported_as
from heatcast.tables.base.text import read_bytes

MAX_BYTES = 8 * 2**20  # room for thousands of pumps, but not for a data file given by mistake

Root = TypeVar("Root")


class BrokenRule(NamedTuple):
    """Holds a key and the rule that its value breaks."""

    key: str  # with its path, as in "pump[0].latitude"
    rule: str  # as in "must be `float` <= 90.0"

    def __str__(self) -> str:
        return f"{self.key}: {self.rule}"


def read_toml(path: Path, root: type[Root], prepare: Callable[[Any], Any] = dict) -> Root:
    """Read a UTF-8 file, with or without a byte-order mark, or raise ConfigError.

    `prepare` may change the parsed values before they are checked.
    """
    try:
        raw = tomllib.loads(read_bytes(path, MAX_BYTES).decode("utf-8-sig"))
        with reported_as(ConfigError, f"{path}: ", ConfigError):
            raw = prepare(raw)
        return msgspec.convert(raw, root, strict=False)
    except InputFileError as error:
        raise ConfigError(str(error)) from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8; save it again with the encoding UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error
    except msgspec.ValidationError as error:
        broken = explain(error, root)
        raise ConfigError(f"{path}: {broken}{_which_pump(broken.key, raw)}") from error


def explain(error: msgspec.ValidationError, root: type) -> BrokenRule:
    """Return the key and the rule of an error, which msgspec gives only as text."""
    rule, _, place = str(error).partition(" - at `$")
    path = place.strip(".`")
    key = ""  # for the errors whose path ends at the section
    if rule.startswith("Object missing required field"):
        key = rule.split("`")[1]
        rule = "is required"
    elif rule.startswith("Object contains unknown field"):
        key = rule.split("`")[1]
        keys = [field.encode_name for field in _type_at(root, path).fields]
        close = difflib.get_close_matches(key, keys, 1)
        advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(keys)}"
        rule = f"is not a known key; {advice}"
    elif rule.startswith("Invalid enum value"):
        choices = " or ".join(map(repr, _type_at(root, path).values))
        rule = f"must be {choices}, not {rule.removeprefix('Invalid enum value ')}"
    elif rule.partition(" ")[0].endswith(":"):  # a section's own check, which names its key
        key, _, rule = rule.partition(": ")
    else:
        rule = rule.replace("Expected", "must be", 1)
    return BrokenRule(".".join(filter(None, [path, key])), rule)


def _which_pump(key: str, raw: dict[str, Any]) -> str:
    """Return words that name the pump of an error, as an id is easier to find than a position."""
    section, _, number = key.partition("]")[0].partition("[")
    pump = raw["pump"][int(number)] if section == "pump" else None
    return f" (in pump {pump['id']!r})" if isinstance(pump, dict) and "id" in pump else ""


def _type_at(root: type, path: str) -> Any:
    """Return msgspec's description of the type at a path, inside any lists and optional values."""
    found: Any = msgspec.inspect.type_info(root)
    for step in filter(None, path.split(".")):
        key = step.partition("[")[0]
        found = next(field.type for field in found.fields if field.encode_name == key)
        while hasattr(found, "types") or hasattr(found, "item_type"):
            found = found.types[0] if hasattr(found, "types") else found.item_type
    return found
