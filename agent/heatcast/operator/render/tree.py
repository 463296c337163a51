"""Lays a report's feeders out as a tree, and finds the assets that cause their verdicts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from heatcast.operator.views.feeder import Feeder

_DEEPEST_INDENT = 6  # so that a very deep tree still fits a line


class TreeRow(NamedTuple):
    """Holds one line of a tree."""

    feeder: Feeder
    indent: int = 0
    left_out: int = 0  # how many of its children have no line


def has_levels(feeders: Sequence[Feeder]) -> bool:
    """Return whether any of the feeders has a parent."""
    return any(feeder.parent for feeder in feeders)


def tops(feeders: Sequence[Feeder]) -> list[Feeder]:
    """Return those without a parent. Each pump counts in exactly one of them."""
    return [feeder for feeder in feeders if not feeder.parent]


def own_counts(feeders: Sequence[Feeder], field: str) -> list[tuple[Feeder, int]]:
    """Return the assets that have pumps of some kind, each with their count less its children's."""
    below: Counter[str | None] = Counter()
    for feeder in feeders:
        if feeder.parent:
            below[feeder.parent] += getattr(feeder, field)
    counts = ((feeder, getattr(feeder, field) - below[feeder.feeder]) for feeder in feeders)
    return [(feeder, count) for feeder, count in counts if count > 0]


def overloaded(feeders: Sequence[Feeder]) -> list[Feeder]:
    """Return those that are over by themselves, the largest overload first."""
    over = (feeder for feeder in feeders if feeder.own_verdict == "over")
    return sorted(over, key=lambda feeder: feeder.headroom_kw or 0)


def limited_by_each(feeders: Sequence[Feeder]) -> Counter[str | None]:
    """Count the feeders that are over only because of an asset above them, by its name."""
    return Counter(
        each.limited_by for each in feeders if each.verdict == "over" != each.own_verdict
    )


def flat_rows(feeders: Sequence[Feeder]) -> list[TreeRow]:
    """Return a line for each of the feeders, in their order."""
    return list(map(TreeRow, feeders))


def rows(ranked: Sequence[Feeder], most: int | None = None) -> list[TreeRow]:
    """Return each asset before its children. Branches are in the order of their first in `ranked`.

    If there are more than `most`, only the tops and the ways down to a cause have a line.
    """
    by_name = {feeder.feeder: feeder for feeder in ranked}
    above = {each.feeder: each.parent for each in ranked if each.parent and each.parent in by_name}
    counts = Counter(above.values())
    is_cut = most is not None and len(ranked) > most
    children: dict[str | None, list[Feeder]] = defaultdict(list)  # the tops are at None
    placed: set[str | None] = set()
    for feeder in ranked:
        name = feeder.feeder
        if is_cut and name in above and not _is_cause(feeder, name in counts):
            continue
        while name not in placed:
            placed.add(name)
            children[above.get(name)].append(by_name[name])
            name = above.get(name, name)
    found, waiting = [], [(top, 0) for top in reversed(children[None])]
    while waiting:
        feeder, level = waiting.pop()
        below = children[feeder.feeder] if feeder.feeder else []
        left_out = counts[feeder.feeder or ""] - len(below)
        found.append(TreeRow(feeder, min(level, _DEEPEST_INDENT), left_out))
        waiting += [(child, level + 1) for child in reversed(below)]
    return found


def _is_cause(feeder: Feeder, has_children: bool) -> bool:
    """Return whether an asset needs a look. Many grids rate only their transformers."""
    is_unrated_feeder = feeder.capacity_kw is None and not has_children
    return feeder.own_verdict != "ok" and not is_unrated_feeder
