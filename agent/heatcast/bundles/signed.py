"""Signs and verifies updates, which are 64 bytes of Ed25519 signature and then MessagePack."""

import base64
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from heatcast.bundles.bundle import MAX_UPDATE_BYTES
from heatcast.core.errors import BundleError

_SIGNATURE_BYTES = 64
# This prefix keeps anything else that is signed with the key from passing for an update.
_CONTEXT = b"heatcast model update\0"


class Update(Struct, omit_defaults=True):
    format_version: Literal[1, 2]
    version: Annotated[int, Meta(gt=0)]
    manifest: bytes
    graph: bytes
    hourly_graph: bytes | None = None  # version 1 never has it


def public_key_text(key: SigningKey) -> str:
    """Return the key's public half, as `updates.public_key` takes it."""
    return base64.b64encode(bytes(key.verify_key)).decode()


def sign(update: Update, key: SigningKey) -> bytes:
    """Return the signed payload to publish."""
    body = msgspec.msgpack.encode(update)
    return _within_limit(key.sign(_CONTEXT + body).signature + body)


def verify(payload: bytes, public_key: str) -> Update:
    """Return the update in a payload, or raise BundleError. The signature is checked first."""
    signature, body = _within_limit(payload)[:_SIGNATURE_BYTES], payload[_SIGNATURE_BYTES:]
    try:
        VerifyKey(base64.b64decode(public_key)).verify(_CONTEXT + body, signature)
        return msgspec.msgpack.decode(body, type=Update)
    except CryptoError:
        raise BundleError("its signature does not match updates.public_key") from None
    except msgspec.DecodeError as error:
        raise BundleError(f"it is not an update that this heatcast can read: {error}") from error


def _within_limit(payload: bytes) -> bytes:
    if len(payload) > MAX_UPDATE_BYTES:
        raise BundleError(f"the update is over the limit of {MAX_UPDATE_BYTES >> 20} MiB")
    return payload
