"""Reads the collector's database as feeders and pumps, at one moment."""

from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec
import numpy as np

from heatcast.core.message import STALE_AFTER_S, Forecast, Health, IssuedEnergy, LastMonth
from heatcast.core.timestamps import iso
from heatcast.operator import feeders, store, views
from heatcast.operator.calendar import month_after
from heatcast.operator.database import FleetDatabase
from heatcast.operator.grid import Grid, feeder_key
from heatcast.operator.numbers import WIDTH

_NAMED_IN_A_NOTE = 5
_PAST_MONTHS = 24


class _Stored(NamedTuple):
    id: str
    issued_s: int
    gateway_id: str
    feeder: str | None
    status: views.State
    first_month: str
    flagged_kwh: float | None
    reading_s: int
    retired_s: int | None


class Fleet:
    """Use it inside one of the database's transactions."""

    def __init__(self, database: FleetDatabase, grid: Grid, now_s: float) -> None:
        self._database, self._grid, self._now_s = database, grid, now_s
        rows = database.query(f"SELECT {', '.join(_Stored._fields)}, numbers FROM pump")
        rows.sort(key=lambda row: row[0])
        self._pumps = [_Stored(*row[:-1]) for row in rows]
        packed = bytearray().join(row[-1] for row in rows)
        self._numbers = np.frombuffer(packed, "<f8").reshape(-1, WIDTH)
        self._newest_s = max((pump.issued_s for pump in self._pumps), default=0)
        self._overrides, self._unknown_ids = self._match_overrides()
        self._states = [self._state(pump) for pump in self._pumps]
        self._keys, self._names = [], dict(grid.names)
        self._members: dict[str, list[int]] = defaultdict(list)
        for index, pump in enumerate(self._pumps):
            name = self._overrides.get(pump.id, pump.feeder)
            self._keys.append(key := feeder_key(name))
            self._names.setdefault(key, name or "")
            if self._states[index] != "retired":
                self._members[key].append(index)

    def report(self) -> views.Report:
        """Feeders come in order of headroom. Those without a capacity follow, by their peaks."""
        query, pumps = self._database.query, self._pumps
        active = [index for members in self._members.values() for index in members]
        stale = [index for index in active if self._states[index] != "live"]
        flagged = [index for index in active if pumps[index].flagged_kwh is not None]
        gateways = {pumps[index].gateway_id for index in active}
        unwell = query("SELECT id, health FROM gateway WHERE healthy = 0 ORDER BY id")
        return views.Report(
            generated_at=iso(self._now_s),
            newest_issued_at=iso(self._newest_s) if pumps else None,
            pumps=len(active),
            feeders=sorted(map(self._feeder, self._members), key=_urgency),
            stale=self._rows(sorted(stale, key=lambda index: (pumps[index].issued_s, index))),
            flagged=self._rows(sorted(flagged, key=lambda i: (-(pumps[i].flagged_kwh or 0), i))),
            retired=self._rows([i for i, state in enumerate(self._states) if state == "retired"]),
            conflicts=[
                views.Conflict(*each) for each in store.rival_claims(self._database).items()
            ],
            unwell_gateways=[
                msgspec.json.decode(h, type=Health) for id, h in unwell if id in gateways
            ],
            set_aside=dict(query("SELECT reason, messages FROM set_aside_count ORDER BY reason")),
            notes=self._notes(),
        )

    def feeder(self, name: str | None) -> views.FeederDetail | None:
        if (key := feeder_key(name)) not in self._members:
            return None
        pumps = sorted(self._rows(self._members[key]), key=lambda row: -row.design_cold_peak_kw)
        return views.FeederDetail(self._feeder(key), pumps)

    def pump(self, pump_id: str) -> views.PumpDetail | None:
        index = next((i for i, pump in enumerate(self._pumps) if pump.id == pump_id), None)
        if index is None:
            return None
        gateway_id = self._pumps[index].gateway_id
        health = self._database.query("SELECT health FROM gateway WHERE id = ?", gateway_id)
        return views.PumpDetail(
            pump=self._rows([index])[0],
            forecast=self._forecast(pump_id),
            past=self._past(pump_id),
            health=msgspec.json.decode(health[0][0], type=Health) if health else None,
            gateways=store.rival_claims(self._database).get(pump_id, [gateway_id]),
        )

    def search(self, text: str) -> list[views.PumpRow]:
        wanted = text.strip().casefold()
        return self._rows([i for i, pump in enumerate(self._pumps) if wanted in pump.id.casefold()])

    def set_aside(self) -> list[views.Aside]:
        rows = self._database.query(
            "SELECT reason, topic, received_s, detail FROM set_aside ORDER BY 3 DESC, 2"
        )
        return [
            views.Aside(reason, topic, iso(at_s), detail) for reason, topic, at_s, detail in rows
        ]

    def _match_overrides(self) -> tuple[dict[str, str], list[str]]:
        """A typed id may be in another letter case, if only one pump fits it."""
        ids = {pump.id for pump in self._pumps}
        alike = Counter(id.casefold() for id in ids)
        by_folded = {id.casefold(): id for id in ids if alike[id.casefold()] == 1}
        found, unknown = {}, []
        for typed, name in self._grid.feeders.items():
            if typed in ids:
                found[typed] = name
            elif typed.casefold() in by_folded:
                found.setdefault(by_folded[typed.casefold()], name)
            else:
                unknown.append(typed)
        return found, unknown

    def _state(self, pump: _Stored) -> views.State:
        if pump.retired_s is not None and pump.reading_s <= pump.retired_s:
            return "retired"
        return "silent" if self._now_s - pump.issued_s > STALE_AFTER_S else pump.status

    def _feeder(self, key: str) -> views.Feeder:
        members = self._members[key]
        numbers, first_months = (
            self._numbers[members],
            [self._pumps[i].first_month for i in members],
        )
        # Where the whole fleet is silent, the database is an archive, and keeps its own months.
        present_s = self._newest_s * (self._now_s - self._newest_s <= STALE_AFTER_S)
        return feeders.add_up(
            self._names[key] if key else None,
            numbers,
            feeders.lined_up(numbers, first_months, present_s),
            self._grid.capacities.get(key),
            stale_pumps=sum(self._states[index] != "live" for index in members),
            flagged_pumps=sum(self._pumps[index].flagged_kwh is not None for index in members),
        )

    def _forecast(self, pump_id: str) -> Forecast:
        ((message,),) = self._database.query("SELECT message FROM pump WHERE id = ?", pump_id)
        return msgspec.json.decode(message, type=Forecast)

    def _rows(self, indices: list[int]) -> list[views.PumpRow]:
        numbers = self._numbers[indices]
        year_kwh = feeders.year_kwh(numbers).round(2).tolist()
        peak_kw = feeders.profiles_kw(numbers)[:, 1].max(axis=1).tolist()
        rows = []
        for index, *sizes in zip(indices, year_kwh, peak_kw, strict=True):
            pump, key = self._pumps[index], self._keys[index]
            feeder = self._names[key] if key else None
            month = None if pump.flagged_kwh is None else month_after(pump.first_month, -1)
            issue = pump.gateway_id, iso(pump.issued_s), self._states[index]
            rows.append(
                views.PumpRow(pump.id, feeder, *issue, sizes[0], sizes[1], month, pump.flagged_kwh)
            )
        return rows

    def _past(self, pump_id: str) -> list[views.PastMonth]:
        """The gateway's memory of a month's first forecast fills in where we missed it."""
        newest = "WHERE pump = ? ORDER BY month DESC LIMIT ?"
        firsts = {}
        for month, message in self._database.query(
            f"SELECT month, message FROM first_forecast {newest}", pump_id, _PAST_MONTHS + 1
        ):
            forecast = msgspec.json.decode(message, type=Forecast)
            firsts[month] = IssuedEnergy(forecast.issued_at, forecast.months[0].energy_kwh)
        past = []
        for (account,) in self._database.query(
            f"SELECT account FROM past_month {newest}", pump_id, _PAST_MONTHS
        ):
            last = msgspec.json.decode(account, type=LastMonth)
            known = filter(None, (firsts.get(last.month), last.forecast))
            first = min(known, key=lambda each: each.issued_at, default=None)
            if first or last.measured_kwh is not None or last.estimated_kwh:
                measured = last.measured_kwh, last.estimated_kwh, last.coverage
                past.append(views.PastMonth(last.month, first, *measured, last.audit))
        return past[::-1]

    def _notes(self) -> list[str]:
        """Rows that match nothing are often slips of the pen."""
        names, capacities = self._names, self._grid.capacities
        blank = self._grid.without_other_load
        lacking = [names[k] for k in self._members if k and k not in capacities and k not in blank]
        lists = {
            "Feeders with a capacity but no pumps": [
                names[k] for k in capacities if k not in self._members
            ],
            "Feeders with pumps but no capacity": lacking if capacities else [],
            "Feeders without a headroom, as other_load_kw is blank": [
                names[k] for k in sorted(blank)
            ],
            "Pumps in the feeder table that have sent nothing": self._unknown_ids,
        }
        return [
            f"{title}: {', '.join(found[:_NAMED_IN_A_NOTE])}"
            + f" and {len(found) - _NAMED_IN_A_NOTE:,} more" * (len(found) > _NAMED_IN_A_NOTE)
            for title, found in lists.items()
            if found
        ]


def _urgency(feeder: views.Feeder) -> tuple[bool, float, str]:
    unknown = feeder.headroom_kw is None
    rank = -feeder.peak_kw if feeder.headroom_kw is None else feeder.headroom_kw
    return unknown, rank, feeder.feeder or ""
