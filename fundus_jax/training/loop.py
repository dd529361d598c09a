"""The epochs of one group: steps, validation, curves, checkpoints and the best weights."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import tensorboardX
from jaxtyping import PyTree

from fundus_jax.errors import InputError
from fundus_jax.models.network import Weights, save_weights
from fundus_jax.training import checkpoints
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.step import (
    HISTORY,
    Batch,
    Learner,
    Plateau,
    State,
    end_epoch,
    initial_state,
)

WEIGHTS_FILE = "weights.safetensors"


class Batches(Protocol):
    @property
    def count(self) -> int: ...
    @property
    def steps_per_epoch(self) -> int: ...
    def in_order(self) -> Iterable[Batch]: ...
    def shuffled(self, seed: int, first_step: int, last_step: int) -> Iterable[Batch]: ...


@dataclasses.dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    plateau: Plateau
    checkpoint_seconds: float


@dataclasses.dataclass(frozen=True, eq=False)
class Course:
    """Where a member starts and what it is fed. Members on one course share each loaded batch."""

    weights: Weights
    seed: int
    training: Batches
    validation: Batches


@dataclasses.dataclass(frozen=True)
class Trainee:
    folder: Path
    course: Course
    variant: PyTree
    notes: Mapping[str, str]  # stored with its weights


def is_trained(folder: Path) -> bool:
    return (folder / WEIGHTS_FILE).exists()


def train_group(
    learner: Learner,
    trainees: Sequence[Trainee],
    schedule: Schedule,
    on_step: Callable[[float], object],
) -> None:
    """Trains members that stand at the same step, and whose epochs are equally long."""
    first_step = checkpoints.saved_step(trainees[0].folder)
    ensemble, courses = Ensemble(len(trainees)), [trainee.course for trainee in trainees]
    own_batches = len(set(courses)) > 1

    def starting_state(trainee: Trainee) -> State:
        weights, seed = trainee.course.weights, trainee.course.seed
        state = initial_state(
            weights, trainee.variant, seed, schedule.learning_rate, schedule.epochs
        )
        return checkpoints.restore(trainee.folder, first_step, state) if first_step else state

    def stream(course: Course) -> Iterable[Batch]:
        return course.training.shuffled(course.seed, first_step, schedule.epochs * steps)

    state = ensemble.stack([starting_state(trainee) for trainee in trainees])
    take_step = ensemble.stepper(learner, own_batches)
    close_epoch = ensemble.lift(end_epoch, schedule.plateau, donate=True)
    steps = courses[0].training.steps_per_epoch
    batches = (
        map(ensemble.stack, zip(*map(stream, courses), strict=True))
        if own_batches
        else stream(courses[0])
    )
    saved_at, previous_losses = time.monotonic(), jnp.zeros(1)

    with contextlib.ExitStack() as stack:
        writers = [
            stack.enter_context(
                tensorboardX.SummaryWriter(str(trainee.folder), purge_step=first_step // steps + 1)
            )
            for trainee in trainees
        ]
        for step, batch in enumerate(batches, start=first_step + 1):
            state, losses = take_step(state, batch, step)
            # Waiting for the step before this one keeps the device busy and the queue short.
            on_step(float(np.mean(jax.device_get(previous_losses))))
            previous_losses = losses

            if step % steps == 0:
                epoch = step // steps - 1
                found = _validate(learner, ensemble, (state.weights, state.variant), courses)
                state = state._replace(validation_loss=ensemble.stack(found))
                state = close_epoch(state, epoch, steps)
                for writer, history in zip(writers, ensemble.unstack(state.history), strict=True):
                    for name, value in zip(HISTORY, history[epoch], strict=True):
                        writer.add_scalar(name, value, epoch + 1)

            if time.monotonic() - saved_at >= schedule.checkpoint_seconds:
                for trainee, member_state in zip(trainees, ensemble.unstack(state), strict=True):
                    checkpoints.save(trainee.folder, step, member_state)
                saved_at = time.monotonic()

    results = ensemble.unstack((state.best_weights, state.best_loss, state.history))
    for trainee, (best_weights, best_loss, history) in zip(trainees, results, strict=True):
        if not np.isfinite(best_loss):
            raise InputError(
                f"{trainee.folder.name} never had a finite validation loss. "
                "Lower train.learning_rate, in another --workdir."
            )
        epochs = pd.RangeIndex(1, schedule.epochs + 1, name="epoch")
        pd.DataFrame(history, epochs, HISTORY).to_csv(trainee.folder / "history.csv")
        save_weights(best_weights, trainee.folder / WEIGHTS_FILE, trainee.notes)
        checkpoints.remove(trainee.folder)


def _validate(
    learner: Learner, ensemble: Ensemble, members: PyTree, courses: Sequence[Course]
) -> list[np.floating]:
    """Each member's mean loss."""
    if len(set(courses)) > 1:  # their validation sets differ in size
        alone = Ensemble(1)
        return [
            _validate(learner, alone, alone.stack([member]), [course])[0]
            for member, course in zip(ensemble.unstack(members), courses, strict=True)
        ]
    validation = courses[0].validation
    _, losses = ensemble.predict(learner, members, validation.in_order(), validation.count)
    return list(losses.mean(axis=1))
