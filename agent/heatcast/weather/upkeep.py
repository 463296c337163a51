"""Brings places' weather up to date. Whatever fails leaves the last good weather as it is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from heatcast import __version__
from heatcast.config import credentials
from heatcast.config.schema import WeatherService
from heatcast.core.timestamps import Clock
from heatcast.forecast.hourly.from_messages import MIN_CLIMATE_DAYS
from heatcast.weather import met_norway, open_meteo, series
from heatcast.weather.met_norway import MetNorway
from heatcast.weather.open_meteo import OpenMeteo
from heatcast.weather.place import PlaceWeather, Point
from heatcast.weather.server import KEY_HEADER, PauseError, Server, Wait, WeatherError

RECORD_DAYS = 7305  # twenty years
_REVISED_DAYS = 10  # The archive's last days are provisional, so they are fetched again.
_SEASONAL_LASTS_DAYS = 35  # The seasonal model runs once a month.
_FAILURES_IN_A_ROW = 3  # After so many, the fault is taken to be the server's, not a place's.

Service = OpenMeteo | MetNorway


class Failure(NamedTuple):
    part: str  # "forecast", "archive" or "seasonal outlook"
    point: Point
    cause: str

    def __str__(self) -> str:
        return f"no new {self.part} for {self.point}: {self.cause}"


def service_for(settings: WeatherService, clock: Clock, wait: Wait) -> Service:
    """Return a client of the provider, without making a request."""
    root = settings.url and settings.url.rstrip("/")
    name = root or settings.provider
    headers = {"User-Agent": f"heatcast/{__version__} {settings.contact or ''}".strip()}
    if settings.provider == "met-norway":
        limits = {} if root else met_norway.LIMITS
        return MetNorway(Server(name, headers, limits, clock, wait), root)
    if key := credentials.api_key(settings):
        headers[KEY_HEADER] = key
    limits = {} if root or key else open_meteo.FREE_LIMITS
    return OpenMeteo(Server(name, headers, limits, clock, wait), root, customer=bool(key))


def refresh(
    service: Service,
    points: Sequence[Point],
    load: Callable[[Point], PlaceWeather],
    save: Callable[[PlaceWeather], None],
) -> list[Failure]:
    """Fetch and save each place's weather, and return what failed.

    All forecasts come first, so that costly archives cannot use up their quota.
    """
    steps: dict[str, Callable[[PlaceWeather], None]] = {"forecast": lambda w: _forecast(service, w)}
    if isinstance(service, OpenMeteo):
        steps["archive"] = lambda weather: _archive(service, weather)
        steps["seasonal outlook"] = lambda weather: _seasonal(service, weather)
    failures = []
    for part, step in steps.items():
        in_a_row = 0
        for point in points:
            weather = load(point)
            try:
                step(weather)
                in_a_row = 0
            except WeatherError as error:
                failures.append(Failure(part, point, str(error)))
                in_a_row += 1
                if isinstance(error, PauseError):
                    return failures
            save(weather)
            if in_a_row == _FAILURES_IN_A_ROW:
                break
    return failures


def _forecast(service: Service, weather: PlaceWeather) -> None:
    fetched, earlier = weather.fetched, weather.outlook
    if fetched.server != service.server.name:
        fetched.server, fetched.expires_s, fetched.last_modified = service.server.name, 0, None
    if earlier is None:
        fetched.last_modified = None
    if (found := service.forecast(weather.point, fetched)) is None:
        return
    now_s = service.server.clock()
    try:
        outlook = series.outlook_from(*found, now_s, weather.point, earlier)
    except WeatherError:
        fetched.last_modified = None  # Otherwise the next reply would be "not modified".
        raise
    outlook.provider = service.provider
    today = weather.point.day_at(now_s)
    seasonal_holds = today - fetched.seasonal_day <= _SEASONAL_LASTS_DAYS
    if earlier and earlier.provider == outlook.provider and seasonal_holds:
        outlook.months = earlier.months
    weather.outlook = outlook
    # An archive may lag, or be lacking. The outlook's past takes the record up to yesterday.
    recorded = series.days_in(weather.record)
    lacking = {day: c for day, c in series.past_days(outlook, today).items() if day not in recorded}
    weather.record = series.extended(weather.record, lacking, service.provider)


def _archive(service: OpenMeteo, weather: PlaceWeather) -> None:
    """Fetch the whole record once, and then its newest days once a day."""
    today = weather.point.day_at(service.server.clock())
    if weather.fetched.record_day == today:
        return
    first_day = today - RECORD_DAYS
    if len(series.days_in(weather.record)) >= MIN_CLIMATE_DAYS:
        first_day = max(first_day, min(weather.fetched.record_day, today) - _REVISED_DAYS)
    days = service.archive(weather.point, first_day, today - 1)
    weather.record = series.extended(weather.record, days, service.provider)
    weather.fetched.record_day = today


def _seasonal(service: OpenMeteo, weather: PlaceWeather) -> None:
    today = weather.point.day_at(service.server.clock())
    if weather.outlook is not None and weather.fetched.seasonal_day != today:
        weather.outlook.months = service.seasonal(weather.point)
        weather.fetched.seasonal_day = today
