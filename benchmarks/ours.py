"""Our side of the training benchmarks. Weights are random, and inputs are new in every run."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

from benchmarks import timing
from fundus_jax.evaluation.occlusion import occluded_outputs, occlusion_map
from fundus_jax.evaluation.saliency import Viewer, saliency_step
from fundus_jax.models import catalogue
from fundus_jax.training import losses, step
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.views.crop import CropView, Mask

RANDOM = np.random.default_rng()


def start(model: str, view: Callable, members: int) -> tuple[step.Learner, Ensemble, step.State]:
    network = catalogue.network(model)
    weights = catalogue.glorot_weights(network, RANDOM.integers(2**31))
    weights.parameters["head.kernel"] += RANDOM.normal(
        0, 0.03, weights.parameters["head.kernel"].shape
    )
    ensemble = Ensemble(members)
    state = step.initial_state(weights, Mask.of("periphery", 60), 0, 1e-4, 1)
    return (
        step.Learner(network, view, losses.cross_entropy),
        ensemble,
        ensemble.stack([state] * members),
    )


def as_given(record: step.Batch, *_: object) -> tuple[jax.Array, jax.Array]:
    return record["image"], record["target"]


def inputs(size: int, batch: int) -> step.Batch:
    images = RANDOM.random((batch, size, size, 3), np.float32)
    return jax.device_put({"image": images, "target": np.arange(batch, dtype=np.float32) % 2})


def stepping(
    model: str, view: Callable, members: int, batches: Iterator[step.Batch]
) -> Callable[[], float]:
    learner, ensemble, state = start(model, view, members)
    take_step, numbers = ensemble.stepper(learner), itertools.count()
    batch = next(batches)

    def work() -> float:
        nonlocal state, batch
        state, loss = take_step(state, batch, next(numbers))
        batch = next(batches)  # while the device works, as in the training loop
        loss.block_until_ready()
        return members * len(batch["target"])

    return work


def training(
    size: int, batch: int, members: int = 1, model: str = "resnet50"
) -> Callable[[], float]:
    return stepping(model, as_given, members, itertools.repeat(inputs(size, batch)))


def prediction(size: int, batch: int) -> Callable[[], float]:
    learner, ensemble, state = start("resnet50", as_given, 1)
    predict, images = ensemble.lift(step.predict_step, learner), inputs(size, batch)
    return lambda: len(predict((state.weights, None), images)[0].block_until_ready())


def saliency(size: int, batch: int) -> Callable[[], float]:
    """The study's own step, which also masks, corrects, aligns and sums by sector."""
    learner, ensemble, state = start("resnet50", CropView(size, sealed=True), 1)
    explain, member = (
        ensemble.lift(saliency_step, Viewer(learner.network, learner.view)),
        (state.weights, Mask.of("onh", 30)),
    )
    records = jax.device_put(next(from_memory(size, batch)))
    return lambda: len(explain(member, records).aligned.block_until_ready())


def occlusion(size: int, batch: int, windows: int) -> Callable[[], float]:
    learner, ensemble, state = start("resnet50", as_given, 1)
    outputs = functools.partial(ensemble.lift(occluded_outputs, learner.network), state.weights)
    image = inputs(size, 1)["image"][0]
    return lambda: len([occlusion_map(outputs, image, windows, batch)])


def setting(
    size: int,
    batch: int,
    window: int,
    records: str,
    model: str = "resnet50",
    members: int = 1,
    fed: bool = True,
) -> Callable[[], float]:
    """A member of the study: loading, its mask, illumination, augmentation and the step."""
    batches = from_records(Path(records), batch) if records else from_memory(size, batch)
    if not fed:
        batches = itertools.repeat(jax.device_put(next(batches)))
    return stepping(model, CropView(window, sealed=True), members, batches)


def from_records(folder: Path, batch: int) -> Iterator[step.Batch]:
    from fundus_jax.data import batches, records

    stored = records.open_records(folder)
    numbers = range(len(stored))
    examples = batches.examples(stored, numbers, [number % 2 for number in numbers])
    return iter(batches.Batches(examples, batch).shuffled(0, 0, 10**9))


def from_memory(size: int, batch: int) -> Iterator[step.Batch]:
    images = RANDOM.integers(256, size=(4 * batch, size, size, 3), dtype=np.uint8)
    half = size / 2
    outline = {
        "disc": (half, half),
        "field_radius": half,
        "eye": 1,
        "ellipses": np.full((2, 4), half),
        "box": (0, 0, size, size),
    }
    parameters = {name: np.float32([value] * batch) for name, value in outline.items()}
    while True:
        chosen = RANDOM.integers(len(images), size=batch)
        yield {"image": images[chosen], "target": np.float32(chosen % 2), **parameters}


if __name__ == "__main__":
    timing.serve(
        {job.__name__: job for job in (training, prediction, saliency, occlusion, setting)}
    )
