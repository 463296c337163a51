"""What is wrong with a pump's signals, and the cure. `check`, `status` and health all use this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from msgspec import Struct

from heatcast import units
from heatcast.config.presets import load_presets
from heatcast.config.streams import Stream
from heatcast.ingest.decode import Reason
from heatcast.ingest.power import MAX_HOLD_S
from heatcast.store.streams import Tally

OK, NEVER_SEEN, STALE, REJECTED = "ok", "never seen", "stale", "rejected"

_CHANNEL_SILENCE_S = 6 * 3600
_CURES = {
    Reason.MALFORMED: "Check the topic; for JSON, name the value with `field`.",
    Reason.NO_FIELD: "Set `field` to one of its keys, or to a path of keys.",
    Reason.NO_VALUE: "The device cannot measure this; use another source.",
    Reason.NEGATIVE: "A reversed clamp does this: turn it round, or set scale = -1.",
    Reason.OUT_OF_RANGE: "Check `unit` and `scale`; a very large pump needs a higher max_kw.",
    Reason.LEAP: "Check `unit`: it may count Wh.",
    Reason.BAD_TIME: "Check `time_field` and both clocks.",
    Reason.CLOCK: "Set the gateway's clock.",
    Reason.FROZEN: "The sensor is stuck; add a second outdoor_temp source.",
}


class SignalReport(Struct):
    signal: str
    source: str
    preset: str | None
    state: str
    value: float | None
    unit: str
    age_s: float | None
    accepted: int
    skipped: dict[str, int]
    advice: str


def signal_reports(
    streams: Sequence[Stream], tallies: Mapping[str, Tally], now_s: float, presets_dir: str | None
) -> list[SignalReport]:
    """A preset lists what any model might send, so its idle alternatives are left out."""
    reports: list[SignalReport] = []
    for _, members in groupby(sorted(streams, key=_kind), key=_kind):
        found = {s: _report(s, tallies.get(s.name, Tally()), now_s, presets_dir) for s in members}
        first = next(iter(found))
        heard = {
            s: report for s, report in found.items() if report.state != NEVER_SEEN or report.skipped
        }
        working = {s.group for s in heard if not s.optional} - {
            s.group for s, report in found.items() if report.state != OK and not s.optional
        }
        if first.preset is None:
            reports += found.values()
        elif working or any(
            r.state == OK and s.signal not in units.ELECTRIC_SIGNALS for s, r in heard.items()
        ):
            reports += [report for report in heard.values() if report.state == OK]
        elif first.signal in (*units.ELECTRIC_SIGNALS, units.OUTDOOR_TEMP):
            groups = {s.group for s in heard} or {first.group}
            reports += [
                r for s, r in found.items() if s.group in groups and (s in heard or not s.optional)
            ]
    return sorted(
        reports,
        key=lambda r: (r.signal not in units.ELECTRIC_SIGNALS, r.signal != units.OUTDOOR_TEMP),
    )


def has_energy(reports: Sequence[SignalReport]) -> bool:
    return any(report.state == OK and report.signal in units.ELECTRIC_SIGNALS for report in reports)


def zero_readers(reports: Sequence[SignalReport]) -> list[str]:
    """Sources whose power is 0 while the pump clearly runs; each is a preset's or a plain sum."""
    power_kw: dict[str, float] = defaultdict(float)
    for report in reports:
        if report.signal == units.POWER and report.state == OK:
            power_kw[report.preset or "the plain power source"] += report.value or 0
    return [name for name, kw in power_kw.items() if kw < 0.005 and max(power_kw.values()) > 0.3]


def _kind(stream: Stream) -> tuple[str, str]:
    electric = stream.signal in units.ELECTRIC_SIGNALS
    return stream.preset or "", units.ENERGY if electric else stream.signal


def _report(stream: Stream, tally: Tally, now_s: float, presets_dir: str | None) -> SignalReport:
    electric = stream.signal in units.ELECTRIC_SIGNALS
    age_s = max(now_s - tally.accepted_s, 0) if tally.accepted else None
    usual_s = max(
        stream.hold_s or 0, 2 * stream.interval_s, MAX_HOLD_S if electric else _CHANNEL_SILENCE_S
    )
    cure = load_presets(presets_dir)[stream.preset].cure if stream.preset and electric else ""
    # One bad payload between good ones is counted, but is nothing to cure.
    failing = tally.problem and (age_s is None or tally.problem_s - tally.accepted_s > 600)
    if failing:
        general = next(
            (cure for reason, cure in _CURES.items() if tally.problem.startswith(reason)), ""
        )
        no_value = tally.problem.startswith(Reason.NO_VALUE)
        state, advice = REJECTED, f"{tally.problem}. {general} {cure if no_value else ''}"
    elif age_s is None and Reason.RETAINED in tally.skipped:
        state, advice = NEVER_SEEN, "So far, only a retained value of unknown age has come."
    elif age_s is None:
        state, advice = (
            NEVER_SEEN,
            f"Check the topic, its letter case, and the broker's access rules. {cure}",
        )
    elif age_s > usual_s:
        state, advice = STALE, "It used to report. Check the device's power and network."
    else:
        state, advice = OK, ""
    unit = (
        ("kW" if stream.signal == units.POWER else "kWh")
        if electric
        else "°C" * units.is_temperature(stream.signal)
    )
    return SignalReport(
        stream.signal,
        stream.label,
        stream.preset,
        state,
        tally.value,
        unit,
        age_s and round(age_s),
        tally.accepted,
        tally.skipped,
        advice.strip(),
    )
