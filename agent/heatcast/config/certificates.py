"""Reads the names and expiry dates of the certificates that a broker's section names."""

import ssl
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from heatcast.config.names import is_id
from heatcast.config.schema import Broker
from heatcast.core.timestamps import iso

_WARN_S = 30 * 86400  # This leaves time to reach a gateway that is offline for some weeks.


class Expiry(NamedTuple):
    """Describes a certificate that has expired, or soon will."""

    expired: bool
    text: str


def client_name(broker: Broker) -> str | None:
    """Return the name by which the broker knows us, if it can be an id.

    That is the certificate's common name, or else the username.
    """
    subject = _decode(broker.cert_file).get("subject", ())
    names = [value for part in subject for key, value in part if key == "commonName"]
    return next(filter(is_id, [*names, broker.username or ""]), None)


def expiries(broker: Broker, now_s: float) -> Iterator[Expiry]:
    """Yield what is due for renewal, judged by the files as they are now."""
    yield from expiry(f"the certificate {broker.cert_file}", [_decode(broker.cert_file)], now_s)
    yield from expiry(f"the authority in {broker.ca_file}", _authorities(broker.ca_file), now_s)


def expiry(subject: str, certificates: list[Any], now_s: float) -> Iterator[Expiry]:
    """Yield an Expiry if even the last of these decoded certificates is due for renewal."""
    ends_s = [ssl.cert_time_to_seconds(each["notAfter"]) for each in certificates if each]
    if ends_s and (end_s := max(ends_s)) < now_s + _WARN_S:
        verb = "expired" if end_s < now_s else "expires"
        yield Expiry(end_s < now_s, f"{subject} {verb} on {iso(end_s)[:10]}; renew it")


def _decode(path: str | None) -> dict[str, Any]:
    """Return a file's first certificate, or nothing. Connecting reports an unreadable file."""
    with suppress(OSError):
        # The public interface decodes only a peer's or an authority's certificate, and a library
        # for this one call would cost the daemon several MiB.
        return ssl._ssl._test_decode_cert(path) if path else {}  # type: ignore[attr-defined]
    return {}


def _authorities(path: str | None) -> list[Any]:
    with suppress(OSError):
        return ssl.create_default_context(cafile=path).get_ca_certs() if path else []
    return []
