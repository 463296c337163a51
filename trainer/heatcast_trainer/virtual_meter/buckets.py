"""Keeps rows or sums in scratch files, dealt by device into buckets that fit in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl

from heatcast_trainer.virtual_meter.layout import DEVICE, LABELS

BUCKET_BYTES = 2**27  # of the CSV file
HELD_BYTES = 384 * 2**20  # of scratch files at once; with their sums, this stays under 2 GiB
_MAX_BUCKETS = 32  # Each bucket costs a scratch file for each chunk.


@dataclass(frozen=True)
class Buckets:
    """Stands for a folder for each bucket, with a file in it for each chunk."""

    folder: Path
    count: int

    @classmethod
    def for_file(cls, path: Path, folder: Path) -> "Buckets":
        return cls(folder, min(math.ceil(path.stat().st_size / BUCKET_BYTES), _MAX_BUCKETS))

    def write(self, chunk: range, rows: pl.DataFrame) -> None:
        """Deal out a chunk's rows, in place of any that it had."""
        if rows.is_empty():
            return
        ids = rows[DEVICE].unique()
        codes = ids.to_physical().to_numpy()
        bucket_of = np.zeros(codes.max() + 1, np.uint8)
        bucket_of[codes] = [crc32(id.encode()) % self.count for id in ids]
        rows = rows.with_columns(
            pl.col(LABELS).cast(pl.Categorical),
            bucket=bucket_of[rows[DEVICE].to_physical().to_numpy()],
        )
        for (bucket,), own in rows.partition_by("bucket", as_dict=True, include_key=False).items():
            (self.folder / str(bucket)).mkdir(parents=True, exist_ok=True)
            own.write_ipc(self.folder / str(bucket) / f"{chunk.start:020}.arrow")

    def shares(self) -> Iterator[pl.LazyFrame]:
        """Yield the rows of some devices at a time, in the order of the file."""
        for bucket in sorted(self.folder.glob("*")):
            files = sorted(bucket.iterdir())
            rows = pl.scan_ipc(files, glob=False)
            count = math.ceil(sum(file.stat().st_size for file in files) / HELD_BYTES)
            if count == 1:
                yield rows
            else:
                share = pl.col(DEVICE).cast(pl.String).hash() % count
                yield from (rows.filter(share == number) for number in range(count))
