"""Keeps a pump's stored estimates in line with its channels."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from heatcast.bundles.bundle import sha256
from heatcast.bundles.virtual_meter import VirtualMeterModel
from heatcast.config.schema import Pump, VirtualMeterSettings
from heatcast.core.aggregates import HOUR_S, ChannelHour, hour_of
from heatcast.gateway.store import estimates, hours
from heatcast.gateway.store.database import Database
from heatcast.virtual_meter.categories import Labels
from heatcast.virtual_meter.channels import statistics_of
from heatcast.virtual_meter.features import LOOKBACK_HOURS, MeterHours

_HOURS_AT_A_TIME = 30 * 24  # This keeps memory small while years are estimated.
_ATTRIBUTES = {"mean": "mean", "min": "low", "max": "high", "sd": "sd"}


class Estimator:
    """Runs the pumps' virtual meters, and loads each model once.

    The bundle in `update_dir`, if any, stands in for the configured ones.
    """

    def __init__(self, database: Database, update_dir: Path | None) -> None:
        self._update_dir = update_dir
        self._database = database
        self._model_in = cache(VirtualMeterModel)

    def model(self, meter: VirtualMeterSettings) -> VirtualMeterModel:
        return self._model_in(self._update_dir or Path(meter.model))

    def update(self, pump: Pump, now_s: float) -> None:
        """Estimate and store the whole hours before `now_s` that are new, or have changed."""
        if (meter := pump.virtual_meter) is None:
            return
        model = self.model(meter)
        basis = sha256(msgspec.json.encode([model.manifest.checksum, meter, pump.max_kw])).encode()
        while span := estimates.claim(
            self._database, pump.id, basis, hour_of(now_s), _HOURS_AT_A_TIME
        ):
            estimates.save(self._database, pump.id, basis, span, self.estimate(pump, span))

    def estimate(self, pump: Pump, span: range) -> dict[int, float]:
        """Return the kWh by each hour's start, for a span of seconds and the hours just before."""
        meter = pump.virtual_meter
        assert meter is not None
        model = self.model(meter)
        found = self._inputs(pump, meter, model.manifest.channels, span)
        load = model.estimate(meter.device_id or pump.id, found)
        kwh = np.minimum(load * (meter.scale_kw or 1), pump.max_kw)
        return dict(zip(found.start_s.tolist(), kwh.tolist(), strict=True))

    def _inputs(
        self, pump: Pump, meter: VirtualMeterSettings, channels: Sequence[str], span: range
    ) -> MeterHours:
        complete = dict(self._complete_hours(pump, channels, span))
        statistics = {
            name: np.array(
                [getattr(hour[channel], _ATTRIBUTES[kind]) for hour in complete.values()]
            )
            for name, (channel, kind) in statistics_of(channels).items()
        }
        labels = Labels(meter.device_type, meter.x3, meter.voivodeship)
        start_s = np.array(list(complete), dtype=np.int64)
        return MeterHours(start_s, statistics, [labels], np.zeros_like(start_s))

    def _complete_hours(
        self, pump: Pump, channels: Sequence[str], span: range
    ) -> Iterator[tuple[int, dict[str, ChannelHour]]]:
        from_s = span.start - LOOKBACK_HOURS * HOUR_S
        for start_s, hour in hours.details(self._database, pump.id, pump.max_kw, from_s, span.stop):
            if all(name in hour.channels and not hour.channels[name].frozen for name in channels):
                yield start_s, hour.channels
