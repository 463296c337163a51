"""Recognises erased ids by their hashes, and keeps them out of what is stored."""

import hashlib
import re
from collections.abc import Iterable
from typing import Literal

import msgspec
from sqlalchemy import Connection, select

from heatcast.core.message import Health, forecast_topic, gateway_of
from heatcast.operator.db.schema import about, claim, erased
from heatcast.operator.db.validate import Item, Received, Rejected

Kind = Literal["pump", "gateway"]

_WORD = re.compile(rb"[A-Za-z0-9_.:-]+")  # what a gateway's ids are made of
_PIECE = re.compile(r"[^\W_]+|.", re.DOTALL)
_MOST_PIECES = 64  # of one id


class Erased:
    """Holds the hashes. `id in erased` says whether a pump was erased.

    Make it first in a write transaction, which an erasure then waits for.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._hashes = set(connection.scalars(select(erased.c.hash)))
        # The collector's name is random, so two databases' hashes cannot be matched.
        self._salt = connection.scalar(select(about.c.client_id))

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def __contains__(self, pump_id: object) -> bool:
        return self.has("pump", str(pump_id))

    def has(self, kind: Kind, id: str) -> bool:
        return bool(self._hashes) and self._hash(kind, id) in self._hashes

    def add(self, kind: Kind, ids: Iterable[str]) -> None:
        """Store the hashes of these ids."""
        if new := {self._hash(kind, id) for id in ids} - self._hashes:
            self._connection.execute(erased.insert(), [{"hash": each} for each in sorted(new)])
            self._hashes |= new

    def remove(self, id: str) -> bool:
        """Let a pump or a gateway with this id come back. Return whether there was one."""
        found = {self._hash("pump", id), self._hash("gateway", id)} & self._hashes
        self._connection.execute(erased.delete().where(erased.c.hash.in_(found)))
        self._hashes -= found
        return bool(found)

    def screened(self, item: Item) -> Item | None:
        """Return a message without any erased id, or None if it is an erased household's own."""
        if not self:
            return item
        if isinstance(item, Received):
            return None if item.forecast.pump_id in self else item
        if isinstance(item, Health):
            return None if self._is_gone(item.gateway_id) else self._health(item)
        if isinstance(item, Rejected):
            pump_id = item.topic.removesuffix("/forecast").rpartition("/")[2]
            is_own = item.topic == forecast_topic(pump_id) and pump_id in self
            if is_own or self._is_gone(gateway_of(item.topic) or ""):
                return None
            # Another topic stays listed, since it may stand for a pump that is missing.
            words = {word.decode() for word in _WORD.findall(item.payload)}
            payload = b"" if any(map(self._is_erased, words)) else item.payload
            return item._replace(detail=self.redacted(item.detail), payload=payload)
        return item

    def redacted(self, text: str) -> str:
        """Return a short text with "(erased)" for each erased id, even inside a file's name."""
        pieces = _PIECE.findall(text) if self else []
        for start in range(len(pieces)):
            for end in range(min(start + _MOST_PIECES, len(pieces)), start, -1):
                if self._is_erased("".join(pieces[start:end])):
                    rest = self.redacted("".join(pieces[end:]))
                    return f"{''.join(pieces[:start])}(erased){rest}"
        return text

    def _health(self, health: Health) -> Health:
        problems = [each for each in health.problems or () if each.pump_id not in self]
        renamed = [r for r in health.renamed or () if r.old not in self and r.new not in self]
        return msgspec.structs.replace(
            health, problems=health.problems and problems, renamed=renamed or None
        )

    def _is_gone(self, gateway_id: str) -> bool:
        """Return whether a gateway was erased, and has not been given another pump since."""
        serves = select(claim.c.pump).filter_by(gateway_id=gateway_id).limit(1)
        return self.has("gateway", gateway_id) and self._connection.scalar(serves) is None

    def _is_erased(self, id: str) -> bool:
        return self.has("pump", id) or self.has("gateway", id)

    def _hash(self, kind: Kind, id: str) -> bytes:
        return hashlib.sha256(f"{self._salt} {kind} {id}".encode(errors="replace")).digest()
