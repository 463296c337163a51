"""Makes a client and opens its connection, with the credentials as they are at that moment."""

import logging
import socket
import ssl
from typing import Any

from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from heatcast.config import credentials
from heatcast.config.schema import Broker
from heatcast.core.errors import ConfigError, reported_as
from heatcast.core.timestamps import Clock
from heatcast.mqtt.client import Client
from heatcast.mqtt.session import EXPIRY_S, Session

log = logging.getLogger(__name__)

_KEEPALIVE_S = 60  # paho's default


class Connector:
    """Opens the connections of one link. Raises ConfigError if its files are unusable at first."""

    def __init__(self, name: str, broker: Broker, session: Session) -> None:
        self._name = name
        self._broker = broker
        self._session = session
        self._fresh = True
        self._complaint = ""
        self._load()

    def new_client(self, protocol: MQTTProtocolVersion, monotonic: Clock) -> Client:
        """Return a client that is not connected yet, with any renewed certificate or password."""
        if not self._fresh:
            self._reload()
        self._fresh = False
        session = self._session
        client = Client(
            monotonic,
            client_id=session.client_id,
            clean_session=None if protocol == MQTTProtocolVersion.MQTTv5 else not session.durable,
            protocol=protocol,
            manual_ack=session.durable,
        )
        client.username_pw_set(self._broker.username, self._password)
        if self._tls is not None:
            client.tls_set_context(self._tls)
        return client

    def connect(self, client: Client) -> None:
        """Open the socket and send the CONNECT, or raise OSError."""
        session = self._session
        options: dict[str, Any] = {}
        if client.protocol == MQTTProtocolVersion.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = session.in_flight
            properties.MaximumPacketSize = session.max_packet_bytes
            properties.SessionExpiryInterval = EXPIRY_S if session.durable else 0
            options = {"clean_start": not session.durable, "properties": properties}
        client.connect(self._broker.host, self._broker.port, _KEEPALIVE_S, **options)
        if isinstance(stream := client.socket(), socket.socket):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Acknowledge promptly.
        if isinstance(stream, ssl.SSLSocket):
            client.peer = stream.getpeercert()

    def _load(self) -> None:
        with reported_as(ConfigError, f"{self._name}.", ConfigError):
            self._password = credentials.password(self._broker)
            self._tls = credentials.tls_context(self._broker)

    def _reload(self) -> None:
        """Read the files again. A renewal that is half done must not cost the connection."""
        try:
            self._load()
            self._complaint = ""
        except ConfigError as error:
            if str(error) != self._complaint:
                log.warning("%s; going on with what was read before", error)
            self._complaint = str(error)
