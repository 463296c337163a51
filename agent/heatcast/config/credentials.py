"""A broker's credentials and TLS. Passwords go from here to the socket, and nowhere else."""

import ipaddress
import os
import ssl
from pathlib import Path

from heatcast.config.schema import Broker
from heatcast.core.errors import ConfigError, reported_as

_NOT_PEM = "cannot be loaded as unencrypted PEM"


def password(broker: Broker) -> str | None:
    """Read it from the environment or its file; None if the broker has neither."""
    if broker.password_env is not None:
        if broker.password_env not in os.environ:
            raise ConfigError("password_env: no environment variable of that name is set")
        return os.environ[broker.password_env]
    if (path := broker.password_file) is None:
        return None
    try:
        with reported_as(ConfigError, f"password_file: cannot read {path}: ", OSError):
            return Path(path).read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ConfigError(f"password_file: {path} is not UTF-8 text") from None


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    """Always verifies the certificate and the host name."""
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
