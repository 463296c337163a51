"""Keeps the broker's refusals of what we publish, and words them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from heatcast.config.certificates import client_name
from heatcast.config.schema import Broker
from heatcast.core.message import health_topic


@dataclass
class Refusals:
    """Holds each topic whose latest message was refused. Any thread may use it."""

    name: str
    broker: Broker
    warn: Callable[..., None]
    _texts: dict[str, str] = field(default_factory=dict)

    def __contains__(self, topic: str) -> bool:
        return topic in self._texts

    @property
    def problem(self) -> str:
        """Return the first refusal in words, or "" if there is none."""
        texts = sorted(self._texts.copy().values())
        more = f" ({len(texts)} topics are refused in all)" if len(texts) > 1 else ""
        return texts[0] + more if texts else ""

    def note(self, topic: str, reason: str | None) -> None:
        """Note the broker's answer to a message, and log a refusal that is new."""
        if reason is None:
            self._texts.pop(topic, None)
            return
        text = f"the {self.name} refused {topic} ({reason}){self._advice(topic, reason)}"
        if text != self._texts.get(topic):
            self._texts[topic] = text
            self.warn("%s", text)

    def _advice(self, topic: str, reason: str) -> str:
        if reason != "not authorized":
            return ""
        name = client_name(self.broker)
        advice = f"; have its access rules let {name or 'us'} write there"
        if name and topic.endswith("/health") and topic != health_topic(name):
            advice += f', or set gateway_id = "{name}"'
        return advice
