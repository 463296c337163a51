"""Spreads work over the cores, with progress."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    results = Parallel(n_jobs=-1, return_as="generator")(delayed(work)(item) for item in items)
    return list(tqdm(results, desc=label, total=len(items), mininterval=2, leave=False))
