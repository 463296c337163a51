"""Defines the topics of model updates, and why a gateway may refuse one."""

from typing import Literal

from msgspec import Struct

from heatcast.core.errors import BundleError

UpdateKind = Literal["forecast", "meter"]
Reason = Literal[
    "bad_signature",
    "unreadable",
    "old_version",
    "does_not_run",
    "does_not_fit",
    "less_accurate",
    "implausible",
    "failed_in_use",
]


class Refusal(Struct, frozen=True):
    """Says why an update is not in use."""

    reason: Reason
    text: str  # This may quote a pump's energy, so it never leaves the gateway.
    version: int | None = None  # None if the message could not be trusted or read


class UpdateRefusedError(BundleError):
    """Reports an update that a gateway does not take."""

    def __init__(self, reason: Reason, text: str, version: int | None = None) -> None:
        super().__init__(text)
        self.refusal = Refusal(reason, text, version)


def update_topics(root: str, kind: UpdateKind) -> tuple[str, str]:
    """Return the topics of this kind's update for all gateways, and of its staged one.

    Both are retained, so a gateway that is not picked still gets the former.
    """
    for_all = root if kind == "forecast" else f"{root}/{kind}"
    return for_all, f"{for_all}/staged"
