"""Asks the Supervisor, and through it Home Assistant, for what the add-on needs."""

from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from heatcast.config.credentials import home_assistant_token
from heatcast.config.schema import HomeAssistant
from heatcast.core.errors import HeatcastError
from heatcast.core.units import ELEVATION_RANGE_M
from heatcast.gateway.home_assistant.connection import HomeAssistantError, LoginError, connected

TOKEN_VARIABLE = "SUPERVISOR_TOKEN"
_ANSWER_WITHIN_S = 10


class NotYetError(HeatcastError):
    """Says that something has not started, or is not installed. A later try may do better."""


class Home(Struct):
    """Holds the home's place, currency and state, from Home Assistant's own configuration."""

    latitude: float
    longitude: float
    time_zone: str
    currency: str
    state: str
    elevation: float | None = None

    @property
    def elevation_m(self) -> float | None:
        """Return the home's height, or None. Home Assistant has 0 until someone sets it."""
        low_m, high_m = ELEVATION_RANGE_M
        return self.elevation if self.elevation and low_m <= self.elevation <= high_m else None


class BrokerLogin(Struct):
    """Holds the address and login of the broker that another add-on provides."""

    host: str
    port: int
    ssl: bool = False
    username: str | None = None
    password: str | None = None


class _Answer(Struct):
    data: BrokerLogin


def core_settings(url: str) -> HomeAssistant:
    """Return the settings that reach Home Assistant through the Supervisor at `url`."""
    return HomeAssistant(url=f"{url}/core", token_env=TOKEN_VARIABLE)


def home(url: str) -> Home:
    """Return the home's configuration.

    Raise NotYetError until Home Assistant has started, and so has all its entities.
    """
    try:
        with connected(core_settings(url)) as connection:
            found = msgspec.convert(connection.call("get_config"), Home)
    except LoginError:
        raise HeatcastError("the Supervisor refused the add-on's token; start it again") from None
    except HomeAssistantError as error:
        raise NotYetError(str(error)) from error
    if found.state != "RUNNING":
        raise NotYetError("Home Assistant is still starting")
    return found


def broker_login(url: str) -> BrokerLogin:
    """Return the broker's login, or raise NotYetError until an add-on provides a broker."""
    headers = {"Authorization": f"Bearer {home_assistant_token(core_settings(url))}"}
    try:
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=_ANSWER_WITHIN_S)) as connection:
            connection.request("GET", "/services/mqtt", headers=headers)
            response = connection.getresponse()
            if response.status == HTTPStatus.OK:
                return msgspec.json.decode(response.read(), type=_Answer).data
    except (OSError, HTTPException, msgspec.MsgspecError) as error:
        raise NotYetError(f"the Supervisor gives no broker: {error}") from error
    if response.status == HTTPStatus.BAD_REQUEST:
        raise NotYetError(
            "there is no MQTT broker. Install and start the add-on Mosquitto broker, "
            "or give your own as broker_url"
        )
    raise NotYetError(f"the Supervisor gives no broker: HTTP {response.status}")
