"""Issues a gateway's forecasts in three steps: read the store, compose the message, and save."""

import pickle
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

from heatcast import __version__
from heatcast.bundles.bundle import sha256
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import HeldBack, Inputs, Past, last_month_days, screened
from heatcast.compose.last_month import audited_days, last_month
from heatcast.config.schema import Config, Pump
from heatcast.core import message
from heatcast.core.blocks import unfinished_block
from heatcast.core.units import parse_duration_s
from heatcast.core.weather_message import RecordMessage, decoded
from heatcast.forecast.base.calendar import local_day, month_name
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.hourly.from_messages import daily_outlook
from heatcast.gateway.issuing.estimator import Estimator
from heatcast.gateway.issuing.past import read_pasts
from heatcast.gateway.store import forecasts, identity, local_view, outlooks
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.installed import bundle_dir
from heatcast.gateway.store.local_view import OwnView
from heatcast.weather.files.climate import ClimateSource


class Issuer:
    def __init__(self, config: Config, database: Database, model_dir: Path | None = None) -> None:
        self._config = config
        self._database = database
        self._model = BundledModel(model_dir or bundle_dir(config))
        self._estimator = Estimator(database)
        self._climate_source = cache(lambda path, zone: ClimateSource(Path(path), zone))
        self._gateway_id = identity.gateway_id(database, config)
        self._recorded = lru_cache(16)(lambda saved: ClimateSource(decoded(saved, RecordMessage)))

    def issue(
        self, pump: Pump, issued_s: float, in_hindsight: bool = False, *, up_to_date: bool = False
    ) -> message.Forecast:
        """The message for the operator, which rests on finished blocks of days.

        `in_hindsight` uses only whole hours, as readings before `issued_s` showed them.
        `up_to_date` holds no readings back, and is for the householder's eyes alone.
        """
        latest, finished = self._inputs(pump, issued_s, in_hindsight)
        return self._composed(latest if up_to_date else finished)

    def issue_and_refresh(self, pump: Pump, now_s: float) -> message.Forecast:
        """`issue` and `refresh_own_view`, from one reading of the hours."""
        latest, finished = self._inputs(pump, now_s)
        forecast = self._composed(finished)
        self._refresh_own_view(pump, latest)
        return forecast

    def refresh_own_view(self, pump: Pump, now_s: float) -> None:
        """Store what `status` and Home Assistant show of the latest readings."""
        self._refresh_own_view(pump, self._inputs(pump, now_s)[0])

    def _refresh_own_view(self, pump: Pump, latest: Inputs) -> None:
        if self._config.home_assistant.discovery:
            from heatcast.gateway.issuing.local_view import householders_view

            forecast = self._composed(latest)
            outlook = outlooks.for_pump(self._database, self._config, pump, latest.issued_s)
            view = householders_view(self._database, pump, forecast, outlook, self._month_before)
        else:
            view = OwnView(screened(latest, self._model.prior)[1])
        with suppress(sqlite3.Error):  # the daemon reports a failing store
            local_view.write(self._database, pump.id, view)

    def _composed(self, inputs: Inputs) -> message.Forecast:
        fingerprint = self._audit_fingerprint(inputs)
        known_audit = self._saved_audit(inputs.pump_id, fingerprint)
        forecast = compose(self._model, replace(inputs, known_audit=known_audit))
        audit = forecast.last_month.audit
        if audit and not known_audit and not forecast.basis.implausible:
            with suppress(sqlite3.Error):  # a full disk is no reason to go without a forecast
                forecasts.AUDIT.of(inputs.pump_id).write(
                    self._database, forecasts.SavedAudit(fingerprint, audit)
                )
        return forecast

    def _month_before(self, pump: Pump, time_s: float) -> message.LastMonth:
        latest, _ = self._inputs(pump, time_s)
        return last_month(self._model, screened(latest, self._model.prior)[0])

    def _inputs(
        self, pump: Pump, issued_s: float, in_hindsight: bool = False
    ) -> tuple[Inputs, Inputs]:
        """With all readings, and with those of finished blocks only."""
        self._estimator.refresh(pump, issued_s)  # its estimates are among the inputs
        block = unfinished_block(self._config.forecast.block, issued_s, pump.zone)
        keep_s = parse_duration_s(self._config.storage.keep)
        with self._database.transaction(write=False):
            pasts = read_pasts(self._database, pump, issued_s, in_hindsight, block, keep_s)
            latest, finished = self._around(pasts, pump, issued_s)
        held_back = HeldBack(block.start_s, latest.past.last_reading_s) if block else None
        return latest, replace(finished, held_back=held_back)

    def _around(self, pasts: Iterable[Past], pump: Pump, issued_s: float) -> list[Inputs]:
        """Add all the inputs that are not readings to each past."""
        today = local_day(issued_s, pump.zone)
        last_month_day, _ = last_month_days(today)
        recorded = self._recorded(outlooks.record_for_pump(self._database, self._config, pump))
        climates = self._climate_source(pump.climate, pump.zone) if pump.climate else recorded
        outlook = outlooks.for_pump(self._database, self._config, pump, issued_s)
        with_the_rest = partial(
            Inputs,
            pump_id=pump.id,
            place=pump,
            issued_s=issued_s,
            climate=climates.on(today, pump.latitude, pump.longitude),
            audit_climate=climates.on(last_month_day, pump.latitude, pump.longitude),
            outlook=daily_outlook(outlook, pump.zone) if outlook else None,
            design_temp_c=pump.design_temp_c,
            gateway_id=self._gateway_id,
            feeder=pump.feeder,
            sequence=forecasts.next_sequence(self._database, pump.id),
            last_months_forecast=forecasts.first_of_month(
                self._database, pump.id, month_name(last_month_day)
            ),
        )
        return [
            with_the_rest(
                past=past.with_temps_from(recorded.record, today),
                virtual_meter=self._virtual_meter(pump, past),
            )
            for past in pasts
        ]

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

    def _saved_audit(self, pump_id: str, fingerprint: str) -> message.Audit | None:
        """An audit takes a third of a forecast's time, so it is kept while its inputs stay."""
        saved = forecasts.AUDIT.of(pump_id).read(self._database)
        return saved.audit if saved and saved.fingerprint == fingerprint else None

    def _audit_fingerprint(self, inputs: Inputs) -> str:
        days = audited_days(inputs.past.history, inputs.today)
        facts = __version__, self._model.checksum, Site.of(inputs.place)
        arrays = days.days, days.daily_kwh, days.temp_c, days.hourly_kw
        climate = pickle.dumps(inputs.audit_climate)  # quicker than to print its arrays
        text = repr((*facts, last_month_days(inputs.today)))
        return sha256(text.encode() + climate + b"".join(array.tobytes() for array in arrays))
