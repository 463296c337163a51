"""Finds the proxy that the usual environment variables name for a URL."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote, unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

# The login is split off here, since a URL parser would quote it in an error, or take part of a
# password with a slash for the host.
_PROXY = re.compile(
    r"(?P<scheme>\w+://)?((?P<login>.*)@)?(?P<host>([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?)/?"
)
_SCHEMES = ("http://", "https://")


@dataclass(frozen=True)
class Proxy:
    """Holds a proxy's URL, and apart from it the login, as the variable gives it."""

    url: str
    login: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        """Return the headers that are for the proxy alone."""
        return {"Proxy-Authorization": f"Basic {self._token}"} if self.login else {}

    @property
    def secrets(self) -> list[str]:
        """Return the forms in which a proxy could repeat its login."""
        return [*filter(None, [self._token, *map(unquote, self.login.split(":", 1))])]

    @property
    def _token(self) -> str:
        return b64encode(unquote_to_bytes(self.login)).decode()


def proxy_for(url: str) -> Proxy | None:
    """Return the URL's proxy, or None if there is none. Raises ValueError for an unusable one."""
    parts = urlsplit(url)
    value = getproxies().get(parts.scheme, "").strip()
    if not value or proxy_bypass(parts.netloc):
        return None
    found = _PROXY.fullmatch(value)
    if not found or (scheme := (found["scheme"] or "http://").lower()) not in _SCHEMES:
        raise ValueError(f'{parts.scheme.upper()}_PROXY must look like "http://host:3128"')
    return Proxy(scheme + found["host"], found["login"] or "")
