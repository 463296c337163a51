"""Files a pump's history under another id, joining what was recorded under that id already."""

import math

from heatcast.config.names import is_id
from heatcast.config.schema import Config
from heatcast.core.aggregates import HOUR_S, QUARTER_S, ChannelHour, EnergyHour, Mark, StreamHour
from heatcast.core.errors import HeatcastError
from heatcast.core.plural import counted
from heatcast.core.timestamps import iso
from heatcast.gateway.store import forecasts, hours, identity, local_view, pumps, renames, streams
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.renames import Rename

_MAX_DISAGREEING_HOURS = 2  # Readings that are delivered again overlap around the change.
_SAME_KWH = 0.01


def rename(database: Database, config: Config, old: str, new: str, now_s: float) -> None:
    """Rename the pump in one transaction, unless that is done already. No daemon may be running."""
    with database.transaction(sync=True):
        done = any((each.old, each.new) == (old, new) for each in renames.read(database))
        if done and old not in pumps.known(database):
            return
        _check_ids(database, config, old, new)
        _check_one_pump(database, old, new)
        if len(renames.uncleared(database, "uplink")) >= renames.MAX_ANNOUNCED:
            raise HeatcastError(
                f"{renames.MAX_ANNOUNCED} renames have not reached the uplink yet; "
                "let the daemon connect to it before you rename more"
            )
        apply(database, config, new_rename(database, old, new, now_s))


def new_rename(database: Database, old: str, new: str, now_s: float) -> Rename:
    """Return a rename of which no broker knows yet."""
    issued_s = [issue.issued_s for issue in forecasts.last_issues(database).values()]
    return Rename(old, new, int(max([now_s, *issued_s])), uncleared=["uplink", "broker"])


def apply(database: Database, config: Config, change: Rename) -> None:
    """Move all that is stored to the new id, without any check. Use it in a transaction."""
    old, new = change.old, change.new
    sent = forecasts.last_forecast(database, old)
    # The session that a daemon last used holds the readings that have queued up since.
    ran_as_new = new in forecasts.last_issues(database) or bool(streams.tallies(database, new))
    sent_as = sent.gateway_id if sent else None
    if sent_as and not change.sent_as:
        change.sent_as = sent_as
    interim = identity.undo_change(database, old, sent_as, ran_as_new)
    if interim and not config.gateway_id:
        change.interim_gateway_id = interim
    renames.write(database, [*renames.read(database), change])

    forecasts.withdraw(database, new, next_at_least=forecasts.next_sequence(database, old))
    forecasts.withdraw(database, old)
    for pump_id in (old, new):
        local_view.drop(database, pump_id)
        database.query("DELETE FROM estimate_progress WHERE pump = ?", pump_id)
    # Of two first forecasts for a month, the earlier one stays.
    database.query(
        "DELETE FROM month_forecast AS a WHERE pump IN (?1, ?2) AND EXISTS (SELECT 1 FROM "
        "month_forecast b WHERE b.pump IN (?1, ?2) "
        "AND b.month = a.month AND b.issued_s < a.issued_s)",
        *(old, new),
    )
    _move_hours(database, config, old, new)


def _check_ids(database: Database, config: Config, old: str, new: str) -> None:
    configured = [pump.id for pump in config.pump]
    if not is_id(new):
        raise HeatcastError(f"an id is 1 to 64 letters, digits and _ . : -, not {new!r}")
    if old == new:
        raise HeatcastError("the old and the new id are the same")
    if old in configured and new in configured:
        raise HeatcastError(f"{old} and {new} are both in the configuration, so they are two pumps")
    if old not in configured and old not in (stored := pumps.known(database)):
        ids = ", ".join(sorted(stored)[:20]) or "none"
        raise HeatcastError(f"there is no pump {old!r}; the database has {ids}")
    if old not in configured and new not in configured:
        ids = ", ".join(configured[:20])
        raise HeatcastError(f"neither {old} nor {new} is in the configuration, which has {ids}")


def _check_one_pump(database: Database, old: str, new: str) -> None:
    """Raise HeatcastError if the two ids have different energy for the same hours.

    A file may differ from live readings, but two histories of the same kind may not.
    """
    ((count, first_s, last_s),) = database.query(
        "SELECT count(*), min(start_s), max(start_s) FROM hour a JOIN hour b USING (start_s) "
        "WHERE a.pump = ?1 AND b.pump = ?2 AND a.covered_s + b.covered_s > ?3 "
        "AND a.marks & ?4 = b.marks & ?4 AND abs(a.energy_kwh - b.energy_kwh) > ?5",
        *(old, new, HOUR_S, int(Mark.IMPORTED), _SAME_KWH),
    )
    if count > _MAX_DISAGREEING_HOURS:
        raise HeatcastError(
            f"{old} and {new} have different energy in {counted(count, 'hour')}, "
            "so they may be two pumps. If they are one, first remove the wrong hours with "
            "`heatcast forget --pump ID "
            f"--from {iso(first_s)} --to {iso(last_s + HOUR_S)}`"
        )


