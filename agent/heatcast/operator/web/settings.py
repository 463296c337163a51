"""Holds the settings of the page: what it shows, and to whom."""

from dataclasses import dataclass
from pathlib import Path

from heatcast.operator.grid.requests import Request, read_requests
from heatcast.operator.grid.tables import GridFiles
from heatcast.tables.base.text import DEFAULT_ENCODING


@dataclass(frozen=True)
class PageSettings:
    db: str
    capacities: Path | None = None
    feeders: Path | None = None
    token: str | None = None
    banner: str = ""
    refresh_s: int = 300
    other_load: Path | None = None
    encoding: str = DEFAULT_ENCODING
    requests: Path | None = None

    @property
    def files(self) -> GridFiles:
        return GridFiles(self.capacities, self.feeders, self.other_load, self.encoding)

    def read_requests(self) -> list[Request]:
        """Return the requests to connect as their file has them now."""
        return read_requests(self.requests, self.encoding) if self.requests else []
