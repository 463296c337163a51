"""Sends requests to a weather server, within its quota and for a bounded time."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader

from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import Clock, iso
from heatcast.weather.proxy import Proxy, proxy_for

log = logging.getLogger(__name__)

KEY_HEADER = "X-Api-Key"
LONGEST_PAUSE_S = 86400  # whatever a server, or a clock that was wrong, has asked for
_MAX_REPLY_BYTES = 2 * 2**20  # unpacked; twenty years of days take 0.15 MB
_REPLY_WITHIN_S = 60  # A body that trickles in never meets the timeout of a single read.
# This bounds the wait for a quota to start afresh. A later round does better than waiting longer.
_LONGEST_WAIT_S = 60
_TIMEOUT = urllib3.Timeout(connect=5, read=30)
# A 429 is not tried again. It ends the round.
_RETRY = urllib3.Retry(
    total=3,
    connect=2,
    read=1,
    status=2,
    status_forcelist=(500, 502, 503, 504),
    backoff_factor=0.5,
    raise_on_status=False,
    respect_retry_after_header=False,
    remove_headers_on_redirect=(KEY_HEADER,),
)

Wait = Callable[[float], bool]  # sleeps for so many seconds, and says whether to stop
_T = TypeVar("_T")


class WeatherError(HeatcastError):
    """Reports that a request gave nothing that can be used."""


class PauseError(WeatherError):
    """Reports that nothing more may be asked for now."""


class Quota(msgspec.Struct):
    """Counts what has been asked of a server. It is stored, so it holds from run to run."""

    schema: Literal[1] = 1
    paused_until_s: float = 0.0
    used: dict[int, tuple[int, float]] = {}  # by a window's length: its start, and the calls in it


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def decoded(self, kind: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self.body, type=kind)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise WeatherError(f"the reply cannot be used: {error}") from None


class _Refusal(msgspec.Struct):
    reason: str


class Server:
    """Sends requests to one server, within its limits.

    `limits` gives the most calls in each window of so many seconds, counted from 1970.
    """

    def __init__(
        self, name: str, headers: dict[str, str], limits: dict[int, int], clock: Clock, wait: Wait
    ) -> None:
        self.name = name
        self.quota = Quota()
        self.clock = clock
        self._headers = headers | {"Accept-Encoding": "gzip"}
        self._limits = limits
        self._wait = wait

    def get(
        self,
        url: str,
        query: Mapping[str, object],
        calls: float = 1,
        headers: dict[str, str] | None = None,
    ) -> Reply:
        """Return a reply of status 200, 203 or 304, or raise WeatherError. It counts as `calls`."""
        self._take_turn(calls)
        proxy = None
        try:
            # A key without TLS is for a server on this machine, and a proxy could read it.
            if KEY_HEADER not in self._headers or url.startswith("https:"):
                proxy = proxy_for(url)
            reply = self._request(url, query, self._headers | (headers or {}), proxy)
        except (HTTPError, OSError, ValueError) as error:
            cause = getattr(error, "reason", None) or error
            raise WeatherError(self._sanitised(cause, proxy)) from None
        if reply.status == 203:
            log.warning("%s says that this version of its API will be withdrawn", self.name)
        if reply.status in (200, 203, 304):
            return reply
        problem = f"status {reply.status}{' through the proxy' if proxy else ''}"
        with suppress(WeatherError):
            problem += f" ({self._sanitised(reply.decoded(_Refusal).reason, proxy)})"
        with suppress(InvalidHeader, KeyError):
            pause_s = _RETRY.parse_retry_after(reply.headers["Retry-After"])
            self.quota.paused_until_s = self.clock() + min(pause_s, LONGEST_PAUSE_S)
        raise PauseError(problem) if reply.status == 429 else WeatherError(problem)

    def _request(
        self, url: str, query: Mapping[str, object], headers: dict[str, str], proxy: Proxy | None
    ) -> Reply:
        fields = {name: str(value) for name, value in query.items()}
        pool = (
            urllib3.ProxyManager(proxy.url, proxy_headers=proxy.headers, timeout=_TIMEOUT)
            if proxy
            else urllib3.PoolManager(timeout=_TIMEOUT)
        )
        with (
            pool,
            pool.request(
                "GET", url, fields=fields, headers=headers, retries=_RETRY, preload_content=False
            ) as response,
        ):
            deadline_s = self.clock() + _REPLY_WITHIN_S
            body = bytearray()
            while chunk := response.read1(65536, decode_content=True):
                body += chunk
                if len(body) > _MAX_REPLY_BYTES or self.clock() > deadline_s:
                    raise WeatherError("the reply is too long, or too slow")
            return Reply(response.status, response.headers, bytes(body))

    def _take_turn(self, calls: float) -> None:
        """Wait until the limits allow these calls, and count them."""
        if 0 < self.quota.paused_until_s - self.clock() <= LONGEST_PAUSE_S:
            raise PauseError(f"the server asked for a pause until {iso(self.quota.paused_until_s)}")
        wait_s = 0.0
        for window_s, limit in self._limits.items():
            start_s, used = self._window(window_s)
            if used + calls > limit:
                if window_s > _LONGEST_WAIT_S:
                    raise PauseError(f"the quota is used up until {iso(start_s + window_s)}")
                wait_s = max(wait_s, start_s + window_s - self.clock())
        if self._wait(wait_s):
            raise PauseError("stopped")
        for window_s in self._limits:
            start_s, used = self._window(window_s)
            self.quota.used[window_s] = start_s, used + calls

    def _window(self, window_s: int) -> tuple[int, float]:
        """Return the start of the present window of this length, and the calls in it so far."""
        start_s = int(self.clock() // window_s * window_s)
        counted_s, used = self.quota.used.get(window_s, (0, 0.0))
        return start_s, used if counted_s == start_s else 0.0

    def _sanitised(self, text: object, proxy: Proxy | None) -> str:
        """Return a server's words without secrets, or characters that could steer a terminal."""
        key = self._headers.get(KEY_HEADER)
        safe = str(text).replace(key, "<key>") if key else str(text)
        for secret in sorted(proxy.secrets if proxy else [], key=len, reverse=True):
            safe = safe.replace(secret, "<login>")
        return "".join(letter if letter.isprintable() else " " for letter in safe[:200])
