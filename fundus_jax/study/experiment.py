"""Where the parts meet: a config and a cohort become networks, views and batches."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Float, PyTree
from ml_collections import ConfigDict

from fundus_jax.data import records
from fundus_jax.data.batches import Batches, examples
from fundus_jax.data.cohort import Cohort
from fundus_jax.errors import InputError
from fundus_jax.evaluation.saliency import Viewer
from fundus_jax.models import pretrained
from fundus_jax.models.catalogue import network
from fundus_jax.models.network import Weights
from fundus_jax.study import cost, plan
from fundus_jax.study.crops import Crop
from fundus_jax.study.members import Member, Trial
from fundus_jax.training import ensemble, losses
from fundus_jax.training.loop import Course
from fundus_jax.training.step import Learner
from fundus_jax.views.crop import CropView, Mask, Region

Item = TypeVar("Item", Member, Trial)

LOSSES = {"glaucoma": losses.cross_entropy, "vcdr": losses.squared_error}


def starting_weights(model: ConfigDict) -> Callable[[int], Weights]:
    """Weights for a seed. ImageNet's are fetched now, so that a failure comes before any work."""
    if not model.pretrained:
        return network(model.name).random_weights
    if model.weights:
        path = Path(model.weights).expanduser()
    elif hub_name := pretrained.HUB_NAMES.get(model.name):
        path = pretrained.download(hub_name)
    else:
        raise InputError(
            f"The model {model.name} has no ImageNet weights. Add --config.model.pretrained=False."
        )
    weights = pretrained.imagenet_weights(network(model.name), path)
    return lambda seed: weights


def mask_of(crop: Crop) -> Mask | Region:
    if not crop.region:
        return Mask.of(crop.policy, crop.diameter)
    inner, sector = crop.inner_diameter_and_sector()
    return Region(
        jnp.float32(crop.diameter / 100),
        jnp.bool_(crop.keeps_inside),
        jnp.float32(inner / 100),
        jnp.float32(sector),
    )


def viewer_for(config: ConfigDict, window: int) -> Viewer:
    return Viewer(network(config.model.name), CropView(window, sealed=config.protocol == "sealed"))


@dataclasses.dataclass(frozen=True)
class Scale:
    """How a network's outputs relate to a task's labels."""

    task: str
    target_mean: float = 0.0
    target_deviation: float = 1.0

    def predictions(
        self, outputs: Float[np.ndarray, "*views photographs"]
    ) -> Float[np.ndarray, "*views photographs"]:
        """A probability or a VCDR. In float32, confident probabilities would tie at 1."""
        # A model that sees nothing varies by rounding alone, which an AUC would rank like evidence.
        outputs = outputs.astype(np.float64).round(5)
        if self.task == "glaucoma":
            return scipy.special.expit(outputs)
        return self.target_mean + self.target_deviation * outputs


class Experiment:
    """One task, on the study's own cohort and any external ones."""

    def __init__(self, config: ConfigDict, cohorts: Sequence[Cohort], task: str):
        self.config, self.task = config, task
        own = cohorts[0]
        self.training, self.validation = own.part(task, "train"), own.part(task, "validation")
        parts = (cohort.part(task, "validation", "test") for cohort in cohorts)
        self.held_out = [part for part in parts if len(part.photos)]  # the study's own first
        # On its own small scale, a VCDR would be swamped by the first steps.
        labels = self.training.photos[task]
        moments = (float(labels.mean()), float(labels.std())) if task == "vcdr" else ()
        self.scale = Scale(task, *moments)

    def course(self, weights: Weights, seed: int) -> Course:
        training, validation = map(self.batches, (self.training, self.validation))
        return Course(self._at_base_rate(weights), seed, training, validation)

    def _at_base_rate(self, weights: Weights) -> Weights:
        """Starts the output at the training set's mean, so that no steps go into learning it."""
        if self.task != "glaucoma":
            return weights  # standardised targets have a mean of zero
        bias = scipy.special.logit(self.training.photos.glaucoma.mean())
        return weights._replace(
            parameters=weights.parameters | {"head.bias": jnp.full(1, bias, jnp.float32)}
        )

    def targets(self, cohort: Cohort) -> list[float]:
        labels = cohort.photos[self.task]
        return ((labels - self.scale.target_mean) / self.scale.target_deviation).tolist()

    def batches(self, cohort: Cohort) -> Batches:
        stored, numbers = records.open_records(cohort.records), cohort.photos.record.tolist()
        train, chosen = self.config.train, examples(stored, numbers, self.targets(cohort))
        return Batches(chosen, train.batch_size, train.epoch_steps)

    def learner(self, window: int) -> Learner:
        return Learner(*viewer_for(self.config, window), LOSSES[self.task])

    def variant(self, crop: Crop) -> PyTree:
        return mask_of(crop)

    def test_variants(self, crop: Crop) -> list[PyTree]:
        """A prediction is the mean over these."""
        return [self.variant(crop)]

    def groups(
        self, items: Iterable[Item], shared: Callable[[Item], Hashable] = lambda _: None
    ) -> Iterator[tuple[int, list[Item]]]:
        """Items of one window and kind of mask that agree on `shared`, in groups that fit."""
        alike: dict[Any, list[Item]] = collections.defaultdict(list)
        for item in items:
            # A model is always given the size of input that it was trained on.
            trained_on = item.member.crop if isinstance(item, Trial) else item.crop
            alike[plan.window(self.config, trained_on), not item.crop.region, shared(item)].append(
                item
            )
        for (side, *_), group in alike.items():
            size = ensemble.group_size(
                cost.member_bytes(self.config, side), self.config.train.members_per_device
            )
            for start in range(0, len(group), size):
                yield side, group[start : start + size]
