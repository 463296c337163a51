"""Finds what is wrong with a pump's signals, and the cure, for `check`, `status` and health."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import groupby

from msgspec import Struct

from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
from heatcast.config.preset_files import load_presets
from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream
from heatcast.config.virtual_meter import virtual_meter_manifest
from heatcast.core import units
from heatcast.gateway.store.installed import update_dir
from heatcast.gateway.store.streams import Tally
from heatcast.readings.limits import MAX_HOLD_S, NO_POWER_KW, RUNNING_KW, Reason

_CHANNEL_SILENCE_S = 6 * 3600  # A temperature may be sent only when it changes.
_FAILING_AFTER_S = 600  # This spans two reports of a device that sends every five minutes.
_STALL_MEMORY_S = 2 * 86400  # A sensor that stalls for a day at a time stays reported.

_UNITS = {units.POWER: "kW", units.COUNTER: "kWh", units.ENERGY: "kWh"}
_CURES: dict[str, str] = {
    Reason.MALFORMED: "Check the topic; for JSON, name the value with `field`.",
    Reason.NO_FIELD: "Set `field` to one of its keys, or to a path of keys.",
    Reason.NO_CHANNEL: "Correct `channels`, which counts from 0.",
    Reason.NO_VALUE: "The device cannot measure this; use another source.",
    Reason.NEGATIVE: "A reversed clamp does this: turn it round, or set scale = -1.",
    Reason.OUT_OF_RANGE: "Check `unit` and `scale`; a very large pump needs a higher max_kw.",
    Reason.LEAP: "Check `unit`: it may count Wh.",
    Reason.BAD_TIME: "Check `time_field` and both clocks.",
    Reason.CLOCK: "Set the gateway's clock.",
    Reason.PLACEHOLDER: "The sensor has no value at times; add a second outdoor_temp source.",
    Reason.FROZEN: "The sensor is stuck; add a second outdoor_temp source.",
}


class State(StrEnum):
    """Says how a signal is doing. A problem's code has the name, and tables show the value."""

    OK = "ok"
    NEVER_SEEN = "never seen"
    STALE = "stale"
    REJECTED = "rejected"
    STALLS = "stalls"
    OUT_OF_RANGE = "out of range"


class SignalReport(Struct):
    """Describes one stream's state, last value and counts, with advice if it is not well."""

    signal: str
    source: str
    preset: str | None
    state: State
    value: float | None
    unit: str
    age_s: float | None
    accepted: int
    skipped: dict[str, int]
    advice: str


def signal_reports(
    config: Config,
    pump: Pump,
    streams: Sequence[Stream],
    tallies: Mapping[str, Tally],
    now_s: float,
) -> list[SignalReport]:
    """Return the streams' reports: electricity, then the outdoor temperature, then the rest."""
    large = {
        s.if_large for s in streams if s.proves_large and tallies.get(s.name, Tally()).accepted
    }
    streams = [stream for stream in streams if stream.guess.holds(large)]
    reports: list[SignalReport] = []
    for (preset, _), members in groupby(sorted(streams, key=_kind), key=_kind):
        found = {
            s: _report(s, tallies.get(s.name, Tally()), now_s, config.presets_dir) for s in members
        }
        reports += _relevant(found) if preset else found.values()
    if pump.virtual_meter:
        _mark_out_of_range(reports, virtual_meter_manifest(pump, update_dir(config, "meter")))
    return sorted(
        reports, key=lambda r: (not _is_electric(r.signal), r.signal != units.OUTDOOR_TEMP)
    )


def _mark_out_of_range(reports: list[SignalReport], meter: VirtualMeterManifest | None) -> None:
    """Mark the signals whose latest value the virtual meter cannot work with."""
    for report in reports:
        is_live = report.state == State.OK
        if meter and is_live and not meter.accepts(report.signal, report.value or 0):
            report.state = State.OUT_OF_RANGE
            report.advice = (
                f"It reads {report.value:.3g}, and the virtual meter was trained on "
                f"{meter.range_text(report.signal)}, so these hours are gaps. Correct the source's "
                "`unit` or `scale`, or train a meter on such values."
            )


