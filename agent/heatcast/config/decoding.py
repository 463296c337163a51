"""Reads TOML into typed sections, with errors that name the key and the rule."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from heatcast.core.errors import ConfigError, InputFileError
from heatcast.files.text import read_text

MAX_BYTES = 8 * 2**20

Root = TypeVar("Root")


def read_toml(path: Path, root: type[Root]) -> Root:
    try:
        raw = tomllib.loads(read_text(path, MAX_BYTES))
        return msgspec.convert(raw, root, strict=False)
    except InputFileError as error:
        raise ConfigError(str(error)) from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, root)}{_which_pump(error, raw)}") from error


def _which_pump(error: msgspec.ValidationError, raw: dict[str, Any]) -> str:
    match = re.search(r"`\$\.pump\[(\d+)\]", str(error))
    pump = raw["pump"][int(match[1])] if match else None
    return f" (in pump {pump['id']!r})" if isinstance(pump, dict) and "id" in pump else ""


def explain(error: msgspec.ValidationError, root: type) -> str:
    """Reword msgspec's message as "key: rule"."""
    rule, _, place = str(error).partition(" - at `$")
    path = place.rstrip("`").lstrip(".")
    if match := re.fullmatch(r"Object missing required field `(.*)`", rule):
        key, rule = match[1], "is required"
    elif match := re.fullmatch(r"Object contains unknown field `(.*)`", rule):
        keys = [field.name for field in _type_at(root, path).fields]
        close = difflib.get_close_matches(match[1], keys, 1)
        advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(keys)}"
        key, rule = match[1], f"is not a known key; {advice}"
    elif match := re.fullmatch(r"Invalid enum value (.*)", rule):
        key, rule = (
            "",
            f"must be {' or '.join(map(repr, _type_at(root, path).values))}, not {match[1]}",
        )
    elif match := re.fullmatch(r"([\w\[\].]+): (.*)", rule):
        key, rule = match[1], match[2]
    else:
        key, rule = "", re.sub(r"`(.*?)`", _plain_type, rule).replace("Expected", "must be")
        rule = (
            rule.replace(", got", ", not").replace(">=", "of at least").replace("<=", "of at most")
        )
    return f"{'.'.join(filter(None, [path, key]))}: {rule}"


def _plain_type(match: re.Match[str]) -> str:
    words = {
        "str": "text in quotes",
        "float": "a number",
        "int": "a whole number",
        "bool": "true or false",
        "array": "a list (a section in [[double brackets]])",
        "object": "a section in [single brackets]",
    }
    return " or ".join(words.get(name, name) for name in match[1].split(" | ") if name != "null")


def _type_at(root: type, path: str) -> Any:
    found: Any = msgspec.inspect.type_info(root)
    for key in re.findall(r"[a-z_]\w*", path):
        found = next(field.type for field in found.fields if field.name == key)
        while hasattr(found, "types") or hasattr(found, "item_type"):
            found = found.types[0] if hasattr(found, "types") else found.item_type
    return found
