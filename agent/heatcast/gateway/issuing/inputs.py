"""Reads a forecast's inputs from the store. Nothing here writes to it."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path

from heatcast.compose.inputs import HeldBack, Inputs, Past, last_month_days
from heatcast.config.schema import Config, Pump
from heatcast.core import message
from heatcast.core.blocks import unfinished_block
from heatcast.core.message import EARLIER_MONTHS
from heatcast.core.units import parse_duration_s
from heatcast.core.weather_message import Credit, OutlookMessage, RecordMessage, credits_of, decoded
from heatcast.forecast.base.calendar import local_day, month_edges, month_name
from heatcast.forecast.hourly.from_messages import daily_outlook
from heatcast.gateway.issuing.earlier_months import EarlierMonths
from heatcast.gateway.issuing.estimator import Estimator
from heatcast.gateway.issuing.past import read_pasts
from heatcast.gateway.store import forecasts, outlooks
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.forecasts import SavedAudit
from heatcast.weather.files.climate import ClimateSource


@dataclass(frozen=True)
class StoredInputs:
    """Holds all that the store has for one pump's forecast at one time."""

    latest: Inputs  # with all readings
    finished: Inputs  # with the readings of finished blocks only
    outlook: OutlookMessage | None
    saved_audit: SavedAudit | None
    credits: list[Credit]  # for the outlook and the climate record
    earlier: EarlierMonths


class InputReader:
    """Reads the inputs of a gateway's pumps, and keeps the climates that they share."""

    def __init__(
        self,
        config: Config,
        database: Database,
        gateway_id: str,
        estimator: Estimator,
    ) -> None:
        self._config = config
        self._database = database
        self._gateway_id = gateway_id
        self._estimator = estimator
        self._from_file = cache(lambda path, zone: ClimateSource(Path(path), zone))
        self._providers = lru_cache(16)(
            lambda encoded: found.providers if (found := decoded(encoded, RecordMessage)) else []
        )
        self._from_record = lru_cache(16)(
            lambda encoded: ClimateSource(decoded(encoded, RecordMessage))
        )

    def read(self, pump: Pump, issued_s: float, in_hindsight: bool = False) -> StoredInputs:
        """Return the inputs of a forecast at `issued_s`, from one steady view of the store.

        A virtual meter's estimates are taken as they are stored, so update them first.
        """
        config, database = self._config, self._database
        block = unfinished_block(config.forecast.block, issued_s, pump.zone)
        keep_s = parse_duration_s(config.storage.keep)
        today = local_day(issued_s, pump.zone)
        last_month_day, _ = last_month_days(today)
        with database.transaction(write=False):
            pasts = read_pasts(
                database, self._estimator, pump, issued_s, in_hindsight, block, keep_s
            )
            record = outlooks.record_for_pump(database, config, pump)
            outlook = outlooks.for_pump(database, config, pump, issued_s)
            sequence = forecasts.next_sequence(database, pump.id)
            firsts = {
                month: first
                for month in map(
                    month_name, month_edges(today, -EARLIER_MONTHS - 1, EARLIER_MONTHS).tolist()
                )
                if (first := forecasts.first_of_month(database, pump.id, month))
            }
            # What was saved later must not shape a forecast in hindsight.
            sent = None if in_hindsight else forecasts.PAST_MONTHS.of(pump.id).read(database)
            timetabled_s = self._timetabled_s(pump, issued_s)
            saved_audit = forecasts.AUDIT.of(pump.id).read(database)

        recorded = self._from_record(record)
        climates = self._from_file(pump.climate, pump.zone) if pump.climate else recorded
        climate_on = partial(climates.on, latitude=pump.latitude, longitude=pump.longitude)
        inputs_with = partial(
            Inputs,
            pump_id=pump.id,
            place=pump,
            issued_s=issued_s,
            climate=climate_on(today),
            audit_climate=climate_on(last_month_day),
            outlook=daily_outlook(outlook, pump.zone) if outlook else None,
            design_temp_c=pump.design_temp_c,
            gateway_id=self._gateway_id,
            feeder=pump.feeder,
            sequence=sequence,
            last_months_forecast=firsts.get(month_name(last_month_day)),
            next_due_s=config.forecast.next_due_s(issued_s, pump.zone),
            timetabled_s=timetabled_s,
        )
        latest, finished = (
            inputs_with(
                past=past.with_temps_from(recorded.record, today),
                virtual_meter=self._virtual_meter(pump, past),
            )
            for past in pasts
        )
        held_back = HeldBack(block.start_s, latest.past.last_reading_s) if block else None
        credits = credits_of(outlook.provider if outlook else None, *self._providers(record))
        finished = replace(finished, held_back=held_back)
        earlier = EarlierMonths(sent or [], firsts, climate_on)
        return StoredInputs(latest, finished, outlook, saved_audit, credits, earlier)

    def _timetabled_s(self, pump: Pump, issued_s: float) -> float | None:
        """Return the timetable's latest time since the pump's last forecast, if one has come."""
        if (line := self._config.forecast.at) is None:
            return None
        from heatcast.config import timetable

        last = forecasts.last_issues(self._database).get(pump.id)
        return last and timetable.latest_time_s(line, last.issued_s, issued_s, pump.zone)

    def _virtual_meter(self, pump: Pump, past: Past) -> message.VirtualMeter | None:
        if pump.virtual_meter is None:
            return None
        manifest = self._estimator.model(pump.virtual_meter).manifest
        return message.VirtualMeter(
            model=manifest.name,
            trained_on_simulation=manifest.simulated,
            estimated_share=round(past.estimated_share, 3),
            relative_error=manifest.error(pump.virtual_meter.device_id or pump.id),
        )
