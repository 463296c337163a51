"""Loads credentials and sets up TLS. Passwords and keys go from here to the socket only."""

import ipaddress
import os
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from heatcast.config.schema import Broker, HomeAssistant, WeatherService
from heatcast.core.errors import ConfigError, reported_as

TOKEN_VARIABLE = "HEATCAST_HOME_ASSISTANT_TOKEN"
_NOT_PEM = "cannot be loaded as unencrypted PEM"


def password(broker: Broker) -> str | None:
    """Return the broker's password from the environment or its file, or None if it has neither."""
    return _secret("password", broker.password_file, broker.password_env)


def api_key(service: WeatherService) -> str | None:
    """Return the service's API key from the environment or its file, or None if it has neither.

    Raises ConfigError rather than let the key leave this machine unencrypted.
    """
    if (key := _secret("api_key", service.api_key_file, service.api_key_env)) is None:
        return None
    if not re.fullmatch(r"[!-~]{1,200}", key.strip()):
        raise ConfigError("the API key must be one word of ASCII characters")
    root = urlsplit(service.url or "")
    if root.scheme == "http" and not is_loopback(root.hostname or ""):
        raise ConfigError(f"the API key for {root.hostname} would travel unencrypted; use https://")
    return key.strip()


def home_assistant_token(settings: HomeAssistant) -> str:
    """Return the token from its file or variable, or else the usual one. Raises ConfigError."""
    token = _secret("token", settings.token_file, settings.token_env)
    if not (token := (token or os.environ.get(TOKEN_VARIABLE, "")).strip()):
        raise ConfigError(
            f"Home Assistant needs a long-lived token, in a token file or in {TOKEN_VARIABLE}"
        )
    return token


def _secret(name: str, file: str | None, variable: str | None) -> str | None:
    if variable is not None:
        if variable not in os.environ:
            raise ConfigError(f"{name}_env: no environment variable of that name is set")
        return os.environ[variable]
    if file is None:
        return None
    try:
        with reported_as(ConfigError, f"{name}_file: cannot read {file}: ", OSError):
            return Path(file).read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ConfigError(f"{name}_file: {file} is not UTF-8 text") from None


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    """Return a context that always verifies the certificate and host name, or None without TLS."""
    if not broker.tls:
        return None
    with reported_as(ConfigError, f"ca_file: {_NOT_PEM}: ", OSError):
        context = ssl.create_default_context(cafile=broker.ca_file)
    if broker.cert_file is not None:
        with reported_as(ConfigError, f"cert_file and key_file: {_NOT_PEM}: ", OSError):
            # Without a password, OpenSSL would wait at a prompt for an encrypted key.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
    return context


def refuse_clear_credentials(name: str, broker: Broker) -> None:
    """Raise ConfigError if a login would leave this machine unencrypted."""
    if broker.username and not (
        broker.tls or broker.allow_clear_credentials or is_loopback(broker.host)
    ):
        raise ConfigError(
            f"{name}.url: the login for {broker.host} would travel unencrypted; "
            "use mqtts://, or set allow_clear_credentials = true"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
