"""Defines what the daemon asks of its worker process, and what the worker answers."""

from msgspec import Struct

from heatcast.config.schema import Config
from heatcast.core.message import Forecast
from heatcast.core.updates import Refusal, UpdateKind


class Job(Struct):
    """Tells the worker to forecast some pumps, try an update, or fetch the weather."""

    config: Config
    pump_ids: list[str]
    issued_s: float
    versions: dict[UpdateKind, int] = {}  # These replace the models in use.
    update: bytes | None = None  # The worker tries and installs this, in place of forecasting.
    fetch_weather: bool = False  # The worker then fetches the weather, in place of forecasting.


class Answer(Struct):
    """Holds one of the worker's answers.

    The worker first answers for itself, with no pump id, and then for each pump in turn.
    """

    pump_id: str = ""
    forecast: Forecast | None = None
    problem: str = ""
    damaged: bool = False  # The database was found to be damaged.
    refusal: Refusal | None = None  # of the job's update
