"""The training stage: every member that is not finished, group by group."""

import collections
import contextlib
import dataclasses
import functools
import json
import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np
import tqdm
from ml_collections import ConfigDict

from fundus_jax import process
from fundus_jax.models.network import Weights
from fundus_jax.study import cost, plan
from fundus_jax.study.experiment import Experiment
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import Member
from fundus_jax.study.settings import dataset_name
from fundus_jax.training import checkpoints, loop
from fundus_jax.training.step import Plateau

BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


def train_members(
    experiments: Mapping[Member, Experiment], weights: Callable[[int], Weights], folder: RunFolder
) -> None:
    """The members are of one task and one network."""
    members, first = list(experiments), next(iter(experiments.values()))
    config, train = first.config, first.config.train
    plateau = Plateau(train.plateau_factor, train.plateau_epochs)
    schedule = loop.Schedule(train.epochs, train.learning_rate, plateau, train.checkpoint_seconds)
    steps = {
        member: train.epochs
        * (train.epoch_steps or math.ceil(len(one.training.photos) / train.batch_size))
        for member, one in experiments.items()
    }
    done = {member: checkpoints.saved_step(folder.model(member.name)) for member in members}
    for member, step in done.items():
        if step:
            print(f"Resuming {member.name} at step {step} of {steps[member]}.")

    @functools.lru_cache(1)
    def course(experiment: Experiment, seed: int) -> loop.Course:
        return experiment.course(weights(seed), seed)

    def kin(member: Member) -> Hashable:
        """Crops of one seed share their batches. Folds cannot, and need only run in step."""
        return steps[member], done[member], None if config.folds else member.seed

    def trainee(member: Member) -> loop.Trainee:
        inputs = {
            "model": config.model.name,
            "image_size": config.image_size,
            "protocol": config.protocol,
        }
        experiment = experiments[member]
        outputs = dataclasses.asdict(experiment.scale)
        notes = {
            "member": json.dumps({**member.columns(), "dataset": dataset_name(config)}),
            "preprocessing": json.dumps(inputs | outputs),
        }
        fed = course(experiment, member.random_seed(config.seed))
        return loop.Trainee(folder.model(member.name), fed, experiment.variant(member.crop), notes)

    # The bar counts arithmetic, as a step on a small window is far quicker than one on a frame.
    work = {
        member: round(cost.step_work(config, plan.window(config, member.crop)))
        for member in members
    }
    total = sum((steps[member] - done[member]) * work[member] for member in members)
    with tqdm.tqdm(
        desc=f"Training {len(members)} {first.task} models",
        total=total,
        bar_format=BAR,
        smoothing=0,
        mininterval=1,
    ) as bar:
        for side, group in first.groups(members, shared=kin):
            with _watching(config, group, side, work[group[0]], bar) as on_step:
                loop.train_group(first.learner(side), list(map(trainee, group)), schedule, on_step)
            if cost.member_bytes(config, side) > 1e9:  # a small model would only lose time
                process.release_memory()


@contextlib.contextmanager
def _watching(
    config: ConfigDict, group: Sequence[Member], side: int, work: int, bar: tqdm.tqdm
) -> Iterator[Callable[[float], None]]:
    """Moves the bar at each step, and leaves the step's time for later plans, even if stopped."""
    moments: collections.deque[float] = collections.deque(maxlen=1000)

    def on_step(loss: float) -> None:
        moments.append(time.perf_counter())
        bar.set_postfix_str(f"{group[0].name}, loss {loss:.3f}", refresh=False)
        bar.update(len(group) * work)

    try:
        yield on_step
    finally:
        # The median leaves out the steps that waited for validation or a checkpoint.
        if len(moments) > 3:
            cost.remember(config, side, float(np.median(np.diff(moments))) / len(group))
