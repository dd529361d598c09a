"""One round of training an anatomy network, on the study's trainer."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import grain
import jax
import numpy as np
import tqdm
from jaxtyping import Array

from fundus_jax.anatomy import inputs, shipped
from fundus_jax.models.network import save_weights
from fundus_jax.train_locator.canvas import Random
from fundus_jax.training import checkpoints, loop, outcome
from fundus_jax.training.batches import Batches
from fundus_jax.training.step import Batch, Learner, Plateau

EPOCH = 3200  # examples
BATCH_SIZE = 16


class Source(NamedTuple):
    share: float  # of the examples, so that no camera drowns the others
    pictures: Sequence[Sequence[Any]]  # for each photograph, what was cut from it


@dataclasses.dataclass(frozen=True)
class Course:
    model: shipped.Model
    example: Callable[[Any, Random], tuple[inputs.Square, np.ndarray]]  # and its target
    loss: Callable[[Array, Array], Array]

    def train(
        self,
        sources: Mapping[str, Source],
        epochs: int,
        rates: tuple[float, float],
        folder: Path,
        start: shipped.Model | None = None,
    ) -> shipped.Model:
        """The learning rate falls from the first of `rates` to the second."""
        network = shipped.network(self.model.name)
        if not outcome.is_trained(folder):
            weights = network.load(start.file) if start else network.random_weights(0)
            # Every fifteenth photograph chooses the best epoch.
            training = self._batches(sources, lambda number: number % 15 > 0, epochs * EPOCH)
            validation = self._batches(sources, lambda number: number % 15 == 0, 512)
            decay = Plateau((rates[1] / rates[0]) ** (1 / epochs), patience=0)
            (done,) = checkpoints.resume_steps([folder])
            with tqdm.tqdm(total=epochs * training.steps_per_epoch, initial=done) as bar:
                loop.train_group(
                    Learner(network, _as_given, self.loss),
                    [loop.Trainee(folder, weights, 0, training, validation)],
                    loop.Schedule(epochs, rates[0], decay, checkpoint_seconds=120),
                    lambda _: bar.update(),
                    done,
                )
        trained = dataclasses.replace(self.model, folder=folder)
        best = network.load(folder / outcome.WEIGHTS_FILE)
        save_weights(jax.tree.map(np.float16, best), trained.file, {})
        return trained

    def _batches(
        self, sources: Mapping[str, Source], takes: Callable[[int], bool], count: int
    ) -> Batches:
        random, chosen = np.random.default_rng(count), []
        total = sum(source.share for source in sources.values())
        for share, pictures in sources.values():
            cut = [one for number, own in enumerate(pictures) if takes(number) for one in own]
            numbers = np.resize(random.permutation(len(cut)), round(count * share / total))
            chosen += [cut[number] for number in numbers]

        def example(stored: Any, random: Random) -> dict[str, np.ndarray]:
            square, target = self.example(stored, random)
            return {"input": self.model.sees(square), "target": target.astype(np.float32)}

        examples = grain.MapDataset.source(chosen).random_map(example, seed=count)
        return Batches(examples, BATCH_SIZE, EPOCH // BATCH_SIZE)


def _as_given(example: Batch, *_: object) -> tuple[Array, Array]:
    return example["input"], example["target"]
