"""Holds which asset of the grid lies below which."""

from collections.abc import Callable, Iterable, Mapping


class Tree:
    """Links feeders, transformers and substations by `feeder_key`. `parents` has no loop."""

    def __init__(self, parents: Mapping[str, str]) -> None:
        self.parents = dict(parents)
        self.children: dict[str, list[str]] = {}
        for key, parent in sorted(parents.items()):
            self.children.setdefault(parent, []).append(key)

    def __contains__(self, key: str) -> bool:
        """Return whether an asset has a parent or a child."""
        return key in self.parents or key in self.children

    def way_up(self, key: str) -> list[str]:
        """Return an asset and then its ancestors, the nearest first."""
        found = [key]
        while found[-1] in self.parents:
            found.append(self.parents[found[-1]])
        return found

    def with_ancestors(self, keys: Iterable[str]) -> list[str]:
        """Return these assets and all above them, each once."""
        found: dict[str, None] = {}
        for key in keys:
            while key not in found:
                found[key] = None
                key = self.parents.get(key, key)
        return list(found)

    def subtree(self, key: str, stop_at: Callable[[str], bool] = lambda _: False) -> list[str]:
        """Return an asset and all below it, each before its children, in the children's order.

        What lies below an asset that passes `stop_at` is left out.
        """
        found, waiting = [], [key]
        while waiting:
            found.append(each := waiting.pop())
            if each in self.children and not stop_at(each):
                waiting += reversed(self.children[each])
        return found
