"""Records which devices a bundle was trained on, so that a backtest can leave them out.

The record is a file beside the manifest, which holds its checksum. Updates do not carry it.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

import msgspec
import numpy as np

from heatcast.bundles.bundle import DEVICES_FILE, Manifest, TrainingData, read_manifest, sha256
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import date_of

Keys = dict[str, set[str]]  # by the checksum of a dataset

_BLOCK_DAYS = 30
_LEAST_VALUES = 8  # With fewer different ones in a block, two pumps could agree by chance.


def keys_of(devices: Iterable[Device]) -> set[str]:
    """Return hashes of the devices' ids and of their daily kWh, which outlast a change of id."""
    return {sha256(text)[:10] for device in devices for text in _marks(device)}


def _marks(device: Device) -> Iterator[bytes]:
    yield device.id.encode()
    history = device.history
    for block in np.unique(history.days // _BLOCK_DAYS).tolist():
        days = block * _BLOCK_DAYS + np.arange(_BLOCK_DAYS)
        kwh = np.nan_to_num(history.on(days, history.daily_kwh, np.nan), nan=-1).round().tolist()
        if len(set(kwh)) >= _LEAST_VALUES:
            yield repr((block, list(map(int, kwh)))).encode()


def encoded(keys: Keys) -> bytes:
    """Return the content of a bundle's file of devices."""
    return msgspec.json.encode(keys, order="sorted")


class TrainedOn:
    """Knows the datasets that a bundle was trained on, and their devices if it lists them."""

    def __init__(self, folder: Path) -> None:
        manifest = read_manifest(folder, Manifest)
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
