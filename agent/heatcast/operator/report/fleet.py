"""Reads the collector's database as feeders and pumps, at one moment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
import numpy as np
from sqlalchemy import Connection

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.feeder_names import feeder_key
from heatcast.core.kept import Kept
from heatcast.core.message import (
    Forecast,
)
from heatcast.core.timestamps import iso
from heatcast.operator import checks
from heatcast.operator.db import rejected, stored_forecasts
from heatcast.operator.grid.requests import Request
from heatcast.operator.grid.tables import Grid
from heatcast.operator.grid.what_if import AS_IT_IS, WhatIf
from heatcast.operator.report import timetabled, transformers, unmatched
from heatcast.operator.report.assess import Assessment
from heatcast.operator.report.pump_loads import pump_loads
from heatcast.operator.report.pumps import gateways, pump_table
from heatcast.operator.report.pumps.directory import Directory, MissingPump, missing_pumps
from heatcast.operator.report.pumps.gateways import models
from heatcast.operator.report.pumps.pump_detail import Months, pump_detail
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.report.requests import answers
from heatcast.operator.report.track_record import track_record
from heatcast.operator.views.fleet import (
    Answer,
    FeederDetail,
    Models,
    PumpDetail,
    PumpLoad,
    PumpMonth,
    PumpRow,
    RejectedMessage,
    Report,
)
from heatcast.operator.views.track_record import TrackRecord


class Fleet:
    """Answers questions about the fleet. Use it only within `connection`'s transaction.

    What it works out goes into `kept`, so that a later Fleet can spare that work.
    """

    def __init__(
        self, connection: Connection, grid: Grid, now_s: float, kept: Kept | None = None
    ) -> None:
        self.connection = connection
        self._grid = grid
        self._now_s = now_s
        self._kept = kept or Kept()

    @cached_property
    def _roster(self) -> Roster:
        connection, kept = self.connection, self._kept
        with kept.lock:
            earlier = kept.find("pumps", None) or pump_table.NO_PUMPS
            pumps = kept.put("pumps", None, pump_table.refreshed(connection, earlier))
            return Roster(connection, pumps, self._grid, self._now_s, kept)

    def report(self, what_if: WhatIf = AS_IT_IS) -> Report:
        """Return the report, with its feeders in order of headroom.

        Those without a capacity follow, by their peaks.
        """
        with self._kept.lock:
            roster, pumps = self._roster, self._roster.pumps
            feeders = Assessment(self.connection, roster, what_if).ranked()
            self._kept.drop_unused()
        active = ~pumps.retired & ~pumps.whole_feeder
        is_faulty = pumps.fault.astype(bool) | roster.flags_of(roster.unused)

        def rows(chosen: Flags, order: Floats | Ints | None = None) -> Sequence[PumpRow]:
            some = np.flatnonzero(chosen)
            return roster.rows(some if order is None else some[order[some].argsort(kind="stable")])

        names = unmatched.find(roster)
        return Report(
            generated_at=iso(roster.now_s),
            newest_issued_at=iso(roster.newest_s) if len(pumps) else None,
            pumps=int(active.sum()),
            feeders=feeders,
            stale=rows(active & roster.is_stale, pumps.issued_s),
            flagged=rows(active & roster.is_flagged, -pumps.flagged_kwh),
            implausible=rows(active & roster.is_implausible),
            with_findings=rows(is_faulty & ~pumps.retired & ~roster.is_implausible),
            retired=rows(pumps.retired),
            conflicts=gateways.conflicts(self.connection, pumps, roster.rivals),
            unwell_gateways=gateways.unwell(roster),
            set_aside=rejected.counts(self.connection),
            notes=[
                *(doubt.text for doubt in self._roster.doubts),
                *self._roster.grid.notes,
                *transformers.notes(self._roster.grid),
                *unmatched.notes(names),
            ],
            unmatched=names,
            service_problems=checks.service_notes(self.connection, self._roster.now_s),
        )

    def feeder(self, name: str | None, what_if: WhatIf = AS_IT_IS) -> FeederDetail | None:
        """Return a feeder with its pumps, the largest first, or None if it is unknown.

        The name None stands for the pumps without a feeder.
        """
        if not self.has_feeder(name):
            return None
        roster, key = self._roster, feeder_key(name)
        own = np.array([*roster.meters_below(key), *roster.pumps_below(key)], np.int64)
        pumps = roster.rows(own[(-roster.pumps.design_cold_peak_kw[own]).argsort(kind="stable")])
        tree = self._roster.grid.tree
        above, below = tree.way_up(key)[1:], tree.subtree(key)[1:]
        assessment = Assessment(self.connection, self._roster, what_if)
        found = {feeder_key(f.feeder): f for f in assessment.of_feeders([key, *above, *below])}
        return FeederDetail(found[key], pumps, *([found[k] for k in ks] for ks in (above, below)))

    def has_feeder(self, name: str | None) -> bool:
        """Return whether a feeder is known, and the database has a forecast."""
        return feeder_key(name) in self._roster.names and len(self._roster.pumps) > 0

    def retired_on(self, name: str | None) -> Sequence[PumpRow]:
        """Return the retired pumps of a feeder."""
        roster, key = self._roster, feeder_key(name)
        return roster.rows(
            [i for i in np.flatnonzero(roster.pumps.retired).tolist() if roster.keys[i] == key]
        )

    def feeder_count(self) -> int:
        """Return how many assets have pumps or meters, on them or below them."""
        return len(self._roster.grid.tree.with_ancestors(self._roster.pumps_by_feeder))

    def states(self) -> Counter[str]:
        """Return how many pumps there are in each state."""
        return Counter(self._roster.states.tolist())

    def feeder_names(self) -> list[str]:
        """Return the names of all feeders and the assets above them, in order."""
        return sorted(filter(None, self._roster.names.values()))

    def answers(self, requests: Sequence[Request], what_if: WhatIf = AS_IT_IS) -> list[Answer]:
        """Return whether each request fits, after those before it that do."""
        return answers(Assessment(self.connection, self._roster, what_if), self._roster, requests)

    def pump_loads(self, report: Report, what_if: WhatIf) -> Iterator[PumpLoad]:
        """Yield each pump's share of its feeder's planning day, in a report under this what-if."""
        assessment = Assessment(self.connection, self._roster, what_if)
        return pump_loads(assessment, self._roster, report.feeders)

    def track_record(self, names: Sequence[str | None] | None = None) -> TrackRecord:
        """Return the track record of the feeders with these names, or else of all."""
        tree, with_pumps = self._roster.grid.tree, self._roster.pumps_by_feeder
        keys = tree.with_ancestors(with_pumps) if names is None else map(feeder_key, names)
        return track_record(self.connection, self._roster, keys)

    def models(self) -> Models:
        """Return which model and version each gateway runs."""
        return models(self.connection, self._roster)

    def pump(self, pump_id: str) -> PumpDetail | None:
        """Return a pump by its present or a former id, or None if it has no forecast."""
        return pump_detail(self.connection, self._grid, self._now_s, pump_id)

    def timetabled(self, pump_id: str) -> list[Forecast]:
        """Return the forecasts that a pump's gateway has sent on its timetable."""
        return list(timetabled.forecasts(self.connection, [pump_id]))

    def pumps(self) -> Sequence[PumpRow]:
        """Return every pump that has a forecast, retired ones too, in the order of their ids."""
        return self._roster.rows(np.arange(len(self._roster.pumps)))

    def pump_months(self) -> Iterator[PumpMonth]:
        """Yield the months of each pump's own forecast, in the order of `pumps`."""
        messages = stored_forecasts.messages(self.connection, self._roster.pumps.id.tolist())
        for pump, (_, message) in zip(self.pumps(), messages, strict=True):
            for each in msgspec.json.decode(message, type=Months).months:
                kwh = each.energy_kwh
                figures = kwh.mean, kwh.p10, kwh.p50, kwh.p90, each.peak_kw
                yield PumpMonth(pump.pump_id, pump.feeder, pump.state, each.month, *figures)

    def missing_pumps(self) -> list[MissingPump]:
        """Return the pumps that are known in some way, but have no forecast."""
        return missing_pumps(self.connection, self._roster)

    def directory(self) -> Directory:
        """Return every gateway and pump that can be looked up."""
        return Directory(self.connection, self._roster)

    def rejected_messages(self) -> list[RejectedMessage]:
        """Return the rejected messages, the newest first."""
        return rejected.listed(self.connection)
