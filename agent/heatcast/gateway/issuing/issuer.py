"""Issues a gateway's forecasts in four steps, between which data flows one way.

1. `Estimator.update` writes the virtual meter's estimates, which are among the inputs.
2. `InputReader.read` reads the inputs, and writes nothing.
3. `compose` works the message out, without the store.
4. The audits and the local view are saved. Whoever sends the message saves that.
"""

import pickle
import sqlite3
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from heatcast import __version__
from heatcast.bundles.bundle import sha256
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, last_month_days, screened
from heatcast.compose.last_month import audited_days
from heatcast.config.schema import Config, Pump
from heatcast.config.virtual_meter import check_meter_update
from heatcast.core.message import Forecast
from heatcast.forecast.daily.prior import Site
from heatcast.gateway.issuing import earlier_months
from heatcast.gateway.issuing.estimator import Estimator
from heatcast.gateway.issuing.inputs import InputReader, StoredInputs
from heatcast.gateway.issuing.local_view import PastMonths, compose_view, read_past_months
from heatcast.gateway.store import forecasts, identity, local_view
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.forecasts import SavedAudit
from heatcast.gateway.store.installed import bundle_dir, update_dir
from heatcast.gateway.store.local_view import LocalView


class Issuer:
    """Issues the forecasts of a gateway's pumps with one model."""

    def __init__(
        self,
        config: Config,
        database: Database,
        model_dir: Path | None = None,
        meter_version: int | None = None,
    ) -> None:
        self._config = config
        self._database = database
        self._model = BundledModel(model_dir or bundle_dir(config))
        if meter_dir := update_dir(config, "meter", meter_version):
            check_meter_update(config, meter_dir)  # The sources may have changed since its trial.
        self._estimator = Estimator(database, meter_dir)
        gateway_id = identity.gateway_id(database, config)
        self._reader = InputReader(config, database, gateway_id, self._estimator)

    def issue(
        self,
        pump: Pump,
        issued_s: float,
        in_hindsight: bool = False,
        *,
        up_to_date: bool = False,
        on_trial: bool = False,
    ) -> Forecast:
        """Return the message for the operator, which rests on finished blocks of days.

        `in_hindsight` uses only whole hours, as readings before `issued_s` showed them.
        `up_to_date` holds no readings back, so its result must stay in the building.
        Neither that nor a model `on_trial` gives the earlier months.
        """
        self._estimator.update(pump, issued_s)
        stored = self._reader.read(pump, issued_s, in_hindsight)
        inputs = screened(stored.latest if up_to_date else stored.finished, self._model.prior)
        forecast, audit = _compose_message(self._model, inputs, stored.saved_audit)
        is_whole = not (up_to_date or on_trial)
        if is_whole:
            forecast.earlier_months = earlier_months.accounts(self._model, inputs, stored.earlier)
        self._save(pump, stored, audit, sent=forecast if is_whole and not in_hindsight else None)
        return forecast

    def issue_with_local_view(self, pump: Pump, now_s: float) -> Forecast:
        """Return the message of `issue` and update the local view, from one read of the hours."""
        self._estimator.update(pump, now_s)
        stored, months = self._reader.read(pump, now_s), self._read_past_months(pump, now_s)
        inputs = screened(stored.finished, self._model.prior)
        forecast, audit = _compose_message(self._model, inputs, stored.saved_audit)
        forecast.earlier_months = earlier_months.accounts(self._model, inputs, stored.earlier)
        view, audit = _compose_local_view(self._model, stored, months, audit)
        self._save(pump, stored, audit, view, forecast)
        return forecast

    def update_local_view(self, pump: Pump, now_s: float) -> None:
        """Store what `status` and Home Assistant show of the latest readings."""
        self._estimator.update(pump, now_s)
        stored, months = self._reader.read(pump, now_s), self._read_past_months(pump, now_s)
        view, audit = _compose_local_view(self._model, stored, months, stored.saved_audit)
        self._save(pump, stored, audit, view)

    def _read_past_months(self, pump: Pump, now_s: float) -> PastMonths | None:
        """Return the months that Home Assistant's sensors need, or None without discovery."""
        if not self._config.home_assistant.discovery:
            return None
        return read_past_months(self._database, self._reader, pump, now_s)

    def _save(
        self,
        pump: Pump,
        stored: StoredInputs,
        audit: SavedAudit | None,
        view: LocalView | None = None,
        sent: Forecast | None = None,
    ) -> None:
        # A full disk is no reason to go without a forecast, and the daemon reports a failing store.
        with suppress(sqlite3.Error):
            if audit and audit != stored.saved_audit:
                forecasts.AUDIT.of(pump.id).write(self._database, audit)
            if sent and sent.past_months != stored.earlier.saved:
                forecasts.PAST_MONTHS.of(pump.id).write(self._database, sent.past_months)
            if view is not None:
                local_view.write(self._database, pump.id, view)


def _compose_message(
    model: BundledModel, inputs: Inputs, saved: SavedAudit | None
) -> tuple[Forecast, SavedAudit | None]:
    """Return the message, and the audit to keep for the next one.

    An audit takes a third of a forecast's time, so it is used again while its inputs stay the same.
    """
    inputs = screened(inputs, model.prior)
    fingerprint = _audit_fingerprint(model, inputs)
    known_audit = saved.audit if saved and saved.fingerprint == fingerprint else None
    forecast = compose(model, replace(inputs, known_audit=known_audit))
    if audit := forecast.last_month.audit:
        return forecast, SavedAudit(fingerprint, audit)
    return forecast, saved


def _compose_local_view(
    model: BundledModel, stored: StoredInputs, months: PastMonths | None, saved: SavedAudit | None
) -> tuple[LocalView, SavedAudit | None]:
    """Return the local view, and the audit to keep. Without `months`, it serves only `status`."""
    if months is None:
        past = screened(stored.latest, model.prior).past
        assert past.screening is not None
        return LocalView(past.screening.implausible, list(past.findings)), saved
    forecast, saved = _compose_message(model, stored.latest, saved)
    return compose_view(model, forecast, stored, months), saved


def _audit_fingerprint(model: BundledModel, inputs: Inputs) -> str:
    """Return a hash of all that the audit of last month rests on."""
    days = audited_days(inputs.past.history, inputs.today)
    facts = __version__, model.checksum, Site.of(inputs.place)
    arrays = days.days, days.daily_kwh, days.temp_c, days.hourly_kw
    climate = pickle.dumps(inputs.audit_climate)  # This is quicker than to print its arrays.
    text = repr((*facts, last_month_days(inputs.today)))
    return sha256(text.encode() + climate + b"".join(array.tobytes() for array in arrays))