def _relevant(found: dict[Stream, SignalReport]) -> list[SignalReport]:
    """Return the reports that matter among a preset's streams of one kind.

    A preset lists what any model might send, so its idle alternatives are left out.
    """
    first = next(iter(found))
    sound = {stream: report for stream, report in found.items() if report.state == State.OK}
    lacking = {stream.group for stream in found if stream not in sound and not stream.optional}
    if any(stream.group not in lacking for stream in sound):
        return list(sound.values())
    if not _is_electric(first.signal) and first.signal != units.OUTDOOR_TEMP:
        return []
    heard = {stream for stream, report in found.items() if report.accepted or report.skipped}
    groups = {stream.group for stream in heard} or {first.group}
    return [r for s, r in found.items() if s.group in groups and (s in heard or not s.optional)]


def has_energy(pump: Pump, reports: Sequence[SignalReport]) -> bool:
    """Return whether the pump's energy is measured, or can be estimated.

    A virtual meter can estimate it if it has all of its channels.
    """
    live = {report.signal for report in reports if report.state == State.OK}
    manifest = virtual_meter_manifest(pump)
    return any(map(_is_electric, live)) or bool(manifest and live >= set(manifest.channels))


def no_energy(pump: Pump) -> str:
    """Return what to tell the user where `has_energy` is false."""
    text = "No power, counter or energy is coming in"
    if manifest := virtual_meter_manifest(pump):
        return f"{text}, nor all of {', '.join(manifest.channels)} for its virtual meter."
    return f"{text}."


def zero_reading_sources(reports: Sequence[SignalReport]) -> list[str]:
    """Return the sources whose power is 0 while the pump clearly runs.

    Each is a preset, or the sum of the plain power sources.
    """
    power_kw: dict[str, float] = defaultdict(float)
    for report in reports:
        if report.signal == units.POWER and report.state == State.OK:
            power_kw[report.preset or "the plain power source"] += report.value or 0
    runs = any(kw > RUNNING_KW for kw in power_kw.values())
    return [name for name, kw in power_kw.items() if runs and kw < NO_POWER_KW]


def _is_electric(signal: str) -> bool:
    return signal in units.ELECTRIC_SIGNALS


def _kind(stream: Stream) -> tuple[str, str]:
    return stream.preset or "", units.ENERGY if _is_electric(stream.signal) else stream.signal


def _report(stream: Stream, tally: Tally, now_s: float, presets_dir: str | None) -> SignalReport:
    age_s = max(round(now_s - tally.accepted_s), 0) if tally.accepted else None
    has_cure = stream.preset is not None and _is_electric(stream.signal)
    cure = load_presets(presets_dir)[stream.preset or ""].cure if has_cure else ""
    state, advice = _state_and_advice(stream, tally, now_s, age_s, cure)
    return SignalReport(
        signal=stream.signal,
        source=stream.label,
        preset=stream.preset,
        state=state,
        value=tally.value,
        unit="°C" if units.is_temperature(stream.signal) else _UNITS.get(stream.signal, ""),
        age_s=age_s,
        accepted=tally.accepted,
        skipped=tally.skipped,
        advice=advice.strip(),
    )


def _state_and_advice(
    stream: Stream, tally: Tally, now_s: float, age_s: int | None, preset_cure: str
) -> tuple[State, str]:
    if (
        tally.reason == Reason.CLOCK
        and tally.problem_s - _FAILING_AFTER_S < now_s < tally.accepted_s
    ):
        return State.REJECTED, f"{tally.problem}. {_CURES[Reason.CLOCK]}"
    # One bad payload between good ones is counted, but is nothing to cure.
    if tally.problem and tally.problem_s - tally.accepted_s > _FAILING_AFTER_S:
        cure = _CURES.get(tally.reason, "")
        if tally.reason == Reason.NO_VALUE:
            cure += f" {preset_cure}"
        return State.REJECTED, f"{tally.problem}. {cure}"
    if age_s is None and stream.entity:
        return State.NEVER_SEEN, "Check that Home Assistant has this entity, and a value for it."
    if age_s is None and Reason.RETAINED in tally.skipped:
        return State.NEVER_SEEN, "So far, only a retained value of unknown age has come."
    if age_s is None:
        return (
            State.NEVER_SEEN,
            f"Check the topic, its letter case, and the access rules. {preset_cure}",
        )
    silence_s = MAX_HOLD_S if _is_electric(stream.signal) else _CHANNEL_SILENCE_S
    limit_s = max(stream.hold_s or 0, 2 * stream.interval_s, silence_s)
    if age_s > limit_s and now_s > tally.idle_until_s:
        return State.STALE, "It used to report. Check the device's power and network."
    if 0 <= now_s - tally.stalled_s < _STALL_MEMORY_S:
        return State.STALLS, "It repeats one value for hours; add a second outdoor_temp source."
    return State.OK, ""
