"""plan.csv: the models of a study and what each will cost."""

import math

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.study import cost, machine
from fundus_jax.study.members import Crop, Member, crops, members
from fundus_jax.study.settings import dataset_name
from fundus_jax.views.window import window_size


def window(config: ConfigDict, crop: Crop) -> int:
    return window_size(crop.policy, crop.diameter, config.image_size, config.protocol == "sealed")


def plan_table(config: ConfigDict, photographs: dict[str, int]) -> pd.DataFrame:
    """`photographs` counts the labelled rows for each task."""
    rows: list[dict[str, object]] = []
    model, compiled = cost.COSTS[config.model.name], set()
    for member in members(config):
        side = window(config, member.crop)
        seconds = _steps(config, member, photographs[member.task]) * cost.step_seconds(config, side)
        seconds += model.member_seconds + (0 if rows else cost.STUDY_SECONDS)
        if (member.task, side) not in compiled:
            compiled.add((member.task, side))
            seconds += model.compile_seconds
        estimates = {
            "minutes": seconds / 60,
            "memory_gb": cost.member_bytes(config, side) / 1e9,
            "disk_gb": 4 * model.parameters / 1e9,
        }
        rounded = {name: float(f"{value:.2g}") for name, value in estimates.items()}
        rows.append(
            {**member.columns(), "dataset": dataset_name(config), "input_size": side, **rounded}
        )
    return pd.DataFrame(rows)


def _steps(config: ConfigDict, member: Member, photographs: int) -> float:
    """A member's training and predictions, counted in training steps, for a 70/10/20 split."""
    training, validation, held_out = (
        math.ceil(share * photographs / config.train.batch_size) for share in (0.7, 0.1, 0.3)
    )
    masks = len(crops(config)) if member.crop == Crop() else 1
    predicted = config.train.epochs * validation + masks * held_out
    return config.train.epochs * training + cost.PREDICTION_SHARE * predicted


def describe(plan: pd.DataFrame, config: ConfigDict, photographs: int) -> str:
    minutes = plan.minutes.sum()
    time = f"{minutes / 60:.0f} hours" if minutes > 120 else f"{math.ceil(minutes)} min"
    disk = plan.disk_gb.sum() + photographs * 3 * config.image_size**2 / 1e9
    basis = "as timed in an earlier run" if cost.timings(config) else "roughly"
    return (
        f"{len(plan)} models: {config.model.name} at {config.image_size} px, "
        f"{config.protocol} protocol, "
        f"{config.train.epochs} epochs on {photographs} photographs.\n"
        f"Cost on {machine.hardware()}, {basis}: {time}, "
        f"{plan.memory_gb.max():.2g} GB of memory for a model, {disk:.2g} GB of disk."
    )
