"""Puts environment variables into a configuration, so that one file can serve a whole fleet.

It works on parsed values, so a variable's text can never become TOML.
"""

import os
import re
from typing import Any

from heatcast.core.errors import ConfigError

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


def expand(value: Any, key: str = "") -> Any:
    """Return parsed TOML with each ${NAME} and ${NAME:-default} replaced, or raise ConfigError.

    A key is left out if nothing remains of its text. Any other $ stays as it is.
    """
    if isinstance(value, dict):
        found = {name: expand(each, f"{key}.{name}".lstrip(".")) for name, each in value.items()}
        return {name: each for name, each in found.items() if each != "" or value[name] == ""}
    if isinstance(value, list):
        return [expand(each, f"{key}[{number}]") for number, each in enumerate(value)]
    if isinstance(value, str):
        return _REFERENCE.sub(lambda match: _replacement(match, key), value)
    return value


def escape(text: str) -> str:
    """Return the text that `expand` turns into this one."""
    return text.replace("${", "$${")


def _replacement(match: re.Match[str], key: str) -> str:
    name, default = match.groups()
    if name is None:
        return "${"
    if (text := os.environ.get(name) or default) is None:
        raise ConfigError(
            f"{key}: the environment variable {name} is not set, or is empty; "
            "write $${ if you mean the text ${"
        )
    return text
