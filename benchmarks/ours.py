"""Our side of the training benchmarks. Weights are random, and inputs are new in every run."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np

from benchmarks import timing
from fundus_jax.attribution.gradients import saliency_step
from fundus_jax.attribution.occlusion import occluded_outputs, occlusion_map
from fundus_jax.models.network import network as network_of
from fundus_jax.spec import backbones
from fundus_jax.spec.crops import Crop
from fundus_jax.spec.members import OUTLINE_RECIPE, Member, View
from fundus_jax.spec.tasks import GLAUCOMA
from fundus_jax.training import extraction, losses, step
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.layout import device_memory
from fundus_jax.training.learners import precision_of
from fundus_jax.training.resident import Resident
from fundus_jax.views.crop import CropView, Mask

RANDOM = np.random.default_rng()
SEEDS, EPOCHS = 3, 50  # as in the study
Records = Sequence[dict]


def start(model: str, view: Callable, members: int) -> tuple[step.Learner, Ensemble, step.State]:
    network = network_of(backbone := backbones.load(model))
    weights = network.glorot_weights(RANDOM.integers(2**31))
    weights.parameters["head.kernel"] += RANDOM.normal(
        0, 0.03, weights.parameters["head.kernel"].shape
    )
    ensemble = Ensemble(members)
    state = step.initial_state(weights, Mask.of("periphery", 60), 0, 1e-4, EPOCHS)
    return (
        step.Learner(network, view, losses.cross_entropy, dtype=precision_of(backbone)),
        ensemble,
        ensemble.stack([state] * members),
    )


def as_given(record: step.Batch, *_: object) -> tuple[jax.Array, jax.Array]:
    return record["image"], record["target"]


def inputs(size: int, batch: int) -> step.Batch:
    images = RANDOM.random((batch, size, size, 3), np.float32)
    return jax.device_put({"image": images, "target": np.arange(batch, dtype=np.float32) % 2})


def repeatable(work: Callable[[], jax.Array], count: int) -> Callable[[], float]:
    """Each call waits only for the one before, as the training loop does."""
    results = collections.deque([np.zeros(1)])

    def repeat() -> float:
        results.append(work())
        jax.block_until_ready(results.popleft())
        return count

    return repeat


def stepping(
    model: str,
    view: Callable,
    members: int,
    feed: Callable[[Ensemble], Iterator[step.Batch]],
    batch: int,
    own_batches: bool = False,
) -> Callable[[], float]:
    learner, ensemble, state = start(model, view, members)
    take_step, batches = ensemble.stepper(learner, own_batches), enumerate(feed(ensemble))

    def work() -> jax.Array:
        nonlocal state
        number, given = next(batches)
        state, loss = take_step(state, given, number)
        return loss

    return repeatable(work, members * batch)


def training(
    size: int, batch: int, members: int = 1, model: str = "resnet50"
) -> Callable[[], float]:
    given = inputs(size, batch)
    return stepping(model, as_given, members, lambda _: itertools.repeat(given), batch)


def prediction(size: int, batch: int, model: str) -> Callable[[], float]:
    learner, ensemble, state = start(model, as_given, 1)
    predict, images = ensemble.lift(step.predict_step, learner), inputs(size, batch)
    return repeatable(lambda: predict((state.weights, None), images)[0], batch)


def saliency(size: int, batch: int) -> Callable[[], float]:
    """The study's own step, which also masks, corrects, aligns and sums by sector."""
    learner, ensemble, state = start("resnet50", CropView(size, sealed=True), 1)
    explain, member = (
        ensemble.lift(saliency_step, learner),
        (state.weights, Mask.of("onh", 30)),
    )
    records = jax.device_put(next(at_random(drawn(size, batch), None, batch, 0)))
    return lambda: len(explain(member, records).aligned.block_until_ready())


def occlusion(size: int, batch: int, windows: int) -> Callable[[], float]:
    learner, ensemble, state = start("resnet50", as_given, 1)
    outputs = functools.partial(ensemble.lift(occluded_outputs, learner), state.weights)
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
    stored = from_records(Path(records)) if records else drawn(size, 4 * batch)
    resident = Resident(stored) if device_memory() else None
    if not resident and window < size:  # as a study does on a CPU
        resident = Resident(stored, window)
    source = functools.partial(through_grain if records else at_random, stored, resident, batch)
    seeds = [number * SEEDS // members for number in range(members)]

    def feed(ensemble: Ensemble) -> Iterator[step.Batch]:
        batches = ensemble.feed(seeds, source, resident)
        return batches if fed else itertools.repeat(jax.device_put(next(batches)))

    return stepping(model, CropView(window, sealed=True), members, feed, batch, members > 1)


def feeding(batch: int, windows: list[int], records: str, kept: bool) -> Callable[[], float]:
    """One batch for each of these windows, and no step."""
    stored = from_records(Path(records))
    residents = [Resident(stored, window) if kept else None for window in windows]
    streams = [
        Ensemble(1).feed([0], functools.partial(through_grain, stored, one, batch), one)
        for one in residents
    ]
    return lambda: len([jax.block_until_ready([jax.device_put(next(one)) for one in streams])])


def probe(size: int, crops: list[tuple[str, float]], records: str) -> Callable[[], float]:
    """DINOv2's features under each crop: masking, illumination and the network, from records."""
    backbone = backbones.load("dinov2_small")
    count = 256 if device_memory() else 64
    stored = from_records(Path(records)) if records else drawn(size, count)
    batch = jax.tree.map(lambda *rows: np.stack(rows), *(stored[number] for number in range(count)))
    views = (View.of_crop(Crop(*crop), size, backbone) for crop in crops)
    members = [
        Member("", GLAUCOMA, backbone, "random", view, OUTLINE_RECIPE, 0, 0, frozen=True)
        for view in views
    ]
    parts = max(1, 2 // len(members))  # a study has two under way

    def work() -> float:
        with ThreadPoolExecutor(2) as pool:
            return sum(
                map(len, pool.map(lambda one: extraction.extract(one, batch), parts * members))
            )

    return work


def from_records(folder: Path) -> Records:
    from fundus_jax.data import records

    return records.open_records(folder)


def through_grain(
    stored: Records, resident: Resident | None, batch: int, seed: int
) -> Iterable[step.Batch]:
    from fundus_jax.training.batches import Batches, examples

    numbers = np.arange(len(stored))
    chosen = examples(None if resident else stored, numbers, numbers % 2)
    return Batches(chosen, batch, resident=resident).shuffled(seed, 0, 10**9)


def drawn(size: int, count: int) -> Records:
    half = size / 2
    outline = {
        "disc": (half, half),
        "disc_diameter": size / 5,
        "field_radius": half,
        "ellipses": np.full((2, 4), half),
        "box": (0, 0, size, size),
    }
    shared = {"eye": np.int32(1)} | {name: np.float32(value) for name, value in outline.items()}
    images = RANDOM.integers(256, size=(count, size, size, 3), dtype=np.uint8)
    return [{"image": image, **shared} for image in images]


def at_random(
    stored: Records, resident: Resident | None, batch: int, seed: int
) -> Iterator[step.Batch]:
    while True:
        chosen = RANDOM.integers(len(stored), size=batch, dtype=np.int32)
        rows = [{"record": number} if resident else stored[number] for number in chosen]
        yield jax.tree.map(lambda *own: np.stack(own), *rows) | {"target": np.float32(chosen % 2)}


if __name__ == "__main__":
    jobs = training, prediction, saliency, occlusion, setting, feeding, probe
    timing.serve({job.__name__: job for job in jobs})
