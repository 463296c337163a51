"""What the daemon asks of its worker process, and what the worker answers."""

from msgspec import Struct

from heatcast.config.schema import Config
from heatcast.core.message import Forecast


class Job(Struct):
    config: Config
    pump_ids: list[str]
    issued_s: float
    model_version: int | None = None  # default: the one in use
    update: bytes | None = None  # to try and install, in place of forecasting
    fetch_weather: bool = False  # likewise in place of it


class Answer(Struct):
    """The worker first answers for itself, with no pump id, and then for each pump in turn."""

    pump_id: str = ""
    forecast: Forecast | None = None
    problem: str = ""
    damaged: bool = False  # the database is
