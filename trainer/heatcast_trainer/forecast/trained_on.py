"""Records which devices a bundle was trained on, so that a backtest can leave them out.

The record is a file beside the manifest, which holds its checksum. Updates do not carry it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

import msgspec
import numpy as np

from heatcast.bundles.bundle import DEVICES_FILE, Manifest, TrainingData, read_manifest, sha256
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import date_of

Keys = dict[str, set[str]]  # by the checksum of a dataset

# A mark stands for the weekly means of so many weeks, and one begins at every fourth week. Each
# mean is rounded to 8%, so that some marks outlast another rounding or time zone.
_WEEKS, _EVERY_WEEKS, _LOG_STEP = 8, 4, 0.08
_LEAST_VALUES = 5  # Steadier weeks, as of hot water alone, could agree by chance.


def keys_of(devices: Iterable[Device]) -> set[str]:
    """Return hashes of the devices' ids and of their weekly kWh, which outlast a change of id."""
    texts = (text for each in devices for text in (f"id {each.id}", *_marks(each)))
    return {sha256(text.encode())[:10] for text in texts}


def twins(devices: Sequence[Device]) -> set[str]:
    """Return the ids of the devices that share most of their readings with another one."""
    marks = {device.id: set(_marks(device)) for device in devices}
    counts = Counter(mark for own in marks.values() for mark in own)
    return {id for id, own in marks.items() if 2 * sum(counts[m] > 1 for m in own) > len(own)}


def _marks(device: Device) -> Iterator[str]:
    history = device.history
    for start in np.unique(history.days // (7 * _EVERY_WEEKS)).tolist():
        days = 7 * _EVERY_WEEKS * start + np.arange(7 * _WEEKS).reshape(_WEEKS, 7)
        kwh = history.on(days, history.daily_kwh, np.nan)
        if (read := np.isfinite(kwh).sum(axis=1)).all():
            steps = np.log1p(np.nansum(kwh, axis=1).clip(0) / read) // _LOG_STEP
            if len(set(steps)) >= _LEAST_VALUES:
                yield f"{start} {steps.astype(int).tolist()}"


def encoded(keys: Keys) -> bytes:
    """Return the content of a bundle's file of devices."""
    return msgspec.json.encode(keys, order="sorted")


class TrainedOn:
    """Knows the datasets that a bundle was trained on, and their devices if it lists them."""

    def __init__(self, folder: Path) -> None:
        manifest = read_manifest(folder, Manifest)
        self.name = manifest.name
        self.datasets: Sequence[TrainingData] = manifest.training_data
        content = path.read_bytes() if (path := folder / DEVICES_FILE).is_file() else b""
        is_sound = sha256(content) == manifest.files.get(DEVICES_FILE)
        self.keys = msgspec.json.decode(content, type=Keys) if is_sound else {}

    def last_day(self, device: Device) -> date:
        """Return the last day on which the bundle may have seen this device, or else `date.min`.

        Without a list, it may have seen any device that was read during one of its datasets.
        """
        own = keys_of([device])
        first, last = (str(date_of(day)) for day in device.history.days[[0, -1]].tolist())
        seen = (
            date.fromisoformat(each.last_day)
            for each in self.datasets
            if each.first_day <= last and first <= each.last_day
            if own & self.keys.get(each.sha256, own)
        )
        return max(seen, default=date.min)
