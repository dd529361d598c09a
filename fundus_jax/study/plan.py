"""plan.csv: the models of a study and what each will cost."""

import math

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.report.words import counted
from fundus_jax.shares import Share
from fundus_jax.study import cost, machine
from fundus_jax.study.members import Member, members, outline_controls
from fundus_jax.study.settings import dataset_name, record_size
from fundus_jax.views.policies import Crop, crops
from fundus_jax.views.window import window_size

COLUMNS = [
    *("model", "task", "policy", "diameter", "seed", "mode", "dataset", "input_size"),
    *("minutes", "memory_gb", "disk_gb", "region"),
]


def window(config: ConfigDict, crop: Crop) -> int:
    sealed = config.protocol == "sealed"
    return window_size(crop.keeps_inside, crop.diameter, config.image_size, sealed)


def step_work(config: ConfigDict, member: Member) -> float:
    return cost.step_work(member.settings(config), window(config, member.crop))


def part_of(config: ConfigDict, job: Share) -> list[Member]:
    """By the settings alone, so that jobs agree whatever their hardware and whenever they start."""
    return job.of({member: step_work(config, member) for member in members(config)})


def plan_table(config: ConfigDict, photographs: dict[str, int]) -> pd.DataFrame:
    """`photographs` counts the labelled rows for each task."""
    rows: list[dict[str, object]] = []
    compiled, step_seconds = set(), {}
    for member in members(config):
        own, side = member.settings(config), window(config, member.crop)
        model, shape = cost.COSTS[own.model.name], (own.model.name, side)
        if shape not in step_seconds:
            step_seconds[shape] = cost.step_seconds(own, side)
        steps = _fold_steps if config.folds else _steps
        seconds = steps(config, member, photographs[member.task]) * step_seconds[shape]
        seconds += model.member_seconds + (0 if rows else cost.STUDY_SECONDS)
        if (member.task, shape) not in compiled:
            compiled.add((member.task, shape))
            seconds += model.compile_seconds * (1 + cost.SALIENCY_SHARE * config.saliency)
        rows.append(_row(member, side, seconds, cost.member_bytes(own, side), 4 * model.parameters))
    for control in outline_controls(config):
        rows.append(_row(control, *cost.outline_control(photographs[control.task])))
    table = pd.DataFrame(rows).assign(dataset=dataset_name(config))
    return table[[*COLUMNS, *table.columns.drop(COLUMNS)]]


def _row(
    member: Member, side: int, seconds: float, memory: float, disk: float
) -> dict[str, object]:
    estimates = {"minutes": seconds / 60, "memory_gb": memory / 1e9, "disk_gb": disk / 1e9}
    rounded = {name: float(f"{value:.2g}") for name, value in estimates.items()}
    return {**member.columns(), "input_size": side, **rounded}


def _steps(config: ConfigDict, member: Member, photographs: int) -> float:
    """A member's training and predictions, counted in training steps, for a 70/10/20 split."""
    training, validation, test = (
        math.ceil(share * photographs / config.train.batch_size) for share in (0.7, 0.1, 0.2)
    )
    masks = len(crops(config)) if member.crop == Crop() else 1
    predicted = config.train.epochs * validation + masks * (validation + test)
    maps = config.saliency * (1 + (config.controls and member.seed == 0)) * test
    trained = config.train.epochs * (config.train.epoch_steps or training)
    return trained + cost.PREDICTION_SHARE * predicted + cost.SALIENCY_SHARE * maps


def _fold_steps(config: ConfigDict, member: Member, photographs: int) -> float:
    """Each model is given an even part of the best one's occlusion maps."""
    train, occlusion, batches = (
        config.train,
        config.occlusion,
        photographs / config.train.batch_size,
    )
    validation, test = math.ceil(0.05 * batches), math.ceil(batches / config.folds)
    mapped = min(2 * occlusion.photographs or photographs, photographs) * config.saliency
    occluded = mapped * occlusion.windows**2 / train.batch_size / len(members(config))
    predicted = train.epochs * validation + config.test_views * (validation + test) + occluded
    trained = train.epochs * (train.epoch_steps or max(1, batches - validation - test))
    return trained + cost.PREDICTION_SHARE * predicted


def describe(plan: pd.DataFrame, config: ConfigDict, photographs: int) -> str:
    minutes = plan.minutes.sum()
    time = f"{minutes / 60:.0f} hours" if minutes > 120 else f"{math.ceil(minutes)} min"
    disk = plan.disk_gb.sum() + photographs * 3 * record_size(config) ** 2 / 1e9
    is_timed = cost.timings(members(config)[0].settings(config))
    basis = "as timed in an earlier run" if is_timed else "roughly"
    design = f"{config.folds} folds" if config.folds else f"{config.protocol} protocol"
    epochs, steps = config.train.epochs, config.train.epoch_steps
    length = f"{epochs * steps} steps" if steps else counted(epochs, "epoch")
    models = (plan["mode"] == "retrain").sum()
    controls = f" {len(plan) - models} small controls." if config.controls else ""
    return (
        f"{counted(models, 'model')}: {config.model.name} at {config.image_size} px, "
        f"{design}, {length} on {photographs} photographs.{controls}\n"
        f"Cost on {machine.hardware()}, {basis}: {time}, "
        f"{plan.memory_gb.max():.2g} GB of memory for a model, {disk:.2g} GB of disk."
    )
