"""Publishes a bundle as a signed update, with a version that gateways will take."""

import queue
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from nacl.signing import SigningKey
from paho.mqtt.client import MQTTMessage

from heatcast.bundles import bundle, signed, virtual_meter_manifest
from heatcast.bundles.runtime import BundledModel
from heatcast.bundles.virtual_meter import VirtualMeterModel
from heatcast.config.schema import Broker
from heatcast.core.errors import BundleError, HeatcastError
from heatcast.core.timestamps import DAY_S
from heatcast.core.updates import update_topics
from heatcast.mqtt.link import Link
from heatcast.mqtt.visit import visit

_RETAINED_WITHIN_S = 2  # MQTT does not say that a topic has no retained message.
_PUBLISH_WITHIN_S = 120
_ECHO_WITHIN_S = 10


class Offer(NamedTuple):
    """Holds what the operator has asked to publish."""

    folder: Path
    percent: int
    version: int | None
    key: SigningKey


class Retained(NamedTuple):
    """Holds an update that the broker has kept."""

    update: signed.Update
    is_own: bool  # It bears the signature of the offer's key.


def publish(offer: Offer, broker: Broker, root: str, now_s: float) -> Iterator[str]:
    """Publish the offer, and yield sentences on what was done."""
    name, update = as_update(offer)
    topics = _, staged_topic = update_topics(root, update.kind)
    topic = topics[update.is_staged]
    inbox: queue.Queue[MQTTMessage] = queue.Queue()
    with visit("broker", broker, topics, inbox.put, bundle.MAX_UPDATE_PACKET_BYTES) as link:
        retained: dict[str, bytes] = {}
        with suppress(queue.Empty):
            while len(retained) < len(topics):
                message = inbox.get(timeout=_RETAINED_WITHIN_S)
                retained[message.topic] = bytes(message.payload)
        update = versioned(update, offer.version, _opened(retained, offer.key), now_s)
        payload = signed.sign(update, offer.key)
        began_s = time.monotonic()
        _send(link, topic, payload)

        # On a slow line, retained messages come late, but still before our own comes back.
        wait_s = _ECHO_WITHIN_S + 2 * (time.monotonic() - began_s)
        has_echo = False
        with suppress(queue.Empty):
            while (message := inbox.get(timeout=wait_s)).retain or message.payload != payload:
                retained[message.topic] = bytes(message.payload)
            has_echo = True
        earlier = _opened(retained, offer.key)
        versioned(update, update.version, earlier, now_s)
        if not update.is_staged and retained.get(staged_topic):
            _send(link, staged_topic, b"")

    if not update.percent:
        yield f"Withdrew the staged update on {topic}; its gateways go back to the one for all."
    else:
        share = f", for {update.percent}% of gateways" if update.is_staged else ""
        yield f"Published {name} as version {update.version} to {topic}{share}"
    if not has_echo:
        yield f"The version is unchecked, since {topic} cannot be read back; see the access rules."
    if not all(each.is_own for each in earlier):
        yield "Another key signed the last update. Gateways must list this one too."
    yield "`heatcast report` lists gateways that refuse it, and `--models` what each one runs."


def versioned(
    update: signed.Update, version: int | None, earlier: list[Retained], now_s: float
) -> signed.Update:
    """Return the update with this version, or by default with one above all earlier ones.

    Raise HeatcastError if gateways would ignore it, or if it would block later ones.
    """
    # Gateways will not have taken a far higher version from a key that is not ours.
    known = [each.update for each in earlier if each.is_own or each.update.version < now_s + DAY_S]
    highest = max((each.version for each in known), default=0)
    default = max(int(now_s), highest + 1)
    update = replace(update, version=version or default)
    if update.version > default + DAY_S:
        raise HeatcastError(
            f"version {version} would block later updates, whose default version is about "
            f"{default}; leave --version out"
        )
    if not all(update.version > each.version or _continues(update, each) for each in known):
        raise HeatcastError(
            f"gateways would ignore version {update.version}, since {highest} is published. To "
            "replace, narrow or roll back an update, leave --version out"
        )
    return update


def _continues(new: signed.Update, old: signed.Update) -> bool:
    """Return whether the new update only repeats, widens or withdraws the old one."""
    if new.version != old.version:
        return False
    if not new.percent:
        return old.is_staged
    return new.manifest == old.manifest and new.percent >= old.percent


def as_update(offer: Offer) -> tuple[str, signed.Update]:
    """Return the name of a bundle that runs, and its update, whose version is yet to be set."""
    folder, percent = offer.folder, offer.percent
    read: (
        bundle.Bundle[bundle.Manifest] | bundle.Bundle[virtual_meter_manifest.VirtualMeterManifest]
    )
    if is_meter := bundle.kind_of(folder) == virtual_meter_manifest.KIND:
        VirtualMeterModel(folder)
        read = bundle.read_bundle(folder, virtual_meter_manifest.VirtualMeterManifest)
    else:
        BundledModel(folder)
        read = bundle.read_bundle(folder, bundle.Manifest)
    update = signed.Update(
        format_version=1 if read.manifest.format_version == 1 else 2,
        version=1,
        manifest=(folder / bundle.MANIFEST_FILE).read_bytes(),
        graph=read.graphs[bundle.GRAPH_FILE],
        hourly_graph=read.graphs.get(bundle.HOURLY_GRAPH_FILE),
    )
    if is_meter or percent < 100:
        kind = "meter" if is_meter else "forecast"
        update = replace(update, format_version=3, kind=kind, percent=percent)
    if not percent:
        update = replace(update, manifest=b"", graph=b"", hourly_graph=None)
    return read.manifest.name, update


def _opened(payloads: dict[str, bytes], key: SigningKey) -> list[Retained]:
    """Return those of the payloads that are updates."""
    found = []
    for payload in payloads.values():
        try:
            found.append(Retained(signed.verify(payload, signed.public_key_text(key)), True))
        except BundleError:
            with suppress(BundleError):
                found.append(Retained(signed.unverified(payload), False))
    return found


def _send(link: Link, topic: str, payload: bytes) -> None:
    if problem := link.publish_and_wait(topic, payload, timeout_s=_PUBLISH_WITHIN_S):
        raise HeatcastError(f"cannot publish to {topic}: {problem}")
