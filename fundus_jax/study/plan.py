"""plan.csv: the models of a study and what each will roughly cost."""

import math
from typing import NamedTuple

import jax
import joblib
import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.study.members import Crop, members
from fundus_jax.study.settings import dataset_name
from fundus_jax.views.crop import window_size


class Cost(NamedTuple):
    """Counted by XLA for one training step on a CPU; tests/test_plan.py holds them to that."""

    parameters: float
    operations_per_pixel: float
    bytes_per_pixel: float


COSTS = {
    "resnet50": Cost(23.6e6, 490e3, 3000),
    "resnet18": Cost(11.2e6, 215e3, 1150),
    "tiny": Cost(22e3, 5.6e3, 380),
}
# Operations a second. Assumed, not measured on the machine at hand.
CPU_CORE_SPEED = 90e9
ACCELERATOR_SPEED = 30e12
# Updating a parameter takes about as long as this many operations of a matrix product.
OPERATIONS_PER_UPDATE = 450


def window(config: ConfigDict, crop: Crop) -> int:
    return window_size(crop.policy, crop.diameter, config.image_size, config.protocol == "sealed")


def step_operations(config: ConfigDict, side: int) -> float:
    cost = COSTS[config.model.name]
    return (
        config.train.batch_size * side**2 * cost.operations_per_pixel
        + OPERATIONS_PER_UPDATE * cost.parameters
    )


def member_bytes(config: ConfigDict, side: int) -> float:
    """Activations, and five copies of the weights: current, best, gradient and two moments."""
    cost = COSTS[config.model.name]
    return config.train.batch_size * side**2 * cost.bytes_per_pixel + 5 * 4 * cost.parameters


def plan_table(config: ConfigDict, photographs: dict[str, int]) -> pd.DataFrame:
    """`photographs` counts the labelled rows for each task."""
    on_cpu = jax.default_backend() == "cpu"
    speed = (
        CPU_CORE_SPEED * joblib.cpu_count()
        if on_cpu
        else ACCELERATOR_SPEED * jax.local_device_count()
    )
    rows, dataset = [], dataset_name(config)
    for member in members(config):
        side = window(config, member.crop)
        # Training on 70%, and validating on 10% at a third of the cost.
        steps = config.train.epochs * math.ceil(
            (0.7 + 0.1 / 3) * photographs[member.task] / config.train.batch_size
        )
        estimates = {
            "minutes": steps * step_operations(config, side) / speed / 60,
            "memory_gb": member_bytes(config, side) / 1e9,
            "disk_gb": 4 * COSTS[config.model.name].parameters / 1e9,
        }
        rounded = {name: float(f"{value:.2g}") for name, value in estimates.items()}
        rows.append({**member.columns(), "dataset": dataset, "input_size": side, **rounded})
    return pd.DataFrame(rows)


def describe(plan: pd.DataFrame, config: ConfigDict, photographs: int) -> str:
    minutes = plan.minutes.sum()
    time = f"{minutes / 60:.0f} hours" if minutes > 120 else f"{math.ceil(minutes)} min"
    disk = plan.disk_gb.sum() + photographs * 3 * config.image_size**2 / 1e9
    return (
        f"{len(plan)} models: {config.model.name} at {config.image_size} px, "
        f"{config.protocol} protocol, "
        f"{config.train.epochs} epochs on {photographs} photographs.\n"
        f"Rough cost on this {jax.default_backend().upper()}: {time}, "
        f"{plan.memory_gb.max():.2g} GB of memory for a model, {disk:.2g} GB of disk."
    )
