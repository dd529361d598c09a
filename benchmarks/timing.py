"""Running the sides of a comparison in turn, so that a machine's slow spells hit them alike."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fundus_jax.runtime import process

# Every side gets our allocator.
ENVIRONMENT = {
    **process.THREADS,
    "GLIBC_TUNABLES": process.tunables(),
}
Figures = Sequence[float]
# Takes a request's fields. Returns a function that does some work and counts it.
Job = Callable[..., Callable[[], float]]


class Side:
    """A module's `serve` in a process of its own, which waits while another side is timed."""

    def __init__(self, module: str, python: str = sys.executable, **request: Any):
        self._process = subprocess.Popen(
            [python, "-m", f"benchmarks.{module}", json.dumps(request)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ENVIRONMENT,
        )
        self._ask()

    def rate(self) -> float:
        self._ask()
        return self.answer()

    def _ask(self) -> None:
        print(file=self._process.stdin, flush=True)

    def answer(self) -> float:
        return float(self._process.stdout.readline() or sys.exit("A side failed; see above."))

    def close(self) -> None:
        self._process.communicate()


def serve(jobs: Mapping[str, Job]) -> None:
    """For each line of input, works for a second or more and prints the count a second.

    A request's `clock` names another function of `time`, such as `process_time`.
    """
    request = json.loads(sys.argv[1])
    clock = getattr(time, request.pop("clock", "perf_counter"))
    work = jobs[request.pop("job")](**request)
    for _ in sys.stdin:
        work()  # a virtual machine takes back an idle process's free memory
        start, count = clock(), 0.0
        while (elapsed := clock() - start) < 1:
            count += work()
        print(count / elapsed, flush=True)


def race(sides: Sequence[Side], rounds: int) -> list[Figures]:
    try:
        for side in sides:  # they compile and warm up side by side
            side.answer()
        return in_turn([side.rate for side in sides], rounds)
    finally:
        for side in sides:
            side.close()


def in_turn(measures: Sequence[Callable[[], float]], rounds: int) -> list[Figures]:
    return list(zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True))


class Usage(NamedTuple):
    seconds: float
    peak_gb: float


def run(command: Sequence[object], **environment: str) -> Usage:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    unit = 1 if sys.platform == "darwin" else 1024
    return Usage(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9)


def study(
    command: str, workdir: Path, settings: Mapping[str, object], words: str = "glaucoma"
) -> list[str]:
    """The command line that a user would type."""
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    config = [f"--config=configs/roar.py:{words}", f"--workdir={workdir}"]
    return [sys.executable, "-m", "fundus_jax.main", command, *config, *flags]


def spread(figures: Figures) -> str:
    low, middle, high = (
        f"{float(f'{pick(figures):.3g}'):g}" for pick in (min, statistics.median, max)
    )
    return f"{middle} ({low} to {high})"


def ratio(over: Figures, under: Figures) -> str:
    """Round by round, as a slow spell cancels within one."""
    return spread([one / other for one, other in zip(over, under, strict=True)])


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
