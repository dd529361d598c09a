"""plan.csv: the models of a study and what each will cost."""

import math
from collections.abc import Hashable, Iterator, Mapping

import pandas as pd

from fundus_jax.evaluation.scores import ACROSS_FOLDS
from fundus_jax.report.words import counted
from fundus_jax.runtime import machine
from fundus_jax.runtime.jobs import Share
from fundus_jax.spec import cost
from fundus_jax.spec.crops import Crop
from fundus_jax.spec.members import Member
from fundus_jax.spec.study import Gradients, Occlusion, Study
from fundus_jax.spec.tasks import Task
from fundus_jax.stats import adjusted

COLUMNS = [
    *("model", "task", "policy", "diameter", "seed", "mode", "dataset", "input_size"),
    *("minutes", "memory_gb", "disk_gb", "region", "network", "start", "fold"),
]


def part_of(study: Study, job: Share) -> list[Member]:
    """By the settings alone, so that jobs agree whatever their hardware and whenever they start."""

    def unit(member: Member) -> Hashable:  # frozen members of one view share their features
        return (member.backbone, member.view) if member.frozen else member

    mine = set(job.of({unit(member): cost.step_work(member) for member in study.members}))
    return [member for member in study.members if unit(member) in mine]


def plan_table(study: Study, photographs: Mapping[Task, int], dataset: str) -> pd.DataFrame:
    """`photographs` counts the labelled rows for each task."""
    rows: list[dict[str, object]] = []
    step_seconds = {one.program: cost.step_seconds(one) for one in study.members[::-1]}
    compiled: set[Hashable] = set()
    memory = _device_memory()
    for member in study.members:
        model, count = member.backbone.cost, photographs[member.task]
        if member.frozen:
            is_first = (features := (member.backbone, member.start, member.view)) not in compiled
            compiled.add(features)
            seconds = (
                is_first * cost.feature_seconds(member, count)
                + 0.05
                + cost.STUDY_SECONDS * (not rows)
            )
            rows.append(_row(member, seconds, 1e9 + 12 * model.parameters, is_first * 4e3 * count))
            continue
        reading = cost.reading_seconds(member, count, study.record_size, memory)
        seconds = _steps(study, member, count) * max(step_seconds[member.program], reading)
        seconds += model.member_seconds + (0 if rows else cost.STUDY_SECONDS)
        if (shape := (member.task, member.backbone, member.view.side)) not in compiled:
            compiled.add(shape)
            seconds += model.compile_seconds * (1 + cost.SALIENCY_SHARE * bool(study.attribution))
        rows.append(_row(member, seconds, cost.member_bytes(member), 4 * model.parameters))
    for control in study.controls:
        count = photographs[control.task]
        rows.append(_row(control, 0.25 + count * 2e-4, 256 * count, 20e3))
    return pd.DataFrame(rows).assign(dataset=dataset)[COLUMNS]


def _device_memory() -> float:
    if not machine.accelerators():
        return 0
    from fundus_jax.training import layout  # on a CPU, a plan does not wait for JAX

    return layout.device_memory()


def _row(member: Member, seconds: float, memory: float, disk: float) -> dict[str, object]:
    estimates = {"minutes": seconds / 60, "memory_gb": memory / 1e9, "disk_gb": disk / 1e9}
    rounded = {name: float(f"{value:.2g}") for name, value in estimates.items()}
    return {**member.columns(), "input_size": member.view.side, **rounded}


def _steps(study: Study, member: Member, photographs: int) -> float:
    """A member's training, predictions and maps, counted in training steps."""
    recipe, shares = member.recipe, (study.splits.validation_share, study.splits.test_share)
    training, validation, test = (
        math.ceil(round(share * photographs / recipe.batch_size, 6))
        for share in (1 - sum(shares), *shares)
    )
    views = member.view.test_views * (len(study.crops) if member.crop == Crop() else 1)
    predicted = recipe.epochs * validation + views * (validation + test)
    maps = 0.0
    match study.attribution:
        case Gradients(with_randomised):
            maps = (1 + (with_randomised and member.run == 0)) * test
        case Occlusion(windows, most):  # each model is given an even part of the best one's
            mapped = min(2 * most or photographs, photographs)
            predicted += mapped * windows**2 // recipe.batch_size // len(study.members)
    trained = recipe.epochs * (recipe.epoch_steps or training)
    return trained + cost.PREDICTION_SHARE * predicted + cost.SALIENCY_SHARE * maps


def describe(plan: pd.DataFrame, study: Study, photographs: int) -> str:
    minutes, first = plan.minutes.sum(), study.members[0]
    time = f"{minutes / 60:.0f} hours" if minutes > 120 else f"{math.ceil(minutes)} min"
    disk = plan.disk_gb.sum() + photographs * 3 * study.record_size**2 / 1e9
    basis = "as timed in an earlier run" if cost.timings(first) and not first.frozen else "roughly"
    tested, folds = max(len(study.tested_folds(task)) for task in study.tasks), study.splits.folds
    design = f"tested in {tested} of {folds} folds" if folds > 1 else "one split"
    epochs, steps = first.recipe.epochs, first.recipe.epoch_steps
    length = f"{epochs * steps} steps" if steps else counted(epochs, "epoch")
    length = "frozen," if first.frozen else length
    networks = ", ".join(dict.fromkeys(member.backbone.name for member in study.members))
    controls = f" {len(study.controls)} small models of the outline." if study.controls else ""
    return (
        f"{counted(len(study.members), 'model')}: {networks} at {first.view.side} px, "
        f"{design}, {length} on {photographs} photographs.{controls}\n"
        f"Cost on {machine.hardware()}, {basis}: {time}, "
        f"{plan.memory_gb.max():.2g} GB of memory for a model, {disk:.2g} GB of disk."
    )


def power(study: Study, photos: pd.DataFrame) -> Iterator[str]:
    """What each task's test patients can show."""
    for task in study.tasks:
        labels, folds = (
            photos.groupby("patient")[task.label].max().dropna(),
            study.tested_folds(task),
        )
        share = len(folds) * study.splits.test_share
        if study.splits.folds == 1 and (photos.split != "").any():
            labels, share = labels[labels.index.isin(photos.patient[photos.split == "test"])], 1
        patients, cases = round(share * len(labels)), round(share * labels.sum())
        inflation = ACROSS_FOLDS if len(folds) > 1 else 1
        least = adjusted.detectable(patients, cases if task.is_class else None, inflation)
        figure = "AUC" if task.is_class else "correlation"
        yield f"{task.title}: about {patients} test patients " + (
            "are too few for a verdict, which will be inconclusive."
            if math.isnan(least)
            else f"can show an adjusted {figure} of {least:.2f} or more, four times in five."
        )
