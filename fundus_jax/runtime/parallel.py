"""Work on many photographs at once. Threads suffice, as OpenCV, JAX and hashlib release the GIL."""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib
import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 48  # items; enough that one slow file leaves no core idle


def in_order(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
    """Results from all cores, which run only a little ahead of the reader, to bound memory."""
    cores = joblib.cpu_count()  # unlike os.cpu_count, it knows of a job's or container's limits
    pending: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(cores) as pool:
        for item in tqdm.tqdm(items, label, unit=" photographs", delay=0.5):
            pending.append(pool.submit(work, item))
            if len(pending) > AHEAD + 2 * cores:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    return list(in_order(work, items, label))


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Another thread makes each item, none of which is None, while the one before it is used."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
