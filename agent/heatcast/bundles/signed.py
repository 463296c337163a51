"""Signs and verifies updates, which are 64 bytes of Ed25519 signature and then MessagePack."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from heatcast.bundles.bundle import MAX_UPDATE_BYTES, sha256
from heatcast.core.updates import UpdateKind, UpdateRefusedError

_SIGNATURE_BYTES = 64
# This prefix keeps anything else that is signed with the key from passing for an update.
_CONTEXT = b"heatcast model update\0"


class Update(Struct, omit_defaults=True):
    """Holds a bundle for gateways.

    It has format 3 only if it needs `kind` or `percent`, so that a gateway which knows neither
    refuses it, and takes the others.
    """

    format_version: Literal[1, 2, 3]
    version: Annotated[int, Meta(gt=0)]
    manifest: bytes
    graph: bytes
    hourly_graph: bytes | None = None  # version 1 never has it
    kind: UpdateKind = "forecast"
    percent: Annotated[int, Meta(ge=0, le=100)] = 100  # of gateways; 0 withdraws a staged update

    @property
    def is_staged(self) -> bool:
        return self.percent < 100

    def picks(self, gateway_id: str) -> bool:
        """Return whether it is for this gateway. A larger share keeps all of a smaller one."""
        return int(sha256(gateway_id.encode()), 16) % 100 < self.percent


def public_key_text(key: SigningKey) -> str:
    """Return the key's public half, as `updates.public_key` takes it."""
    return base64.b64encode(bytes(key.verify_key)).decode()


def sign(update: Update, key: SigningKey) -> bytes:
    """Return the signed payload to publish."""
    body = msgspec.msgpack.encode(update)
    return _within_limit(key.sign(_CONTEXT + body).signature + body)


def verify(payload: bytes, public_keys: str | Sequence[str]) -> Update:
    """Return the update in a payload, once one of the keys has matched its signature."""
    signature, body = _within_limit(payload)[:_SIGNATURE_BYTES], payload[_SIGNATURE_BYTES:]
    for key in [public_keys] if isinstance(public_keys, str) else public_keys:
        with suppress(CryptoError):
            VerifyKey(base64.b64decode(key)).verify(_CONTEXT + body, signature)
            return unverified(payload)
    raise UpdateRefusedError("bad_signature", "its signature does not match updates.public_key")


def unverified(payload: bytes) -> Update:
    """Return what a payload claims, whoever signed it. A gateway must use `verify`."""
    try:
        return msgspec.msgpack.decode(payload[_SIGNATURE_BYTES:], type=Update)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        text = f"it is not an update that this heatcast can read: {error}"
        raise UpdateRefusedError("unreadable", text) from error


def _within_limit(payload: bytes) -> bytes:
    if len(payload) > MAX_UPDATE_BYTES:
        text = f"the update is over the limit of {MAX_UPDATE_BYTES >> 20} MiB"
        raise UpdateRefusedError("unreadable", text)
    return payload
