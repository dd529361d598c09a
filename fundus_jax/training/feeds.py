"""One task's photographs in one fold, as targets and batches."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Float

from fundus_jax.data import records
from fundus_jax.data.cohort import Cohort
from fundus_jax.errors import InputError
from fundus_jax.models.network import Weights
from fundus_jax.runtime import machine
from fundus_jax.runtime.devices import platform
from fundus_jax.spec import cost
from fundus_jax.spec.members import Member, Recipe
from fundus_jax.spec.study import Study
from fundus_jax.spec.tasks import Task
from fundus_jax.training import layout
from fundus_jax.training.batches import Batches, examples
from fundus_jax.training.outlines import Outlines
from fundus_jax.training.resident import Resident

CPU_SHARE = 0.05  # of the machine's memory, for windows where there is no accelerator
# A CPU scores a few large pictures as quickly as many, and a last batch then needs less filling up.
LARGE_SIDE, SMALL_BATCH = 256, 4


@dataclasses.dataclass(frozen=True)
class Scale:
    """How a network's outputs relate to a task's labels."""

    is_class: bool
    target_mean: float = 0.0
    target_deviation: float = 1.0

    def predictions(
        self, outputs: Float[np.ndarray, "*views photographs"]
    ) -> Float[np.ndarray, "*views photographs"]:
        """A probability or a measurement. In float32, confident probabilities would tie at 1."""
        # A model that sees nothing varies by rounding alone, which an AUC would rank like evidence.
        outputs = outputs.astype(np.float64).round(5)
        if self.is_class:
            return scipy.special.expit(outputs)
        return self.target_mean + self.target_deviation * outputs


class Feed:
    def __init__(
        self,
        cohorts: Sequence[Cohort],
        task: Task,
        fold: int,
        needs_sides: bool,
        batches: Callable[["Feed", Cohort], Batches],
    ):
        """The first cohort is the study's own."""
        own, self.task, self._batches = cohorts[0].in_fold(fold), task, batches
        self.training, self.validation = own.part(task, "train"), own.part(task, "validation")
        self.test = own.part(task, "test")
        parts = (cohort.part(task, "validation", "test") for cohort in (own, *cohorts[1:]))
        self.held_out = [part for part in parts if len(part.photos)]
        # On its own scale, a measurement would swamp the first steps, or be swamped by them.
        labels = self.training.photos[task.label]
        moments = () if task.is_class else (float(labels.mean()), float(labels.std()))
        self.scale = Scale(task.is_class, *moments)
        if needs_sides:
            self.training = self.training.with_sure_sides()
            self.validation = self.validation.with_sure_sides()
            if self.training.photos.empty or self.validation.photos.empty:
                raise InputError("Sectors need each eye's side, and too few here have a sure one.")

    def batches(self, cohort: Cohort) -> Batches:
        return self._batches(self, cohort)

    @functools.cached_property
    def training_and_validation(self) -> tuple[Batches, Batches]:
        return self.batches(self.training), self.batches(self.validation)

    def targets(self, cohort: Cohort) -> list[float]:
        labels = cohort.photos[self.task.label]
        return ((labels - self.scale.target_mean) / self.scale.target_deviation).tolist()

    def at_base_rate(self, weights: Weights) -> Weights:
        """Starts the output at the training set's mean, so that no steps go into learning it."""
        if not self.task.is_class:
            return weights  # standardised targets have a mean of zero
        bias = scipy.special.logit(self.training.photos[self.task.label].mean())
        return weights._replace(
            parameters=weights.parameters | {"head.bias": jnp.full(1, bias, jnp.float32)}
        )


class Feeds:
    """Gives each member's feed. Members that can share one do."""

    def __init__(self, study: Study, cohorts: Sequence[Cohort]):
        self.study, self.cohorts = study, cohorts
        self._outlines = Outlines(study)
        self._feed = functools.cache(self._new_feed)
        self._window: tuple[int, Resident | None, dict[Feed, Any]] = 0, None, {}

    def of(self, member: Member) -> Feed:
        is_outline = member.view.kind == "outline"
        needs_sides = member.mode == "retrain" and member.crop.policy == "sector"
        return self._feed(member.task, member.fold, needs_sides, member.recipe, is_outline)

    def for_training(self, member: Member) -> tuple[Batches, Batches]:
        """Training and validation."""
        training, validation = self._kept_if_they_fit(member)
        if member.view.side >= LARGE_SIDE and platform() == "cpu" and jax.device_count() == 1:
            fewer = min(validation.batch_size, SMALL_BATCH)
            validation = dataclasses.replace(validation, batch_size=fewer)
        return training, validation

    def _kept_if_they_fit(self, member: Member) -> tuple[Batches, Batches]:
        """If the records do not stay on the devices, the member's windows may."""
        feed, side = self.of(member), member.view.side
        if self.resident_bytes or member.view.kind != "crop" or not self.window_bytes(member):
            return feed.training_and_validation
        if side != self._window[0]:  # one size at a time
            self._window = side, Resident(records.open_records(self.cohorts[0].records), side), {}
        _, resident, known = self._window
        if feed not in known:
            known[feed] = tuple(
                _batches(member.recipe, feed, cohort, resident)
                for cohort in (feed.training, feed.validation)
            )
        return known[feed]

    def window_bytes(self, member: Member) -> float:
        """The size of its windows of all records if they fit on a device, and else zero."""
        size, memory = self._count * 3 * member.view.side**2, layout.device_memory()
        fits = cost.stays(size, member, memory) if memory else size < CPU_SHARE * machine.memory()
        return size * (fits and member.view.side < self.study.record_size)

    @functools.cached_property
    def _count(self) -> int:
        return len(records.open_records(self.cohorts[0].records))

    def _new_feed(
        self, task: Task, fold: int, needs_sides: bool, recipe: Recipe, is_outline: bool
    ) -> Feed:
        batches = functools.partial(self._of_outlines if is_outline else self._of_records, recipe)
        return Feed(self.cohorts, task, fold, needs_sides, batches)

    def _of_records(self, recipe: Recipe, feed: Feed, cohort: Cohort) -> Batches:
        # An external set is read too seldom to be worth the room.
        is_resident = cohort.records == self.cohorts[0].records and self.resident_bytes
        return _batches(recipe, feed, cohort, _resident(cohort.records) if is_resident else None)

    def _of_outlines(self, recipe: Recipe, feed: Feed, cohort: Cohort) -> Batches:
        outlines = self._outlines.standardised(cohort, feed.training)
        chosen = [
            {"outlines": one, "target": np.float32(target)}
            for one, target in zip(outlines, feed.targets(cohort), strict=True)
        ]
        return Batches(grain.MapDataset.source(chosen), recipe.batch_size)

    @functools.cached_property
    def resident_bytes(self) -> float:
        """The size of the records if they stay on the accelerators, and else zero."""
        if not (memory := layout.device_memory()):
            return 0
        size = self._count * 3 * self.study.record_size**2
        return size * all(cost.stays(size, member, memory) for member in self.study.members)


def _batches(recipe: Recipe, feed: Feed, cohort: Cohort, resident: Resident | None) -> Batches:
    stored = None if resident else records.open_records(cohort.records)
    chosen = examples(stored, cohort.photos.record.tolist(), feed.targets(cohort))
    return Batches(chosen, recipe.batch_size, recipe.epoch_steps, resident)


@functools.lru_cache(1)  # all tasks, folds and stages share it
def _resident(folder: Path) -> Resident:
    return Resident(records.open_records(folder))
