"""Reads the collector's database as feeders and pumps, at one moment."""

from collections.abc import Iterator, Sequence

import msgspec
from sqlalchemy import Connection, select

from heatcast.core.feeder_names import feeder_key
from heatcast.core.message import (
    Forecast,
    IssuedEnergy,
    Month,
    forecast_topic,
)
from heatcast.core.timestamps import iso
from heatcast.forecast.daily.audit import judged_months
from heatcast.operator import checks
from heatcast.operator.db import audit_flags, rejected, schema, stored_forecasts
from heatcast.operator.db.packed import has_fault
from heatcast.operator.grid.requests import Request
from heatcast.operator.grid.tables import Grid
from heatcast.operator.grid.what_if import AS_IT_IS, WhatIf
from heatcast.operator.report import gateways, timetabled, transformers, unmatched
from heatcast.operator.report.assess import Assessment
from heatcast.operator.report.directory import Directory, directory
from heatcast.operator.report.gateways import models
from heatcast.operator.report.pump_loads import pump_loads
from heatcast.operator.report.requests import answers
from heatcast.operator.report.roster import STALE, Roster
from heatcast.operator.report.track_record import track_record
from heatcast.operator.views.fleet import (
    Answer,
    FeederDetail,
    Models,
    PastMonth,
    PumpDetail,
    PumpLoad,
    PumpMonth,
    PumpRow,
    RejectedMessage,
    Report,
)
from heatcast.operator.views.track_record import TrackRecord

_PAST_MONTHS = 24  # on a pump's page


class _Months(msgspec.Struct):
    """Holds a forecast's months, which are far quicker to decode than all of it."""

    issued_at: str
    months: list[Month]


