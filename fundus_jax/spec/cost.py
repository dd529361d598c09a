"""What a member's training step costs in time and memory on this machine."""

import contextlib
import math
from pathlib import Path

from fundus_jax.errors import LESS_MEMORY, InputError
from fundus_jax.runtime import machine
from fundus_jax.runtime.cache import cache_folder
from fundus_jax.runtime.files import replacing
from fundus_jax.spec.members import Member

STUDY_SECONDS = 15  # imports, statistics and the report
PREDICTION_SHARE, SALIENCY_SHARE = 0.3, 0.6  # of a training step's work
ACCELERATOR_SPEED = 40e12  # work a second; assumed until a study has been timed on the device
READING_SPEED = 1.1e9  # bytes of records a second that a host reads and stacks
RESIDENT_SHARE = 0.5  # of an accelerator's memory, for the records and the largest member


def step_work(member: Member, side: int = 0) -> float:
    cost, pixels = member.backbone.cost, (side or member.view.side) ** 2
    return member.recipe.batch_size * pixels * cost.work_per_pixel + cost.work_per_step


def activation_bytes(member: Member) -> float:
    cost = member.backbone.cost
    per_pixel = cost.bytes_per_pixel * (cost.accelerator_share if machine.accelerators() else 1)
    return member.recipe.batch_size * member.view.side**2 * per_pixel


def state_bytes(member: Member) -> float:
    """Five copies of the weights: current, best, gradient and two moments."""
    return 5 * 4 * member.backbone.cost.parameters


def member_bytes(member: Member) -> float:
    return activation_bytes(member) + state_bytes(member)


def group_bytes(member: Member) -> float:
    """Of the smallest group that it can train in."""
    return max(1, member.recipe.members_per_device) * member_bytes(member)


def stays(size: float, member: Member, memory: float) -> bool:
    """Whether records of this size can stay on an accelerator while the member trains there."""
    return size + group_bytes(member) < RESIDENT_SHARE * memory


def reading_seconds(member: Member, photographs: int, record_size: int, memory: float) -> float:
    """For one batch, if an accelerator of this memory must wait for it. No step is quicker."""
    if not memory or stays(photographs * 3 * member.view.side**2, member, memory):
        return 0
    return member.recipe.batch_size * 3 * record_size**2 / READING_SPEED


def check_memory(member: Member) -> None:
    """Out of main memory, Linux ends a process without a word, so it is told beforehand."""
    needed = 1.15 * group_bytes(member) + 0.9e9  # just under the peaks measured for both ResNets
    if not machine.accelerators() and needed > machine.memory():
        raise InputError(
            f"Training {member.backbone.name} needs over {needed / 1e9:.1f} GB of memory, and this "
            f"machine or job has {machine.memory() / 1e9:.1f} GB. {LESS_MEMORY}"
        )


def step_seconds(member: Member) -> float:
    """One member's share of a step, scaled from the nearest size that was timed here."""
    if timed := timings(member):
        nearest = min(timed, key=lambda side: abs(math.log(side / member.view.side)))
        return timed[nearest] * step_work(member) / step_work(member, nearest)
    speed = ACCELERATOR_SPEED * len(machine.accelerators()) or _product_speed()
    return step_work(member) / speed


def feature_seconds(member: Member, photographs: int) -> float:
    """Of one pass of a frozen network. A transformer skips what is hidden."""
    pixels = member.view.side**2 * 1.0
    if member.backbone.transformer:
        pixels *= 0.85 - 0.7 * (member.crop.policy == "onh") * (member.crop.diameter / 100) ** 2
    speed = ACCELERATOR_SPEED * len(machine.accelerators()) or _product_speed()
    return 1 + photographs * pixels * PREDICTION_SHARE * member.backbone.cost.work_per_pixel / speed


def timings(member: Member) -> dict[int, float]:
    """For each size of input, the seconds that such a member's step took in an earlier run."""
    files = _timings_folder(member).glob("*px.txt")
    stored = {int(file.name.removesuffix("px.txt")): _load(file) for file in files}
    return {side: seconds for side, seconds in stored.items() if seconds}


def remember(member: Member, seconds: float) -> None:
    _store(_timings_folder(member) / f"{member.view.side}px.txt", seconds)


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


def _timings_folder(member: Member) -> Path:
    return _machine_folder() / f"{member.backbone.name}, batch {member.recipe.batch_size}"


def _machine_folder() -> Path:
    return cache_folder() / "timings" / machine.hardware()
