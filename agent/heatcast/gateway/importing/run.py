"""Stores all of an import's series or none, as streams of their own, and sums the result up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from heatcast.config.schema import Pump
from heatcast.config.streams import Stream
from heatcast.core.aggregates import EnergyHour
from heatcast.core.plural import counted
from heatcast.core.terminal import progress_bar
from heatcast.core.timestamps import iso
from heatcast.gateway.importing.merge.join import bridge
from heatcast.gateway.importing.merge.precedence import Precedence, import_streams
from heatcast.gateway.importing.merge.staging import Staging
from heatcast.gateway.store import hours, streams
from heatcast.gateway.store.combine import combine
from heatcast.gateway.store.database import Database
from heatcast.readings.hours.build import HourBuilder, ImportOptions
from heatcast.readings.hours.screen import Meter
from heatcast.readings.hours.unit_check import check_not_too_low
from heatcast.readings.series import Series


@dataclass(frozen=True)
class Outcome:
    """Says what an import has changed."""

    builders: list[HourBuilder]  # one for each series
    hours_stored: int
    energy_kwh: float  # the energy in those hours
    hours_incomplete: int  # hours that lack one of the summed columns
    hours_kept: int  # hours that had energy from elsewhere
    hours_pruned: int
    older_than_keep: bool  # Some readings will be pruned once there are current ones.


def import_series(
    database: Database,
    pump: Pump,
    all_series: Sequence[Series],
    options: ImportOptions,
    now_s: float,
) -> Outcome:
    """Store all of the series or none, prune old hours, and return what changed."""
    meter = Meter(pump.id, pump, pump.max_kw, pump.max_kw != pump.default_max_kw)
    builders = [HourBuilder(series, meter, now_s) for series in all_series]
    rows_s = min(each.first_s for each in builders), max(each.last_s for each in builders)
    own = import_streams([series.spec.signal for series in all_series], options.overwrite)
    with Staging(database, pump.id) as staging:
        # The slow part takes no lock, so that a running daemon hardly waits.
        with database.transaction(write=False):
            _book(staging, builders, options)
            # Until it is registered, a new stream goes by a negative number.
            ids = [streams.find(database, pump.id, s.name) or -1 - n for n, s in enumerate(own)]
            for part, builder in enumerate(builders):
                earlier = _same_role(database, pump, builders, part)
                bridge(staging, pump, part, builder.counter, earlier)
            roles = streams.roles(database, pump.id) | dict(zip(ids, map(_role, own), strict=True))
            precedence = Precedence(roles, pump.max_kw, options.overwrite, rows_s)
            starts_s = staging.note_stored()
            with progress_bar("Storing", len(starts_s)) as advance:
                _plan(staging, pump, precedence, ids, starts_s, advance)
            precedence.comparison.check()

        with database.transaction(sync=True):
            precedence.roles |= streams.roles(database, pump.id)
            _plan(staging, pump, precedence, ids, staging.recheck_stored(), lambda _: None)
            true_ids = [streams.register(database, pump.id, stream) for stream in own]
            staging.store(dict(zip(ids, true_ids, strict=True)))
            pruned = hours.prune(database, pump.id, options.keep_s)
        stored, kwh, incomplete = staging.totals()
    old = rows_s[0] < now_s - options.keep_s
    return Outcome(builders, stored, kwh, incomplete, len(precedence.kept_s), pruned, old)


def _book(staging: Staging, builders: Sequence[HourBuilder], options: ImportOptions) -> None:
    with progress_bar("Booking", sum(builder.rows for builder in builders)) as advance:
        for part, builder in enumerate(builders):
            for start_s, hour in builder.hours(advance):
                staging.book(part, start_s, hour)
            builder.check(options.trust_units)
            if options.attended:
                builder.check_max_kw()
    if not options.trust_units:
        check_not_too_low([builder.evidence for builder in builders])


def _plan(
    staging: Staging,
    pump: Pump,
    precedence: Precedence,
    ids: Sequence[int],
    starts_s: list[int],
    advance: Callable[[int], object],
) -> None:
    for start_s, stored, booked in staging.hours(starts_s):
        new = {ids[part]: hour for part, hour in booked.items()}
        if changes := precedence.changes(start_s, stored, new):
            after = {i: hour for i, hour in (stored | changes).items() if hour}
            has_energy = any(isinstance(h, EnergyHour) and h.seconds for h in changes.values())
            staging.plan(
                start_s, changes, combine(after, precedence.roles, pump.max_kw), has_energy
            )
        advance(1)


def _same_role(
    database: Database, pump: Pump, builders: Sequence[HourBuilder], part: int
) -> list[int]:
    """Return the ids of the streams in which earlier imports booked this series.

    They may have been made with or without --overwrite.
    """
    signals = [builder.series.spec.signal for builder in builders]
    names = [import_streams(signals, overwrite)[part].name for overwrite in (True, False)]
    return [found for name in names if (found := streams.find(database, pump.id, name))]


def _role(stream: Stream) -> streams.Role:
    return streams.Role(stream.signal, stream.group, stream.rank, stream.parts, stream.optional)


def summary_lines(outcome: Outcome, pump_id: str, keep: str) -> list[str]:
    """Return the lines that sum an import up. `keep` is `storage.keep` as it is configured."""
    lines = []
    for builder in outcome.builders:
        spec = builder.series.spec
        span = f"{iso(builder.first_s)} to {iso(builder.last_s)}"
        readings = counted(builder.readings, f"{spec.signal} reading")
        lines.append(f"{spec.column}: {readings}, {span}")
        lines += [f"  skipped {count:,}: {why}" for why, count in builder.series.skipped.items()]
    notes = dict.fromkeys(note for builder in outcome.builders for note in builder.series.notes)
    lines += [f"Note: {note}" for note in notes]

    energy = f", with {outcome.energy_kwh:,.2f} kWh" if outcome.energy_kwh else ""
    lines.append(f"Stored {outcome.hours_stored:,} new or changed hours for {pump_id}{energy}.")
    setting = f"storage.keep ({keep})"
    counts = {
        "Hours left as gaps, since a summed column is empty": outcome.hours_incomplete,
        "Hours that keep the energy they had, unless you --overwrite": outcome.hours_kept,
        f"Hours dropped as {setting} older than the newest": outcome.hours_pruned,
    }
    lines += [f"{what}: {count:,}" for what, count in counts.items() if count]
    if outcome.older_than_keep and not outcome.hours_pruned:
        lines.append(
            f"Hours will be dropped once they are {setting} older than the newest reading."
        )
    return lines
