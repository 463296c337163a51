"""A broker for one MQTT 5 client, with limits that Mosquitto does not announce or enforce."""

import socket
import threading
from collections import deque
from contextlib import suppress

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

QUOTA_EXCEEDED, RECEIVE_MAXIMUM_EXCEEDED = 0x97, 0x93


class StrictBroker:
    """It answers no PUBLISH until told to, and takes eight filters at a time, as AWS does."""

    def __init__(self, **connack):
        self._properties = Properties(PacketTypes.CONNACK)
        for name, value in connack.items():
            setattr(self._properties, name, value)
        self._window = connack.get("ReceiveMaximum", 65535)
        self.filters, self.payloads, self.unanswered = [], [], []
        self._queue, self.acknowledged = deque(), 0
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._server.close()

    def answer_one(self):
        self._send(PacketTypes.PUBACK, self.unanswered.pop(0))

    def deliver(self, topic, payloads, window):
        """Send small messages, with only `window` unacknowledged whatever the client asked for."""
        name = len(topic).to_bytes(2) + topic.encode()
        bodies = [name + mid.to_bytes(2) + b"\0" + each for mid, each in enumerate(payloads, 1)]
        packets = [bytes([PacketTypes.PUBLISH << 4 | 2, len(body)]) + body for body in bodies]
        self._queue.extend(packets[window:])
        self._client.sendall(b"".join(packets[:window]))

    def hang_up(self, code):
        self._send(PacketTypes.DISCONNECT, bytes([code, 0]))

    def _serve(self):
        self._client, _ = self._server.accept()
        with suppress(OSError), self._client, self._client.makefile("rb") as stream:
            while first := stream.read(1):
                length = shift = 0
                while (byte := stream.read(1)[0]) & 128:
                    length, shift = length | (byte & 127) << shift, shift + 7
                self._take(first[0] >> 4, stream.read(length | byte << shift))

    def _take(self, kind, body):
        if kind == PacketTypes.CONNECT:
            self._send(PacketTypes.CONNACK, b"\0\0" + self._properties.pack())
        elif kind == PacketTypes.SUBSCRIBE:
            filters, rest = [], body[3:]
            while rest:
                end = 2 + int.from_bytes(rest[:2])
                filters, rest = [*filters, rest[2:end].decode()], rest[end + 1 :]
            if len(filters) > 8:
                return self.hang_up(QUOTA_EXCEEDED)
            self.filters += filters
            self._send(PacketTypes.SUBACK, body[:3] + b"\1" * len(filters))
        elif kind == PacketTypes.PUBLISH:
            if len(self.unanswered) == self._window:
                return self.hang_up(RECEIVE_MAXIMUM_EXCEEDED)
            rest = body[2 + int.from_bytes(body[:2]) :]
            self.unanswered.append(rest[:2])
            self.payloads.append(rest[3:])
        elif kind == PacketTypes.PUBACK:
            self.acknowledged += 1
            if self._queue:
                self._client.sendall(self._queue.popleft())
        return None

    def _send(self, kind, body):
        self._client.sendall(bytes([kind << 4, len(body)]) + body)
