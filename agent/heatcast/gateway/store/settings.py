"""Gives the `setting` table typed keys.

The module that owns a value declares its `Setting` once. Keys and encodings are a stored format.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, Literal, Self, TypeVar

import msgspec

from heatcast.gateway.store.database import DECODE_ERRORS, Database

_CODECS = {"json": msgspec.json, "msgpack": msgspec.msgpack}

Value = TypeVar("Value")


@dataclass(frozen=True)
class Setting(Generic[Value]):
    """Names a stored value, with its type and its encoding.

    A damaged value reads as absent, since most can be received or worked out again. If it is
    `essential`, it marks the database as damaged instead, and the salvage must know its key.
    """

    key: str  # with {} in it, if there is a value for each pump, stream or topic
    kind: type[Value]
    codec: Literal["json", "msgpack"] = "json"
    essential: bool = False

    def of(self, subject: str | int) -> Self:
        """Return the setting of one pump, stream or topic."""
        return replace(self, key=self.key.format(subject))

    def read(self, database: Database) -> Value | None:
        """Return the value, or None if there is none."""
        if not (stored := self.read_encoded(database)):
            return None
        if self.essential:
            return database.decode(self.decode, stored)
        with suppress(*DECODE_ERRORS):
            return self.decode(stored)
        return None

    def write(self, database: Database, value: Value) -> None:
        self.write_encoded(database, self.encode(value))

    def delete(self, database: Database) -> None:
        database.query("DELETE FROM setting WHERE key = ?", self.key)

    def read_encoded(self, database: Database) -> bytes:
        """Return the stored bytes, which are empty if there is no value."""
        rows = database.query("SELECT CAST(value AS BLOB) FROM setting WHERE key = ?", self.key)
        return rows[0][0] if rows else b""

    def write_encoded(self, database: Database, encoded: bytes) -> None:
        database.query("REPLACE INTO setting VALUES (?, ?)", self.key, encoded)

    def encode(self, value: Value) -> bytes:
        encoded: bytes = _CODECS[self.codec].encode(value)
        return encoded

    def decode(self, encoded: bytes) -> Value:
        value: Value = _CODECS[self.codec].decode(encoded, type=self.kind)
        return value

    def drop_unreadable(self, database: Database) -> None:
        """Delete this setting's damaged values, whatever their subjects."""
        database.drop_unreadable("setting", "value", self.decode, "key GLOB ?", self.of("*").key)
