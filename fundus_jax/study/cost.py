"""What a training step costs in time and memory on this machine."""

import contextlib
import functools
import json
import math
import timeit
from pathlib import Path
from typing import NamedTuple

import jax
import joblib
import numpy as np
from ml_collections import ConfigDict

from fundus_jax import machine
from fundus_jax.files import replacing


class Cost(NamedTuple):
    """Work is in the operations that a large matrix product does in the same time on a CPU."""

    parameters: float
    work_per_pixel: float
    work_per_step: float
    compile_seconds: float
    bytes_per_pixel: float


# tests/test_plan.py holds parameters and bytes to XLA's counts; benchmarks/plan.py checks the work.
COSTS = {
    "resnet50": Cost(23.6e6, 760e3, 14e9, 12, 1700),
    "resnet18": Cost(11.2e6, 260e3, 8e9, 6, 470),
    "tiny": Cost(22e3, 50e3, 0.4e9, 3, 250),
}
PREDICTION_SHARE = 0.3  # of a training step's work
ACCELERATOR_SPEED = 40e12  # work a second; assumed until a study has been timed on the device


def step_work(config: ConfigDict, side: int) -> float:
    cost = COSTS[config.model.name]
    return config.train.batch_size * side**2 * cost.work_per_pixel + cost.work_per_step


def member_bytes(config: ConfigDict, side: int) -> float:
    """Activations, and five copies of the weights: current, best, gradient and two moments."""
    cost = COSTS[config.model.name]
    return config.train.batch_size * side**2 * cost.bytes_per_pixel + 5 * 4 * cost.parameters


def step_seconds(config: ConfigDict, side: int) -> float:
    """One member's share of a step, scaled from the nearest size that was timed here."""
    if timed := timings(config):
        nearest = min(timed, key=lambda other: abs(math.log(other / side)))
        return timed[nearest] * step_work(config, side) / step_work(config, nearest)
    on_cpu = jax.default_backend() == "cpu"
    speed = product_speed() if on_cpu else ACCELERATOR_SPEED * jax.local_device_count()
    return step_work(config, side) / speed


@functools.cache
def product_speed() -> float:
    """Operations a second of a large float32 matrix product on the CPU."""
    side = 1024
    matrix = jax.device_put(np.ones((side, side), np.float32), jax.local_devices(backend="cpu")[0])
    runs = timeit.repeat(lambda: (matrix @ matrix).block_until_ready(), number=1, repeat=12)
    return 2 * side**3 / min(runs)


def timings(config: ConfigDict) -> dict[int, float]:
    """For each size of input, the seconds that a member's step took in an earlier run."""
    files = _timings_folder(config).glob("*px.json")
    return {int(file.name.removesuffix("px.json")): json.loads(file.read_text()) for file in files}


def remember(config: ConfigDict, side: int, seconds: float) -> None:
    with (
        contextlib.suppress(OSError),  # an estimate is no reason to stop a study
        replacing(_timings_folder(config) / f"{side}px.json") as scratch,
    ):
        scratch.write_text(json.dumps(seconds))


def _timings_folder(config: ConfigDict) -> Path:
    devices = jax.local_devices()
    hardware = f"{len(devices)} {devices[0].device_kind}, {joblib.cpu_count()} cores"
    step = f"{config.model.name}, batch {config.train.batch_size}"
    return machine.cache() / "timings" / hardware / step