class Fleet:
    """Answers questions about the fleet. Use it only within `connection`'s transaction."""

    def __init__(self, connection: Connection, grid: Grid, now_s: float) -> None:
        self._connection = connection
        self._roster = Roster(connection, grid, now_s)

    def report(self, what_if: WhatIf = AS_IT_IS) -> Report:
        """Return the report, with its feeders in order of headroom.

        Those without a capacity follow, by their peaks.
        """
        pumps = self._roster.pumps
        active = [index for indices in self._roster.pumps_by_feeder.values() for index in indices]
        stale = [index for index in active if self._roster.states[index] in STALE]
        flagged = [index for index in active if pumps[index].flagged_kwh is not None]
        unused = self._roster.unused
        meters = [index for some in self._roster.meters_by_feeder.values() for index in some]
        faulty = self._roster.rows(
            [
                i
                for i in sorted(active + meters)
                if has_fault(pumps[i].numbers) or pumps[i].id in unused
            ]
        )
        in_use = {pumps[index].gateway_id for index in active}
        names = unmatched.find(self._roster)
        return Report(
            generated_at=iso(self._roster.now_s),
            newest_issued_at=iso(self._roster.newest_s) if pumps else None,
            pumps=len(active),
            feeders=Assessment(self._connection, self._roster, what_if).ranked(),
            stale=self._roster.rows(
                sorted(stale, key=lambda index: (pumps[index].issued_s, index))
            ),
            flagged=self._roster.rows(sorted(flagged, key=lambda i: (-pumps[i].flagged_kwh, i))),
            implausible=self._roster.rows(sorted(filter(self._roster.implausible, active))),
            with_findings=[row for row in faulty if row.finding and not row.implausible],
            retired=self._roster.rows(
                [i for i, state in enumerate(self._roster.states) if state == "retired"]
            ),
            conflicts=gateways.conflicts(self._connection, self._roster),
            unwell_gateways=gateways.unwell(self._connection, in_use, {pump.id for pump in pumps}),
            set_aside=rejected.counts(self._connection),
            notes=[
                *(doubt.text for doubt in self._roster.doubts),
                *self._roster.grid.notes,
                *transformers.notes(self._roster.grid),
                *unmatched.notes(names),
            ],
            unmatched=names,
            service_problems=checks.service_notes(self._connection, self._roster.now_s),
        )

    def feeder(self, name: str | None, what_if: WhatIf = AS_IT_IS) -> FeederDetail | None:
        """Return a feeder with its pumps, the largest first, or None if it is unknown.

        The name None stands for the pumps without a feeder.
        """
        if (key := feeder_key(name)) not in self._roster.names or not self._roster.pumps:
            return None
        pumps = sorted(
            self._roster.rows([*self._roster.meters_below(key), *self._roster.pumps_below(key)]),
            key=lambda row: -row.design_cold_peak_kw,
        )
        tree = self._roster.grid.tree
        above, below = tree.way_up(key)[1:], tree.subtree(key)[1:]
        assessment = Assessment(self._connection, self._roster, what_if)
        found = {feeder_key(f.feeder): f for f in assessment.of_feeders([key, *above, *below])}
        return FeederDetail(found[key], pumps, *([found[k] for k in ks] for ks in (above, below)))

    def feeder_names(self) -> list[str]:
        """Return the names of all feeders and the assets above them, in order."""
        return sorted(filter(None, self._roster.names.values()))

    def answers(self, requests: Sequence[Request], what_if: WhatIf = AS_IT_IS) -> list[Answer]:
        """Return whether each request fits, after those before it that do."""
        return answers(Assessment(self._connection, self._roster, what_if), self._roster, requests)

    def pump_loads(self, report: Report, what_if: WhatIf) -> Iterator[PumpLoad]:
        """Yield each pump's share of its feeder's planning day, in a report under this what-if."""
        assessment = Assessment(self._connection, self._roster, what_if)
        return pump_loads(assessment, self._roster, report.feeders)

    def track_record(self, names: Sequence[str | None] | None = None) -> TrackRecord:
        """Return the track record of the feeders with these names, or else of all."""
        tree, with_pumps = self._roster.grid.tree, self._roster.pumps_by_feeder
        keys = tree.with_ancestors(with_pumps) if names is None else map(feeder_key, names)
        return track_record(self._connection, self._roster, keys)

    def models(self) -> Models:
        """Return which model and version each gateway runs."""
        return models(self._connection, self._roster)

    def pump(self, pump_id: str) -> PumpDetail | None:
        """Return a pump with its latest forecast and its past, even if it is retired.

        A former id gives the pump under its present one.
        """
        successors = self._roster.successors
        pump_id = successors.get(pump_id, pump_id)
        index = next((i for i, pump in enumerate(self._roster.pumps) if pump.id == pump_id), None)
        if index is None:
            return None
        stored = self._connection.execute(schema.pump.select().filter_by(id=pump_id)).one()
        ((_, message),) = stored_forecasts.messages(self._connection, [pump_id])
        health = gateways.health_of(self._connection, stored.gateway_id)
        conflicts = gateways.conflicts(self._connection, self._roster)
        conflict = next((each for each in conflicts if each.pump_id == pump_id), None)
        former_ids = sorted(old for old in successors if successors[old] == pump_id)
        return PumpDetail(
            pump=self._roster.rows([index])[0],
            forecast=msgspec.json.decode(message, type=Forecast),
            unused_forecast=self._roster.unused.get(pump_id),
            past=self._past([pump_id, *former_ids], stored.accepted_month),
            health=health,
            gateways=conflict.gateways if conflict else [stored.gateway_id],
            problems=gateways.problems_of(
                health, pump_id, {each.id for each in self._roster.pumps}
            ),
            set_aside=next(iter(rejected.listed(self._connection, forecast_topic(pump_id))), None),
            accepted_month=stored.accepted_month,
            drop_accepted=bool(
                self._roster.packed([index])["drop_s"] <= (stored.accepted_drop_s or 0)
            ),
            claims=conflict.claims if conflict else [],
            former_ids=former_ids,
        )

    def timetabled(self, pump_id: str) -> list[Forecast]:
        """Return the forecasts that a pump's gateway has sent on its timetable."""
        return list(timetabled.forecasts(self._connection, [pump_id]))

    def pumps(self) -> list[PumpRow]:
        """Return every pump that has a forecast, retired ones too, in the order of their ids."""
        return self._roster.rows(list(range(len(self._roster.pumps))))

    def pump_months(self) -> Iterator[PumpMonth]:
        """Yield the months of each pump's own forecast, in the order of `pumps`."""
        pumps = {pump.pump_id: pump for pump in self.pumps()}
        for pump_id, message in stored_forecasts.messages(self._connection, pumps):
            for each in msgspec.json.decode(message, type=_Months).months:
                kwh, pump = each.energy_kwh, pumps[pump_id]
                figures = kwh.mean, kwh.p10, kwh.p50, kwh.p90, each.peak_kw
                yield PumpMonth(pump_id, pump.feeder, pump.state, each.month, *figures)

    def directory(self) -> Directory:
        """Return every gateway and pump that can be looked up."""
        return directory(self._connection, self._roster)

    def rejected_messages(self) -> list[RejectedMessage]:
        """Return the rejected messages, the newest first."""
        return rejected.listed(self._connection)

    def _past(self, ids: list[str], accepted_month: str | None) -> list[PastMonth]:
        """Return the past months of a pump's present and former `ids`, as forecast and measured.

        Where the collector missed a month's first forecast, the gateway's own account of it fills
        in.
        """
        months = audit_flags.stored_months(self._connection, ids[:1])[ids[0]]
        judged = {each.month: each for each in judged_months(months, accepted_month)}
        months = months[-_PAST_MONTHS:]
        row = schema.first_forecast.c
        query = select(row.month, row.message).order_by(row.issued_s.desc())
        query = query.where(row.pump.in_(ids), row.month.in_([last.month for last in months]))
        firsts = {}
        for month, message in self._connection.execute(query):
            forecast = msgspec.json.decode(message, type=_Months)
            firsts[month] = IssuedEnergy(forecast.issued_at, forecast.months[0].energy_kwh)
        past = []
        for last in months:
            known = filter(None, (firsts.get(last.month), last.forecast))
            first = min(known, key=lambda each: each.issued_at, default=None)
            if first or last.measured_kwh is not None or last.estimated_kwh:
                measured = last.measured_kwh, last.estimated_kwh, last.coverage
                month = PastMonth(last.month, first, *measured, last.audit)
                if found := judged.get(last.month):
                    month.expected_kwh, month.excess_kwh = found.expected_kwh, found.excess_kwh
                    month.flagged = bool(found.flagged_since)
                past.append(month)
        return past
