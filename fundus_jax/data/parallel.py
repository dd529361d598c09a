"""Work on many photographs at once. Threads suffice, as OpenCV and hashlib release the GIL."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib
import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK = 256


def in_chunks(
    work: Callable[[Item], Result], items: Sequence[Item], label: str
) -> Iterator[list[Result]]:
    """Results in order, from all cores. Only one chunk is in memory at a time."""
    with (
        joblib.Parallel(n_jobs=-1, backend="threading", return_as="generator") as parallel,
        tqdm.tqdm(desc=label, total=len(items), unit=" photographs", delay=0.5) as bar,
    ):
        for start in range(0, len(items), CHUNK):
            results = []
            for result in parallel(
                joblib.delayed(work)(item) for item in items[start : start + CHUNK]
            ):
                results.append(result)
                bar.update()
            yield results


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    return [result for chunk in in_chunks(work, items, label) for result in chunk]
