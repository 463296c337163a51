"""Checks that a pump gives its virtual meter what the bundle asks for."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from heatcast.bundles.bundle import MANIFEST_FILE, read_manifest
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest, device_key
from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream, configured_streams
from heatcast.core.errors import BundleError, ConfigError
from heatcast.core.updates import UpdateRefusedError
from heatcast.virtual_meter.categories import Labels


def virtual_meter_manifest(
    pump: Pump, update_dir: Path | None = None
) -> VirtualMeterManifest | None:
    """Return the manifest of a pump's virtual meter, or None if it has none or a bad bundle.

    With a bad bundle, forecasts fail with the cause, but readings are kept.
    """
    with suppress(BundleError, OSError):
        if settings := pump.virtual_meter:
            folder = update_dir or Path(settings.model)
            return _manifest(folder, (folder / MANIFEST_FILE).stat().st_mtime_ns)
    return None


@lru_cache(maxsize=16)  # Hundreds of pumps may share a bundle.
def _manifest(folder: Path, _changed_ns: int) -> VirtualMeterManifest:
    return read_manifest(folder, VirtualMeterManifest)


def check_virtual_meter(key: str, pump: Pump, streams: Sequence[Stream]) -> None:
    """Raise ConfigError, naming `key`, if the pump lacks a channel or has the wrong scale."""
    if (settings := pump.virtual_meter) is None:
        return
    if not Path(settings.model, MANIFEST_FILE).is_file():
        raise ConfigError(f"{key}.model: there is no bundle in {settings.model}")
    if (manifest := virtual_meter_manifest(pump)) is None:
        return
    signals = {stream.signal for stream in streams}
    if missing := [channel for channel in manifest.channels if channel not in signals]:
        raise ConfigError(f"{key}.model: needs a source for {', '.join(missing)}")
    if manifest.load_unit == "x2" and settings.scale_kw is None:
        raise ConfigError(f"{key}.scale_kw: is required; this bundle gives x2, which has no unit")
    if manifest.load_unit == "kW" and settings.scale_kw is not None:
        raise ConfigError(f"{key}.scale_kw: must be left out; this bundle gives kW already")
    if (mean_kw := manifest.mean_load * (settings.scale_kw or 0)) > pump.max_kw:
        raise ConfigError(f"{key}.scale_kw: makes the usual load {mean_kw:,.0f} kW; is it in W?")


def check_meter_update(config: Config, folder: Path) -> None:
    """Raise BundleError unless this bundle can stand in for the pumps' configured one."""
    read_manifest(folder, VirtualMeterManifest)
    metered = [(pump, pump.virtual_meter) for pump in config.pump if pump.virtual_meter]
    if len({settings.model for _, settings in metered}) > 1:
        raise UpdateRefusedError("does_not_fit", "the pumps have different virtual meters")
    streams = configured_streams(config)
    for pump, settings in metered:
        updated = replace(pump, virtual_meter=replace(settings, model=str(folder)))
        try:
            check_virtual_meter(f"{pump.id}: meter", updated, streams[pump.id])
        except ConfigError as error:
            raise UpdateRefusedError("does_not_fit", str(error)) from error


def virtual_meter_notes(pump: Pump) -> list[str]:
    """Return notes on what the bundle does not know of this pump.

    Each costs some accuracy, and may be a mistake in the configuration.
    """
    if not (settings := pump.virtual_meter) or not (manifest := virtual_meter_manifest(pump)):
        return []
    notes = ["it was trained on SIMULATED data"] if manifest.simulated else []
    if not manifest.input_ranges:
        notes.append("it cannot tell a signal in a wrong unit or scale; train it again")
    if device_key(device_id := settings.device_id or pump.id) not in manifest.device_gains:
        notes.append(f"it never saw the device {device_id!r}, and takes it for an average one")
    categories = Labels(settings.device_type, settings.x3, settings.voivodeship).categories()
    for key, name in zip(Labels._fields, categories, strict=False):
        if (known := manifest.categories.get(name)) and categories[name] not in known:
            notes.append(f"{key} counts as unknown; it knows {', '.join(sorted(known))}")
    return notes
