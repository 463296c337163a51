"""Checks that a pump gives its virtual meter what the bundle asks for."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from heatcast.config.schema import Meter
from heatcast.config.streams import Stream
from heatcast.errors import BundleError, ConfigError
from heatcast.model.bundle import MANIFEST_FILE, read_manifest
from heatcast.model.meter_bundle import MeterManifest


def meter_manifest(folder: str) -> MeterManifest | None:
    """None for a bad bundle. Forecasts then fail with the cause, but readings are still kept."""
    try:
        return _manifest(folder, Path(folder, MANIFEST_FILE).stat().st_mtime_ns)
    except (BundleError, OSError):
        return None


@lru_cache(maxsize=16)  # hundreds of pumps may share a bundle
def _manifest(folder: str, _changed_ns: int) -> MeterManifest:
    return read_manifest(Path(folder), MeterManifest)


def check_meter(key: str, meter: Meter, streams: Sequence[Stream]) -> None:
    if not Path(meter.model, MANIFEST_FILE).is_file():
        raise ConfigError(f"{key}.model: there is no bundle in {meter.model}")
    if (manifest := meter_manifest(meter.model)) is None:
        return
    signals = {stream.signal for stream in streams}
    if missing := [channel for channel in manifest.channels if channel not in signals]:
        raise ConfigError(f"{key}.model: needs a source for {', '.join(missing)}")
    if manifest.load_unit == "x2" and meter.scale_kw is None:
        raise ConfigError(f"{key}.scale_kw: is required; this bundle gives x2, which has no unit")
    if manifest.load_unit == "kW" and meter.scale_kw is not None:
        raise ConfigError(f"{key}.scale_kw: must be left out; this bundle gives kW already")
