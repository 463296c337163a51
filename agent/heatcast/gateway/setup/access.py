"""Asks the brokers whether they will take what the daemon publishes."""

from heatcast.config.schema import Config
from heatcast.core.errors import HeatcastError
from heatcast.core.message import health_topic
from heatcast.mqtt.visit import check_access, visit


def check_uplink(config: Config, gateway_id: str, forecasts: dict[str, bytes]) -> bool:
    """Raise HeatcastError if the uplink refuses health, or these forecasts, which are by topic.

    Return whether its access rules could be tested.
    """
    broker = config.operator_broker
    with visit("uplink", broker) as link:
        for topic, payload in forecasts.items():
            if problem := link.size_problem(topic, payload):
                raise HeatcastError(f"uplink {broker.url} cannot take {topic}: {problem}")
    return check_access("uplink", broker, [health_topic(gateway_id), *forecasts])


def check_discovery(config: Config) -> bool:
    """Do the same for Home Assistant's sensors, on the sensors' broker."""
    # These lie beside the real topics, where a broker that passes the test on disturbs no sensor.
    topics = [f"{config.home_assistant.prefix}/sensor/heatcast/check", "heatcast/local/check"]
    return check_access("broker", config.broker, topics)
