"""Decides, hour by hour, what a file changes in what is stored."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from heatcast.config.streams import Stream
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, ChannelHour, EnergyHour, StreamHour
from heatcast.gateway.importing.merge.join import Comparison, is_bridged, joined
from heatcast.gateway.importing.merge.staging import Hour
from heatcast.gateway.store.combine import ENOUGH_OF_BEST_COVERAGE, combine
from heatcast.gateway.store.streams import Role

# These lie beyond the rank of any live stream.
_AFTER_LIVE_RANK, _BEFORE_LIVE_RANK = 10**6, -(10**6)

Changes = dict[int, StreamHour | None]  # by stream; None deletes


class ImportGroup(NamedTuple):
    """Identifies a group of imported streams. Its `name` is a stored format."""

    signal: str
    number: int  # how many columns add up, or for a channel, which of its columns this is
    overwrites: bool

    @property
    def name(self) -> str:
        return f"import:{'over:' if self.overwrites else ''}{self.signal}:{self.number}"


@cache
def _import_group(name: str) -> ImportGroup | None:
    """Return the group that is stored under this name, or None if its streams are live."""
    match = re.fullmatch(r"import:(over:)?([^:]+):(\d+)", name)
    return ImportGroup(match[2], int(match[3]), bool(match[1])) if match else None


def import_streams(signals: Sequence[str], overwrite: bool) -> list[Stream]:
    """Return a stream for each of an import's signals.

    Each is named by role, not by file, so that a second import finds what the first has booked.
    """
    found = []
    for number, signal in enumerate(signals):
        electric = signal in units.ELECTRIC_SIGNALS
        part = signals[:number].count(signal)
        group = ImportGroup(signal, signals.count(signal) if electric else part, overwrite).name
        rank = units.ELECTRIC_SIGNALS.index(signal) if electric else part
        found.append(
            Stream(
                signal=signal,
                topic="",
                conversion=units.Conversion(1),
                group=group,
                name=f"{group}:{part}",
                rank=rank + (_BEFORE_LIVE_RANK if overwrite else _AFTER_LIVE_RANK),
                parts=signals.count(signal),
            )
        )
    return found


class Precedence:
    """Decides between a file's hours and the stored ones.

    Live readings always stay stored. Which stream an hour then shows is up to `combine`.
    """

    def __init__(
        self, roles: Mapping[int, Role], max_kw: float, overwrite: bool, rows_s: tuple[float, float]
    ) -> None:
        """Prepare for a file whose first and last rows have the times `rows_s`."""
        self.roles = dict(roles)
        self.comparison = Comparison()
        self.kept_s: set[int] = set()  # hours that keep the energy they had from elsewhere
        self._max_kw = max_kw
        self._overwrite = overwrite
        self._rows_s = rows_s

    def changes(self, start_s: int, stored: Hour, new: Hour) -> Changes:
        """Return what the file changes in one hour. `stored` and `new` are by stream id."""
        if not stored:
            return dict(new)
        imported = {i: h for i, h in stored.items() if _import_group(self.roles[i].group)}
        if not self._overwrite:
            self._compare(start_s, imported, new)
            wanted = self._adding(start_s, stored, imported, new)
        elif self._is_between_files(start_s, new):
            wanted = self._adding(start_s, stored, imported, new)
        else:
            wanted = self._replacing(imported, new)
        return {i: hour for i, hour in wanted.items() if hour != stored.get(i)}

    def _is_between_files(self, start_s: int, new: Hour) -> bool:
        """Return whether only a bridge to another import reaches this hour.

        The file itself says nothing of such an hour, so it overwrites nothing there.
        """
        first_s, last_s = self._rows_s
        return not first_s - HOUR_S < start_s < last_s and any(map(is_bridged, new.values()))

    def _replacing(self, imported: Hour, new: Hour) -> Changes:
        kinds = set(map(self._kind, new))
        wanted: Changes = {i: None for i in imported if self._kind(i) in kinds}
        for i, hour in new.items():
            adjoins = i in imported and not imported[i].seconds & hour.seconds
            wanted[i] = joined(imported[i], hour) if adjoins else hour
        return wanted

    def _adding(self, start_s: int, stored: Hour, imported: Hour, new: Hour) -> Changes:
        own = {i: joined(stored[i], hour) if i in stored else hour for i, hour in new.items()}
        wanted: Changes = dict(own)
        energy, others = _energy(own), _energy({i: stored[i] for i in stored.keys() - new.keys()})
        if not (energy and others):
            return wanted
        enough_s = ENOUGH_OF_BEST_COVERAGE * self._covered_s(energy)
        if not any(map(is_bridged, energy.values())):
            bridges = {i: others[i] for i in others.keys() & imported if is_bridged(others[i])}
            if self._covered_s(energy) >= ENOUGH_OF_BEST_COVERAGE * self._covered_s(bridges):
                wanted |= dict.fromkeys(bridges)
                others = {i: hour for i, hour in others.items() if i not in bridges}
        if self._covered_s(others) >= enough_s > 0:
            self.kept_s.add(start_s)
            return {i: hour for i, hour in own.items() if i not in energy}
        return wanted

    def _compare(self, start_s: int, imported: Hour, new: Hour) -> None:
        earlier, own = self._best_sum(imported), self._best_sum(new)
        if earlier and own:
            self.comparison.add_energy(start_s, earlier, own)
        for i, hour in new.items():
            if isinstance(hour, ChannelHour):
                for j, other in imported.items():
                    if self._column(j) == self._column(i) and isinstance(other, ChannelHour):
                        self.comparison.add_channel(start_s, self.roles[i].signal, other, hour)

    def _column(self, stream_id: int) -> tuple[str, int] | None:
        """Return an imported stream's signal and number, whether or not its import overwrote."""
        group = _import_group(self.roles[stream_id].group)
        return (group.signal, group.number) if group else None

    def _best_sum(self, hour: Hour) -> list[EnergyHour]:
        """Return the summed columns of the group that ranks first, or none if one is missing."""
        energy = _energy(hour)
        if not energy:
            return []
        best = min((self.roles[i] for i in energy), key=lambda role: role.rank)
        parts = [part for i, part in energy.items() if self.roles[i].group == best.group]
        return parts if len(parts) == best.parts else []

    def _covered_s(self, energy: Mapping[int, EnergyHour]) -> int:
        return combine(energy, self.roles, self._max_kw).covered_s

    def _kind(self, stream_id: int) -> str:
        return units.kind_of(self.roles[stream_id].signal)


def _energy(hour: Hour) -> dict[int, EnergyHour]:
    return {i: part for i, part in hour.items() if isinstance(part, EnergyHour) and part.seconds}
