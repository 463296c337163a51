"""Keeps a pump's stored estimates in line with its channels."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from heatcast.bundles.bundle import sha256
from heatcast.bundles.virtual_meter import VirtualMeterModel
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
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

    def known_at(self, pump: Pump, from_s: int, to_s: float) -> dict[int, float]:
        """Return the kWh of the whole hours in a range, as readings before its end showed them.

        A stall that comes to light later takes stored estimates away, which would tell of it.
        """
        found = estimates.between(self._database, pump.id, from_s, to_s)
        if revised_s := hours.revised_since(self._database, pump.id, from_s, to_s):
            span = range(min(revised_s), hour_of(to_s))
            as_then = self.estimate(pump, span, before_s=to_s)
            found = {start_s: kwh for start_s, kwh in found.items() if start_s not in span}
            found |= {start_s: kwh for start_s, kwh in as_then.items() if start_s in span}
        return found

    def estimate(self, pump: Pump, span: range, before_s: float = math.inf) -> dict[int, float]:
        """Return the kWh by each hour's start, for a span of seconds and the hours just before.

        `before_s` leaves out what readings from then on revealed.
        """
        meter = pump.virtual_meter
        assert meter is not None
        model = self.model(meter)
        usable = dict(self._usable_hours(pump, model.manifest, span, before_s))
        found = _inputs(usable, meter, model.manifest.channels)
        load = model.estimate(meter.device_id or pump.id, found)
        kwh = np.minimum(load * (meter.scale_kw or 1), pump.max_kw)
        return dict(zip(found.start_s.tolist(), kwh.tolist(), strict=True))

    def _usable_hours(
        self, pump: Pump, manifest: VirtualMeterManifest, span: range, before_s: float
    ) -> Iterator[tuple[int, dict[str, ChannelHour]]]:
        """Yield the hours that have every channel, with values like those in training."""

        def is_usable(channel: str, hour: ChannelHour | None) -> bool:
            return hour is not None and not hour.frozen and manifest.accepts(channel, hour.mean)

        from_s = span.start - LOOKBACK_HOURS * HOUR_S
        stored = hours.details(self._database, pump.id, pump.max_kw, from_s, span.stop, before_s)
        for start_s, hour in stored:
            if all(is_usable(name, hour.channels.get(name)) for name in manifest.channels):
                yield start_s, hour.channels


def _inputs(
    usable: dict[int, dict[str, ChannelHour]], meter: VirtualMeterSettings, channels: list[str]
) -> MeterHours:
    statistics = {
        name: np.array([getattr(hour[channel], _ATTRIBUTES[kind]) for hour in usable.values()])
        for name, (channel, kind) in statistics_of(channels).items()
    }
    labels = Labels(meter.device_type, meter.x3, meter.voivodeship)
    start_s = np.array(list(usable), dtype=np.int64)
    return MeterHours(start_s, statistics, [labels], np.zeros_like(start_s))
