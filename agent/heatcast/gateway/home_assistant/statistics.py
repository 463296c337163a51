"""Reads Home Assistant's long-term statistics: hourly rows of each sensor with a state class."""

import difflib
import re
from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from heatcast.core import units
from heatcast.core.timestamps import DAY_S, iso
from heatcast.gateway.home_assistant.connection import Connection, HomeAssistantError

# The API has no paging, and a long query holds up Home Assistant's recorder.
_QUERY_SPAN_S = 30 * DAY_S
# Home Assistant converts its values to these.
_OWN_UNITS = {"energy": "kWh", "power": "kW", "temperature": "°C"}
_OWN_SENSORS = "sensor.heatcast_"
_LIKE_A_PUMP = re.compile(
    r"heat.?pump|w.{1,2}rmepump|pompe?.{0,3}(ciep|chal)|compressor|(\b|_)(hp|wp|pac)(\b|_)|"
    r"aquarea|altherma|ecodan|nibe|vaillant|viessmann|daikin|stiebel|heishamon|ems.?esp"
)
_LIKE_OUTDOORS = re.compile(
    r"outdoor|outside|exter|ext.rieur|au(ss|ß)en|buiten|(\b|_)ute|zewn|bt1\b"
)


class Statistic(Struct):
    """Describes a sensor that has statistics."""

    statistic_id: str
    name: str | None = None
    has_sum: bool = False
    unit_class: str | None = None
    statistics_unit_of_measurement: str | None = None

    def fits(self, signal: str) -> bool:
        """Return whether the sensor can be this signal.

        Any mean can be a channel without a unit.
        """
        if signal in (units.COUNTER, units.ENERGY):
            return self.has_sum and self.unit_class == "energy"
        wanted = (
            "temperature" if units.is_temperature(signal) else {units.POWER: "power"}.get(signal)
        )
        return not self.has_sum and wanted in (None, self.unit_class)


class Row(Struct):
    """Holds one hour. A counter has `sum` and `change`, and a measurement has `mean`."""

    start: float  # in milliseconds since 1970
    mean: float | None = None
    sum: float | None = None
    change: float | None = None


def catalogue(connection: Connection) -> dict[str, Statistic]:
    """Return every sensor that has statistics, by id."""
    found = msgspec.convert(connection.call("recorder/list_statistic_ids"), list[Statistic])
    return {each.statistic_id: each for each in found}


def likely(known: dict[str, Statistic]) -> list[tuple[str, Statistic]]:
    """Return each sensor that could be a pump's, with its signal.

    The likeliest names come first.
    """
    found = []
    for signal in (units.ENERGY, units.POWER, units.OUTDOOR_TEMP):
        pattern = _LIKE_OUTDOORS if signal == units.OUTDOOR_TEMP else _LIKE_A_PUMP
        fitting = [each for _, each in sorted(known.items()) if each.fits(signal)]
        fitting = [each for each in fitting if not each.statistic_id.startswith(_OWN_SENSORS)]
        fitting.sort(
            key=lambda each: not pattern.search(f"{each.statistic_id} {each.name}".lower())
        )
        found += [(signal, each) for each in fitting]
    return found


def check(connection: Connection, known: dict[str, Statistic], entity: str, signal: str) -> None:
    """Raise HomeAssistantError, with the cause, unless the entity has this signal's statistics."""
    if (found := known.get(entity)) and found.fits(signal):
        return
    if found:
        kind = "a total" if found.has_sum else "a measurement"
        raise HomeAssistantError(
            f"{entity} is {kind} in {found.statistics_unit_of_measurement or 'no unit'}, so it "
            f"cannot be {signal}. Energy is a total, and power a measurement"
        )
    entities = [state["entity_id"] for state in connection.call("get_states")]
    if entity in entities:
        raise HomeAssistantError(
            f"{entity} has no long-term statistics. Home Assistant keeps them only for sensors "
            "that have a state_class and that its recorder includes"
        )
    alike = difflib.get_close_matches(entity, {*entities, *known}, n=1)
    hint = f"; did you mean {alike[0]}?" if alike else ""
    raise HomeAssistantError(f"Home Assistant has no entity {entity}{hint}")


def hourly_rows(
    connection: Connection,
    ids: Sequence[str],
    from_s: int,
    to_s: int,
    progress: Callable[[int], object] = lambda seconds: None,
) -> dict[str, list[Row]]:
    """Return each sensor's rows by id, in time order, and in kWh, kW and °C.

    An hour without data has no row.
    """
    found: dict[str, list[Row]] = {each: [] for each in ids}
    for start_s in range(from_s, to_s, _QUERY_SPAN_S):
        end_s = min(start_s + _QUERY_SPAN_S, to_s)
        answer = connection.call(
            "recorder/statistics_during_period",
            start_time=iso(start_s),
            end_time=iso(end_s),
            statistic_ids=list(found),
            period="hour",
            types=["mean", "sum", "change"],
            units=_OWN_UNITS,
        )
        by_id = msgspec.convert(answer, dict[str, list[Row]])
        for statistic_id, rows in found.items():
            rows += by_id.get(statistic_id, [])
        progress(end_s - start_s)
    return found
