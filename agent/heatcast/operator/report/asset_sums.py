"""Keeps the sums of each asset's pumps, and reads again only those of which a pump has changed."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from heatcast.core.arrays import Ints
from heatcast.forecast.hourly.correction import Correction
from heatcast.forecast.hourly.loads import Groups
from heatcast.operator.db import stored_forecasts
from heatcast.operator.db.packed import Packed
from heatcast.operator.planning import households
from heatcast.operator.planning.feeder_inputs import align_months
from heatcast.operator.planning.sums import Sums, sums_of_groups
from heatcast.operator.planning.typical import LocalSize
from heatcast.operator.report.meters.coverage import counted_for
from heatcast.operator.report.pumps.measured_loads import measured_loads
from heatcast.operator.report.pumps.roster import Roster

_PUMPS_AT_A_TIME = 200  # Their arrays then stay in the processor's cache.


class _Piece(NamedTuple):
    """Names some of an asset's own pumps, which are read and added up together."""

    name: Hashable
    basis: object
    indices: Ints
    first_month: str
    are_unread: bool


class AssetSums:
    """Gives the sums of all pumps that count on an asset, but for those that count as typical.

    The pumps without readings are added up apart, since they change with the fleet's `size`.
    """

    def __init__(self, connection: Connection, roster: Roster, size: LocalSize | None) -> None:
        self._connection = connection
        self._roster = roster
        self._size = size
        self._pieces: dict[tuple[str, str], list[_Piece]] = {}
        self._found: dict[tuple[str, str], dict[bool, Sums]] = {}

    def of(self, first_months: Mapping[str, str]) -> dict[str, tuple[Sums, ...]]:
        """Return the parts of these assets' sums, for calendars that start in these months."""
        roster, kept = self._roster, self._roster.kept
        order = list(self._children_first(first_months.items()))
        stale = (p for each in order for p in self._pieces[each] if not kept.find(p.name, p.basis))
        for some in _few_at_a_time(stale):
            for piece, sums in zip(some, self._read(some), strict=True):
                kept.put(piece.name, piece.basis, sums)
        for key, first in order:
            parts: dict[bool, list[Sums]] = {False: [], True: []}
            for piece in self._pieces.pop((key, first)):
                parts[piece.are_unread].append(kept.find(piece.name, piece.basis))
            for child in () if key in roster.meters else roster.grid.tree.children.get(key, ()):
                for are_unread, sums in self._found[child, first].items():
                    parts[are_unread].append(sums)
            self._found[key, first] = {
                are_unread: own[0]
                if len(own) == 1
                else kept.get(("sums", key, first, are_unread), own, partial(Sums.of_parts, own))
                for are_unread, own in parts.items()
                if own
            }
        return {key: tuple(self._found[key, first].values()) for key, first in first_months.items()}

    def _children_first(self, wanted: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yield the assets whose sums are needed, each with its month, and list its pieces."""
        roster = self._roster

        def is_known(key: str, first: str) -> bool:
            return (key, first) in self._found or (key, first) in self._pieces

        for top, first in wanted:
            below = roster.grid.tree.subtree(
                top,
                stop_at=lambda key, first=first: key in roster.meters or is_known(key, first),  # type: ignore[misc]
            )
            for key in reversed(below):
                if not is_known(key, first):
                    self._pieces[key, first] = list(self._pieces_of(key, first))
                    yield key, first

    def _pieces_of(self, key: str, first: str) -> Iterator[_Piece]:
        roster = self._roster
        own = counted_for(roster, key).indices if key in roster.meters else None
        sized = roster.sized(own or roster.pumps_by_feeder.get(key, ()))
        is_unread = roster.pumps.reading_s[sized] == 0
        for are_unread, indices in ((False, sized[~is_unread]), (True, sized[is_unread])):
            for start in range(0, len(indices), _PUMPS_AT_A_TIME):
                some = indices[start : start + _PUMPS_AT_A_TIME]
                basis = roster.versions[some].tobytes(), are_unread and self._size
                yield _Piece((key, first, are_unread, start), basis, some, first, are_unread)

    def _read(self, pieces: Sequence[_Piece]) -> list[Sums]:
        roster, pumps = self._roster, self._roster.pumps
        indices = np.concatenate([piece.indices for piece in pieces])
        packed = roster.packed(indices)
        household_kw = np.zeros(len(indices))
        if (houses := pumps.whole_house[indices]).any():
            household_kw[houses] = households.household_kw(packed[houses])
        with_local_size(packed, roster, indices, self._size)
        groups = Groups.of([[1] * len(piece.indices) for piece in pieces])
        for start, piece in zip(groups.starts.tolist(), pieces, strict=True):
            own = packed[start : start + len(piece.indices)]
            align_months(own, pumps.first_month[piece.indices], piece.first_month)
        measured = measured_loads(self._connection, roster, indices.tolist())
        metered = pumps.id[indices[pumps.from_meter[indices]]].tolist()
        stored = map(stored_forecasts.corrections(self._connection, metered).get, pumps.id[indices])
        corrections = [Correction.unpacked(each) if each else None for each in stored]
        loads = list(map(measured.get, indices.tolist()))
        return sums_of_groups(packed, groups, household_kw, loads, corrections)


def with_local_size(
    packed: Packed, roster: Roster, indices: Ints, size: LocalSize | None
) -> Packed:
    """Move the forecasts of the pumps without readings towards the fleet's size, in place."""
    if size and (is_unread := roster.pumps.reading_s[indices] == 0).any():
        packed[is_unread] = size.apply_to(packed[is_unread])
    return packed


def _few_at_a_time(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    some: list[_Piece] = []
    pumps = 0
    for piece in pieces:
        some.append(piece)
        if (pumps := pumps + len(piece.indices)) >= _PUMPS_AT_A_TIME:
            yield some
            some, pumps = [], 0
    if some:
        yield some
