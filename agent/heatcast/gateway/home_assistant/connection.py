"""Connects and logs in to Home Assistant. The token goes from here to the socket only."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import msgspec
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect
from websockets.sync.connection import Connection as Socket

from heatcast.config.credentials import home_assistant_token
from heatcast.config.schema import HomeAssistant
from heatcast.core.errors import HeatcastError

_CONNECT_WITHIN_S = 10
_ANSWER_WITHIN_S = 120  # A month of statistics may have to come from a small computer's SD card.
_MAX_MESSAGE_BYTES = 32 * 2**20  # The list of a large home's statistics takes about 1 MiB.

# At its debug level, the library would log each frame, and so the token. We report its faults.
_silent = logging.Logger("websockets", logging.CRITICAL + 1)


class HomeAssistantError(HeatcastError):
    """Says that Home Assistant cannot be reached, or has refused something."""


class LoginError(HomeAssistantError):
    """Says that the token is wrong."""


class Connection:
    """Sends commands and receives events.

    Each method raises HomeAssistantError once the connection is lost.
    """

    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._ids = count(1)
        self._events: deque[Any] = deque()

    def call(self, command: str, **arguments: object) -> Any:
        """Send a command, and return its result."""
        own_id = next(self._ids)
        self._send({"id": own_id, "type": command, **arguments})
        while (answer := self._receive(_ANSWER_WITHIN_S)).get("type") != "result":
            self._events.append(answer)
        if not answer.get("success"):
            cause = str(answer.get("error", {}).get("message"))[:200]
            raise HomeAssistantError(f"Home Assistant refused {command}: {cause}")
        return answer.get("result")

    def event(self, timeout_s: float) -> Any:
        """Return the next event of a subscription, or None if none comes in time."""
        try:
            return (self._events.popleft() if self._events else self._receive(timeout_s)).get(
                "event"
            )
        except TimeoutError:
            return None

    def log_in(self, token: str) -> None:
        if self._receive(_CONNECT_WITHIN_S).get("type") != "auth_required":
            raise HomeAssistantError("what answers there is not Home Assistant")
        self._send({"type": "auth", "access_token": token})
        if self._receive(_CONNECT_WITHIN_S).get("type") != "auth_ok":
            raise LoginError(
                "Home Assistant refused the token. Create a long-lived one in your profile there, "
                "under Security"
            )

    def _send(self, message: dict[str, object]) -> None:
        self._socket.send(msgspec.json.encode(message), text=True)

    def _receive(self, timeout_s: float) -> dict[str, Any]:
        return msgspec.json.decode(self._socket.recv(timeout_s), type=dict[str, Any])


@contextmanager
def connected(settings: HomeAssistant) -> Iterator[Connection]:
    """Yield a logged-in connection.

    Raise ConfigError without a token, and HomeAssistantError for any fault on the way.
    """
    token = home_assistant_token(settings)
    root = (settings.url or "").rstrip("/")
    # The Supervisor passes an add-on's connection on, from an address of its own.
    path = "/websocket" if urlsplit(root).path == "/core" else "/api/websocket"
    try:
        with connect(
            "ws" + root.removeprefix("http") + path,
            proxy=None,
            open_timeout=_CONNECT_WITHIN_S,
            close_timeout=1,
            max_size=_MAX_MESSAGE_BYTES,
            logger=_silent,
        ) as socket:
            connection = Connection(socket)
            connection.log_in(token)
            yield connection
    except (OSError, WebSocketException, msgspec.MsgspecError) as error:
        cause = getattr(error, "strerror", None) or error
        if isinstance(error, ConnectionClosed):
            cause = "it hung up, as it does when it restarts"
        elif isinstance(error, InvalidStatus) and error.response.status_code in (502, 503):
            cause = "it is starting, or has been stopped"  # A proxy answers in its place.
        raise HomeAssistantError(f"no connection to Home Assistant at {root}: {cause}") from error
