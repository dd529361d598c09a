"""Where the parts meet: a config and a cohort become networks, views and batches."""

import collections
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Float
from ml_collections import ConfigDict

from fundus_jax.data import records
from fundus_jax.data.batches import Batches, examples
from fundus_jax.data.cohort import Cohort
from fundus_jax.errors import InputError
from fundus_jax.models import pretrained
from fundus_jax.models.network import Network, Weights
from fundus_jax.models.resnet import ARCHITECTURES, ResNet
from fundus_jax.study import cost
from fundus_jax.training import ensemble, losses
from fundus_jax.training.step import Learner
from fundus_jax.views.crop import CropView

Item = TypeVar("Item")

LOSSES = {"glaucoma": losses.cross_entropy, "vcdr": losses.squared_error}


@functools.cache
def network(name: str) -> Network:
    return Network(functools.partial(ResNet, ARCHITECTURES[name]))


def starting_weights(model: ConfigDict) -> Callable[[int], Weights]:
    """Weights for a seed. ImageNet's are fetched now, so that a failure comes before any work."""
    if not model.pretrained:
        return network(model.name).random_weights
    if model.weights:
        path = Path(model.weights).expanduser()
    elif hub_name := ARCHITECTURES[model.name].hub_name:
        path = pretrained.download(hub_name)
    else:
        raise InputError(
            f"The model {model.name} has no ImageNet weights. Add --config.model.pretrained=False."
        )
    weights = pretrained.imagenet_weights(network(model.name), path)
    return lambda seed: weights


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
        self.mean, self.deviation = (
            (float(labels.mean()), float(labels.std())) if task == "vcdr" else (0.0, 1.0)
        )

    def at_base_rate(self, weights: Weights) -> Weights:
        """Starts the output at the training set's mean, so that no steps go into learning it."""
        if self.task != "glaucoma":
            return weights  # standardised targets have a mean of zero
        bias = scipy.special.logit(self.training.photos.glaucoma.mean())
        return weights._replace(
            parameters=weights.parameters | {"head.bias": jnp.full(1, bias, jnp.float32)}
        )

    def batches(self, cohort: Cohort) -> Batches:
        photos, stored = cohort.photos, records.open_records(cohort.records)
        targets = (photos[self.task] - self.mean) / self.deviation
        return Batches(
            examples(stored, photos.record.tolist(), targets.tolist()), self.config.train.batch_size
        )

    def learner(self, window: int) -> Learner:
        view = CropView(window, sealed=self.config.protocol == "sealed")
        return Learner(network(self.config.model.name), view, LOSSES[self.task])

    def predictions(
        self, outputs: Float[np.ndarray, " photographs"]
    ) -> Float[np.ndarray, " photographs"]:
        """A probability or a VCDR. In float32, confident probabilities would tie at 1."""
        # A model that sees nothing varies by rounding alone, which an AUC would rank like evidence.
        outputs = outputs.astype(np.float64).round(5)
        return (
            scipy.special.expit(outputs)
            if self.task == "glaucoma"
            else self.mean + self.deviation * outputs
        )

    def groups(
        self,
        items: Iterable[Item],
        window: Callable[[Item], int],
        shared: Callable[[Item], Hashable] = lambda _: None,
    ) -> Iterator[tuple[int, list[Item]]]:
        """Items of one window size that agree on `shared`, in groups that fit the devices."""
        alike: dict[Any, list[Item]] = collections.defaultdict(list)
        for item in items:
            alike[window(item), shared(item)].append(item)
        for (side, _), group in alike.items():
            size = ensemble.group_size(
                cost.member_bytes(self.config, side), self.config.train.members_per_device
            )
            for start in range(0, len(group), size):
                yield side, group[start : start + size]
