"""Words the answers to requests to connect, alike for the terminal, the workbook and the page."""

from collections.abc import Sequence

from heatcast.core.terminal import table
from heatcast.operator.render import wording
from heatcast.operator.render.terminal import printable
from heatcast.operator.views.fleet import Answer


def why(answer: Answer) -> str:
    """Return a sentence on the asset that limits a request, and on what is left of it."""
    name, kw = answer.limited_by, wording.headroom(answer.headroom_kw)
    hidden = f"its data may hide {answer.unaccounted_kw:,.1f} kW"
    if answer.reason == "no_homes_left":
        return f"Every home on {name} already has a pump."
    if kw is None:
        return f"{name} lacks a capacity or its other load."
    if answer.reason == "over":
        return f"{name} would be {-kw:,.1f} kW over its capacity."
    if answer.reason == "in_doubt":
        return f"{name} would have {kw:,.1f} kW left, but {hidden}."
    return (
        f"It leaves {kw:,.1f} kW on {name}{f', where {hidden}' if answer.unaccounted_kw else ''}."
    )


def as_table(answers: Sequence[Answer]) -> str:
    """Return the answers for a terminal."""
    rows = [["request", "feeder", "pump", "fits", ""]]
    for each in answers:
        pump, fits = "typical" if each.is_typical else "described", "yes" if each.fits else "no"
        rows.append(
            list(map(printable, [each.request_id, each.feeder or "", pump, fits, why(each)]))
        )
    return f"Requests in order, each after those before it that fit\n{table(rows)}"