def _move_hours(database: Database, config: Config, old: str, new: str) -> None:
    shared_s = database.query(
        "SELECT start_s FROM hour WHERE pump = ? INTERSECT SELECT start_s FROM hour WHERE pump = ?",
        *(old, new),
    )
    same_name_ids = database.query(
        "SELECT a.id, b.id FROM stream a JOIN stream b USING (name) "
        "WHERE a.pump = ? AND b.pump = ?",
        *(old, new),
    )
    for table in ("stream_hour", "hour", "estimate", "month_forecast"):
        database.query(f"UPDATE OR REPLACE {table} SET pump = ? WHERE pump = ?", new, old)
    for pair in same_name_ids:
        earlier, later = sorted(pair, key=lambda i: streams.read_state(database, i)[0].accepted_s)
        _join_streams(database, new, earlier, later)
    database.query("UPDATE stream SET pump = ? WHERE pump = ?", new, old)
    added = forecasts.hours_added(database)
    database.query("DELETE FROM pump WHERE id = ?", old)
    database.query("REPLACE INTO pump VALUES (?, ?)", new, added.get(old, 0) + added.get(new, 0))
    max_kw = next((pump.max_kw for pump in config.pump if pump.id in (old, new)), math.inf)
    hours.update_summaries(database, new, [start_s for (start_s,) in shared_s], max_kw)


def _join_streams(database: Database, pump_id: str, earlier_id: int, later_id: int) -> None:
    """Give the earlier stream's hours to the later one, which carries on with its own progress."""
    streams.make_firm(database, pump_id, earlier_id)
    database.query(
        "UPDATE OR IGNORE stream_hour SET stream = ? WHERE pump = ? AND stream = ?",
        *(later_id, pump_id, earlier_id),
    )
    # Both streams have these hours.
    for start_s in streams.hours_from(database, pump_id, earlier_id, 0):
        stored = streams.read_hour(database, pump_id, start_s)
        firm = streams.read_firm_hour(database, pump_id, later_id, start_s)
        assert firm is not None
        preview = {} if firm == stored[later_id] else {start_s: stored[later_id]}
        streams.write_hours(
            database,
            pump_id,
            later_id,
            {start_s: _joined(firm, stored[earlier_id])},
            {key: _joined(hour, stored[earlier_id]) for key, hour in preview.items()},
        )
    database.query("DELETE FROM stream_hour WHERE pump = ? AND stream = ?", pump_id, earlier_id)
    database.query("DELETE FROM stream_state WHERE stream = ?", earlier_id)
    database.query("DELETE FROM stream WHERE id = ?", earlier_id)


def _joined(hour: StreamHour, other: StreamHour) -> StreamHour:
    """Return one hour from two.

    Energy gains the seconds that it lacks. Of another signal, the hour with more samples stays.
    """
    if isinstance(hour, ChannelHour) and isinstance(other, ChannelHour):
        return other if other.count > hour.count else hour
    assert isinstance(hour, EnergyHour)
    assert isinstance(other, EnergyHour)
    if not (gained := other.seconds & ~hour.seconds):
        return hour

    def gained_share(bits: int) -> float:
        return (gained & bits).bit_count() / max((other.seconds & bits).bit_count(), 1)

    quarters = [(2**QUARTER_S - 1) << start_s for start_s in range(0, HOUR_S, QUARTER_S)]
    share = gained_share(other.seconds)
    return EnergyHour(
        seconds=hour.seconds | gained,
        quarters_kwh=[
            kwh + gained_share(bits) * other_kwh
            for kwh, other_kwh, bits in zip(
                hour.quarters_kwh, other.quarters_kwh, quarters, strict=True
            )
        ],
        marks=hour.marks | other.marks,
        tail_kwh=hour.tail_kwh + share * other.tail_kwh,
        tail_s=hour.tail_s + int(share * other.tail_s),
        known_s=max(hour.known_s, other.known_s),
        ends=tuple(sorted({*hour.ends, *other.ends})),
    )
