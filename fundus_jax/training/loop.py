"""The epochs of one group: steps, validation, checkpoints and the best weights."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from fundus_jax.errors import Stopped
from fundus_jax.models.network import Weights
from fundus_jax.runtime import hosts, signals
from fundus_jax.training import checkpoints, outcome
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.resident import Resident
from fundus_jax.training.step import (
    Batch,
    Learner,
    Plateau,
    State,
    end_epoch,
    initial_state,
    predict_step,
)

TIMED_STEPS = 20


class Batches(Protocol):
    @property
    def count(self) -> int: ...
    @property
    def steps_per_epoch(self) -> int: ...
    @property
    def steps_per_pass(self) -> int: ...
    @property
    def resident(self) -> Resident | None: ...
    def in_order(self, steps: int) -> Iterable[Batch]: ...
    def shuffled(self, seed: int, first_step: int, last_step: int) -> Iterable[Batch]: ...


@dataclasses.dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    plateau: Plateau
    checkpoint_seconds: float | None  # None if seconds of training are not worth saving


@dataclasses.dataclass(frozen=True)
class Trainee:
    """Where a member starts and what it is fed."""

    folder: Path
    weights: Weights
    seed: int
    training: Batches
    validation: Batches
    variant: PyTree = None
    notes: Mapping[str, str] = dataclasses.field(default_factory=dict)  # stored with its weights

    @property
    def stream(self) -> tuple[Batches, int]:
        """Members that agree on it share each loaded batch."""
        return self.training, self.seed


def train_group(
    learner: Learner,
    trainees: Sequence[Trainee],
    schedule: Schedule,
    on_step: Callable[[float], object],
    first_step: int = 0,
    ensemble: Ensemble | None = None,
) -> None:
    """Trains members that have `first_step` steps behind them, and equally long epochs."""
    group = ensemble or Ensemble(len(trainees))
    steps = trainees[0].training.steps_per_epoch
    last_step, saves = schedule.epochs * steps, schedule.checkpoint_seconds is not None

    def written(trees: Iterable[tuple[int, PyTree]]) -> list[tuple[Trainee, PyTree]]:
        """Nothing is written over a finished member."""
        pairs = ((trainees[number], tree) for number, tree in trees)
        return [(one, tree) for one, tree in pairs if not outcome.has_ended(one.folder)]

    def led(trees: Sequence[PyTree]) -> list[tuple[Trainee, PyTree]]:
        """The leader writes the results of all hosts."""
        return written(enumerate(trees)) if hosts.is_leader() else []

    def await_saves() -> None:
        saver.wait()
        group.poll(None)

    state = group.stack(trainees, functools.partial(_starting_state, learner, schedule, first_step))
    take_step = _stepper(group, learner, trainees)
    close_epoch = group.lift(end_epoch, schedule.plateau, donate=True)
    batches = _training_batches(group, trainees, first_step, last_step)
    group.poll(None)  # a host that failed so far leaves no other waiting in a step
    saver, previous_losses = checkpoints.Saver(schedule.checkpoint_seconds or 0), jnp.zeros(1)
    pace = hosts.Pace(group.poll)

    with signals.postponed() as received_signal, contextlib.ExitStack() as opened:
        curves = {trainee.folder: outcome.Curves(trainee.folder) for trainee in trainees}
        opened.callback(saver.close)
        for writer in curves.values():
            opened.callback(writer.close)
        for step, batch in enumerate(batches, start=first_step + 1):
            state, losses = take_step(state, batch, step)
            # Waiting for the step before this one keeps the device busy and the queue short.
            on_step(float(np.asarray(previous_losses.addressable_data(0)).flat[0]))
            previous_losses = losses

            if step % steps == 0:
                found = _validate(learner, group, state, [one.validation for one in trainees])
                state = state._replace(validation_loss=group.stack(found))
                state = close_epoch(state, None, step // steps - 1, steps)
                histories = [history[: step // steps] for history in group.unstack(state.history)]
                for trainee, history in led(histories):
                    curves[trainee.folder].update(history)
                if all(map(outcome.diverged_in, histories)):
                    break

            # Hosts meet about once a second, and at the end of an epoch.
            signal, is_due = max(
                pace.poll(lambda: (received_signal(), saver.is_due()), step % steps == 0),
                default=(0, False),
            )
            # Killed as they write their weights, a group's members must have no steps left.
            if saves and (signal or (is_due if step < last_step else len(trainees) > 1)):
                await_saves()  # so that no host is two checkpoints ahead of another
                states = {one.folder: own for one, own in written(group.own(state).items())}
                names = [one.folder.name for one in trainees if not outcome.has_ended(one.folder)]
                saver.begin(step, states, names)
            if signal:
                await_saves()  # a host that ended would take the others with it
                raise Stopped(signal)

        results = group.unstack((state.best_weights, state.history))
        await_saves()
        for trainee, (best_weights, history) in led(results):
            outcome.finish(trainee.folder, best_weights, history, trainee.notes)
            checkpoints.remove(trainee.folder)


def _starting_state(learner: Learner, schedule: Schedule, step: int, trainee: Trainee) -> State:
    given = trainee.weights, trainee.variant, trainee.seed
    state = initial_state(*given, schedule.learning_rate, schedule.epochs, learner.optimiser)
    return checkpoints.restore(trainee.folder, step, state) if step else state


def step_seconds(
    learner: Learner, trainees: Sequence[Trainee], schedule: Schedule, group: Ensemble
) -> float:
    """Times a few steps, whose results are dropped."""
    state = group.stack(trainees, functools.partial(_starting_state, learner, schedule, 0))
    take_step, moments = _stepper(group, learner, trainees), []
    for step, batch in enumerate(_training_batches(group, trainees, 0, 3 + TIMED_STEPS), start=1):
        state, losses = take_step(state, batch, step)
        if step in (3, 3 + TIMED_STEPS):
            jax.block_until_ready(losses)
            moments.append(time.perf_counter())
    return (moments[1] - moments[0]) / TIMED_STEPS


def programs(
    learner: Learner, trainees: Sequence[Trainee], schedule: Schedule, group: Ensemble
) -> Iterator[jax.stages.Lowered]:
    """The large ones that `train_group` will need."""
    variant = trainees[0].variant
    start = functools.partial(
        initial_state, seed=0, learning_rate=0, epochs=schedule.epochs, optimiser=learner.optimiser
    )
    state = group.stacked_shapes(jax.eval_shape(start, learner.network.shapes, variant))
    step = _stepper(group, learner, trainees)
    yield step.lower(state, next(_training_batches(group, trainees, 0, 1)), 1)
    sets = [one.validation for one in trainees]
    predict: Any = group.lift(predict_step, learner, own_batches=len(set(sets)) > 1)
    yield predict.lower((state.weights, state.variant), next(_validation_batches(group, sets)))


def _stepper(group: Ensemble, learner: Learner, trainees: Sequence[Trainee]) -> Any:
    return group.stepper(learner, own_batches=len({one.stream for one in trainees}) > 1)


def _training_batches(
    group: Ensemble, trainees: Sequence[Trainee], first_step: int, last_step: int
) -> Iterator[Batch]:
    return group.feed(
        [one.stream for one in trainees],
        lambda stream: stream[0].shuffled(stream[1], first_step, last_step),
        trainees[0].training.resident,
    )


def _validation_batches(group: Ensemble, sets: Sequence[Batches]) -> Iterator[Batch]:
    steps = max(one.steps_per_pass for one in sets)
    return group.feed(sets, lambda one: one.in_order(steps), sets[0].resident)


def _validate(
    learner: Learner, group: Ensemble, state: State, sets: Sequence[Batches]
) -> list[np.floating]:
    """Each member's mean loss on its set. Those of folds differ in size."""
    batches = _validation_batches(group, sets)
    _, losses = group.predict(learner, (state.weights, state.variant), batches, len(set(sets)) > 1)
    return [own[: one.count].mean() for own, one in zip(losses, sets, strict=True)]
