"""Training and measuring the network that outlines the cup."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from jaxtyping import UInt8

from fundus_jax.anatomy import cup, inputs
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.locator import Locator
from fundus_jax.anatomy.shipped import CUP, Model
from fundus_jax.train_locator import camera, canvas, diseases
from fundus_jax.train_locator.canvas import Random
from fundus_jax.train_locator.eyes import Eye, dice
from fundus_jax.train_locator.rounds import Course, Source
from fundus_jax.training import losses

SHARES = {"refuge_crops": 2, "drishti_gs": 1.5, "small_cups": 1}
STORED_SIZE, STORED_SIDE = 104, 2.4  # pixels, and diameters of the disc

Square = tuple[UInt8[np.ndarray, "stored stored 3"], UInt8[np.ndarray, "stored stored 2"]]


def train(sets: Mapping[str, list[Eye]], folder: Path, epochs: int) -> Model:
    sources = {
        name: Source(SHARES[name], [[_square(eye)] * _repeats(eye) for eye in eyes])
        for name, eyes in sets.items()
    }
    return Course(CUP, example, losses.disc_and_cup).train(sources, epochs, (5e-3, 2e-4), folder)


def _repeats(eye: Eye) -> int:
    """Large cups are rare in these data, and a network would shrink them to the usual size."""
    return (1, 2, 6)[np.searchsorted([0.55, 0.65], ratio(eye))]


def _square(eye: Eye) -> Square:
    frame = Frame.centred(eye.disc.x, eye.disc.y, STORED_SIDE * eye.disc.diameter)
    masks = np.dstack([eye.mask, eye.cup])  # type: ignore[list-item]
    return eye.retina.cut(frame, STORED_SIZE), frame.extract(
        masks, eye.retina.reduction, STORED_SIZE
    )


def example(square: Square, random: Random) -> tuple[inputs.Square, np.ndarray]:
    """The targets are the masks of the disc and of the cup."""
    x, y = camera.reframed(random, CUP.size, 0.15, 0.4, 0.05)
    # The disc's middle swells or shrinks, and its cup with it.
    radii = np.hypot(x, y) * 2 * cup.CLOSE_UP
    swelling = np.exp(random.uniform(-0.55, 0.3) * np.maximum(1 - radii**2, 0))
    scale, way = swelling * (cup.CLOSE_UP / STORED_SIDE), random.choice([-1, 1]).item()
    image, masks = (canvas.sampled(one, way * scale * x, scale * y) for one in square)
    if random.random() < 0.2:
        image = diseases.paled(random, image, masks[0])
    if random.random() < 0.3:
        image = image * camera.cropped(random, masks[0])
    image, _ = camera.spoiled(random, camera.recoloured(random, image), chance=0.1, most=0.6)
    if random.random() < 0.5:
        image = camera.coarsened(random, image, 0.6)
    return canvas.pixels_of(image), cv2.merge(list(masks))


def ratio(eye: Eye) -> float:
    assert eye.cup is not None and eye.mask is not None
    return cup.height(eye.cup / 255) / cup.height(eye.mask / 255)


def measure(name: str, eyes: Sequence[Eye], model: Model, mean: float) -> pd.DataFrame:
    """At the discs that the locator finds. `mean` is the training sets' ratio."""
    rows = []
    for eye in eyes:
        sighting = Locator().locate(eye.retina)
        found = sighting and cup.measure(eye.retina, sighting.disc, model)
        if found and eye.cup is not None:
            rows.append(
                (ratio(eye), found.ratio, dice(eye.cup, eye.mask_of(found.frame, found.cup)))
            )
    true, measured, overlaps = np.transpose(rows)
    figures = {
        "n": len(eyes),
        "measured": len(rows),
        "error": abs(measured - true).mean(),
        "bias": (measured - true).mean(),
        "correlation": np.corrcoef(measured, true)[0, 1],
        "error of the training mean": abs(mean - true).mean(),
        "error of its own mean": abs(true.mean() - true).mean(),
        "dice": overlaps.mean(),
    }
    return pd.DataFrame(figures, [name])
