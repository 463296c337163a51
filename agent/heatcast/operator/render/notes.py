"""Words the notes that go with a report, once for every output."""

from collections.abc import Callable
from dataclasses import dataclass

from heatcast.core.plural import first_few
from heatcast.core.timestamps import moment
from heatcast.core.weather_message import Credit
from heatcast.operator.planning.temperatures import WORST_GUESS_C
from heatcast.operator.render import wording
from heatcast.operator.render.scenario import in_worst_spell
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import Report

_OLD_OUTLOOK_HOURS = 24  # by then, several fetches have failed

_MOST_DOUBT_LINES = 30


@dataclass(frozen=True)
class Notes:
    """Holds whole sentences by kind, so that each output can place them. `Text` is a command."""

    doubts: dict[str, list[Feeder]]  # each with the feeders that it holds for, the commonest first
    foreseen: list[str]  # about outlooks and measured hours that set planning peaks
    design: list[str]  # about the design temperature
    week: list[str]
    outlook_age: list[str]
    outlook_is_old: bool
    credits: list[Credit]  # that the weather's providers ask for
    fleet: list[str]  # about the fleet and the operator's tables

    @property
    def weather(self) -> list[str]:
        """Return the outlook's age and the credits, as lines."""
        return [*self.outlook_age, *map(str, self.credits)]

    def doubt_lines(self, feeders_in_all: int) -> list[str]:
        """Return each doubt after the names of its first few feeders."""

        def named(some: list[Feeder]) -> str:
            if len(some) == feeders_in_all > 1:
                return "All feeders"
            return first_few(list(map(wording.name, some)))

        lines = [f"{named(some)}: {doubt}" for doubt, some in self.doubts.items()]
        if (more := len(lines) - _MOST_DOUBT_LINES) > 1:
            lines[-more:] = [f"And {more:,} more. The JSON, the CSV and the page have them all."]
        return lines


def on_report(report: Report) -> Notes:
    """Return a report's notes. A doubt about the whole fleet stands with its feeders, if any."""
    doubts = {doubt.text for feeder in report.feeders[:1] for doubt in feeder.ledger}
    of_fleet = [note for note in report.notes if note not in doubts]
    return on_feeders(report.feeders, [*report.service_problems, *of_fleet])


def on_feeders(feeders: list[Feeder], fleet_notes: list[str] | None = None) -> Notes:
    """Return the notes on some feeders."""
    doubts: dict[str, list[Feeder]] = {}
    for feeder in feeders:
        for doubt in feeder.doubts:
            doubts.setdefault(doubt, []).append(feeder)
    weather = [feeder.weather for feeder in feeders if feeder.weather]
    issues = {(each.age_hours or 0, each.issued_at) for each in weather if each.issued_at}
    return Notes(
        doubts=dict(sorted(doubts.items(), key=lambda each: -len(each[1]))),
        foreseen=_foreseen(feeders) + _measured(feeders),
        design=_for_some(
            feeders,
            wording.rests_on_a_guess,
            "The design temperature is a guess{}, so the planning peak may be too low or too "
            f"high, and a feeder is ok only if it also holds a day {WORST_GUESS_C} °C harsher. "
            "A long climate record, or `heatcast weather`, replaces the guess.",
        ),
        week=_for_some(
            feeders,
            lambda feeder: feeder.week_rests_on == "climate",
            "The week rests on the climate alone{}, so it cannot see a cold snap or a heat wave "
            "coming. `heatcast weather` fetches an outlook, and needs any `--feeders` too.",
        ),
        outlook_age=[_outlook_age(*max(issues), len(issues))] if issues else [],
        outlook_is_old=any(hours >= _OLD_OUTLOOK_HOURS for hours, _ in issues),
        credits=list(dict.fromkeys(credit for each in weather for credit in each.credits)),
        fleet=fleet_notes or [],
    )


def _foreseen(feeders: list[Feeder]) -> list[str]:
    """Return a sentence for each snap that sets planning peaks, with the names of its feeders."""
    names: dict[str, list[str]] = {}
    for feeder in feeders:
        # A snap may be harsher than the spell of two years, but not than that of ten.
        for each in (feeder, in_worst_spell(feeder)):
            if each.peak_set_by == "outlook":
                names.setdefault(wording.worst_spell(each), []).append(wording.name(each))
                break
    return [
        f"The planning peak of {first_few(some)} is set by {snap}, which is harsher than the "
        "design day. It falls back once that has passed."
        for snap, some in names.items()
    ]


def _measured(feeders: list[Feeder]) -> list[str]:
    """Return a sentence that names the feeders whose planning peak a measured hour sets."""
    names = [wording.name(feeder) for feeder in feeders if feeder.peak_set_by == "measured"]
    text = "is set by an hour that was measured, which is higher than the forecast."
    return [f"The planning peak of {first_few(names)} {text}"] if names else []


def _for_some(feeders: list[Feeder], applies: Callable[[Feeder], bool], sentence: str) -> list[str]:
    """Return the sentence, saying for how many feeders it holds, or nothing if for none."""
    count = sum(map(applies, feeders))
    share = "" if count == len(feeders) else f" for {count:,} of {len(feeders):,} feeders"
    return [sentence.format(share)] if count else []


def _outlook_age(hours: float, issued_at: str, outlooks: int) -> str:
    which = "The" if outlooks == 1 else "The oldest"
    text = f"{which} outlook was issued {wording.hours_ago(int(hours))}, at {moment(issued_at)}."
    if hours >= _OLD_OUTLOOK_HOURS:
        text += " Old weather fades to the climate: check `heatcast weather`."
    return text
