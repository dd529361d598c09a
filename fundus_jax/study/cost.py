"""What a training step costs in time and memory on this machine."""

import contextlib
import math
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from fundus_jax.cache import cache_folder
from fundus_jax.errors import LESS_MEMORY, InputError
from fundus_jax.files import replacing
from fundus_jax.study import machine


class Cost(NamedTuple):
    """Work is in the operations that a large matrix product does in the same time on a CPU."""

    parameters: float
    work_per_pixel: float
    work_per_step: float
    compile_seconds: float  # for each size of input, with an empty cache
    member_seconds: float  # to set a member up, and to save and load its weights
    bytes_per_pixel: float


# tests/test_plan.py holds parameters and bytes to XLA's counts; the benchmarks check the work.
COSTS = {
    "resnet50": Cost(23.6e6, 710e3, 14e9, 18, 3, 1900),
    "resnet18": Cost(11.2e6, 300e3, 8e9, 9, 1.5, 470),
    "vgg16": Cost(134e6, 1300e3, 180e9, 12, 10, 1900),
    "inception_v3": Cost(21.8e6, 500e3, 14e9, 35, 3, 1000),
    "tiny": Cost(22e3, 70e3, 0.5e9, 5, 0.2, 250),
}
STUDY_SECONDS = 15  # imports, statistics and the report
PREDICTION_SHARE, SALIENCY_SHARE = 0.3, 0.6  # of a training step's work
ACCELERATOR_SPEED = 40e12  # work a second; assumed until a study has been timed on the device


def step_work(config: ConfigDict, side: int) -> float:
    cost = COSTS[config.model.name]
    return config.train.batch_size * side**2 * cost.work_per_pixel + cost.work_per_step


def activation_bytes(config: ConfigDict, side: int) -> float:
    return config.train.batch_size * side**2 * COSTS[config.model.name].bytes_per_pixel


def state_bytes(config: ConfigDict) -> float:
    """Five copies of the weights: current, best, gradient and two moments."""
    return 5 * 4 * COSTS[config.model.name].parameters


def member_bytes(config: ConfigDict, side: int) -> float:
    return activation_bytes(config, side) + state_bytes(config)


def check_memory(config: ConfigDict, side: int) -> None:
    """Out of main memory, Linux ends a process without a word, so it is told beforehand."""
    group = max(1, config.train.members_per_device) * member_bytes(config, side)
    needed = 1.15 * group + 0.9e9  # just under the peaks measured for both ResNets
    if not machine.accelerators() and needed > machine.memory():
        raise InputError(
            f"Training {config.model.name} needs over {needed / 1e9:.1f} GB of memory, and this "
            f"machine or job has {machine.memory() / 1e9:.1f} GB. {LESS_MEMORY}"
        )


def outline_control(photographs: int) -> tuple[int, float, float, float]:
    """Its input's side, its seconds, and its bytes of memory and of disk."""
    return 8, 0.25 + photographs * 2e-4, 256 * photographs, 20e3


def step_seconds(config: ConfigDict, side: int) -> float:
    """One member's share of a step, scaled from the nearest size that was timed here."""
    if timed := timings(config):
        nearest = min(timed, key=lambda other: abs(math.log(other / side)))
        return timed[nearest] * step_work(config, side) / step_work(config, nearest)
    speed = ACCELERATOR_SPEED * len(machine.accelerators()) or _product_speed()
    return step_work(config, side) / speed


def timings(config: ConfigDict) -> dict[int, float]:
    """For each size of input, the seconds that a member's step took in an earlier run."""
    files = _timings_folder(config).glob("*px.txt")
    stored = {int(file.name.removesuffix("px.txt")): _load(file) for file in files}
    return {side: seconds for side, seconds in stored.items() if seconds}


def remember(config: ConfigDict, side: int, seconds: float) -> None:
    _store(_timings_folder(config) / f"{side}px.txt", seconds)


def _product_speed() -> float:
    file = _machine_folder() / "product_speed.txt"
    if not (speed := _load(file)):
        _store(file, speed := machine.product_speed())
    return speed


# An estimate is no reason to stop a study, so a cache that cannot be used is passed over.
def _load(file: Path) -> float | None:
    with contextlib.suppress(OSError, ValueError):
        return float(file.read_text())
    return None


def _store(file: Path, figure: float) -> None:
    with contextlib.suppress(OSError), replacing(file) as scratch:
        scratch.write_text(str(figure))


def _timings_folder(config: ConfigDict) -> Path:
    return _machine_folder() / f"{config.model.name}, batch {config.train.batch_size}"


def _machine_folder() -> Path:
    return cache_folder() / "timings" / machine.hardware()
