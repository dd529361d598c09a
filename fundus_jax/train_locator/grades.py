"""Training the grader. A picture's quality is its photograph's, times what spoiling it leaves."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fundus_jax.anatomy import inputs
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.shipped import GRADER, Model
from fundus_jax.train_locator import camera, canvas, diseases, others
from fundus_jax.train_locator.canvas import Planes, Random
from fundus_jax.train_locator.eyes import Eye, drawn_eyes
from fundus_jax.train_locator.rounds import Course, Source
from fundus_jax.training import losses

SHARES = {"hygd": 5, "palm": 1.6, "drishti_gs": 0.6, "idrid": 0.5, "drions": 0.3}
SHARES |= {"refuge_crops": 1.2, "small_cups": 1.2, "drawn": 0.6}
WORST, BEST = 1.5, 7.5  # of HYGD's scores, for a quality of 0 and of 1
UNSCORED = 0.9  # the other data sets are sharp, but for PALM, whose quality stays unknown
UNKNOWN = -1
STORED_SIZE = 256


class Picture(NamedTuple):
    square: inputs.Square
    quality: float


def train(
    sets: Mapping[str, list[Eye]], data: Path, other: Path, folder: Path, epochs: int
) -> Model:
    """`other` holds pictures of anything but retinas."""
    random, scores = np.random.default_rng(0), hygd_quality(data)
    sources = {
        name: Source(SHARES[name], [list(_retinas(eye, scores, random)) for eye in eyes])
        for name, eyes in {**sets, "drawn": drawn_eyes(folder)}.items()
    }
    sources |= others.sources(other, 9)
    course = Course(GRADER, example, losses.retina_and_quality)
    return course.train(sources, epochs, (4e-3, 1e-4), folder)


def hygd_quality(data: Path) -> pd.Series:
    scores = pd.read_csv(data / "hygd/Labels.csv", index_col="Image Name")["Quality Score"]
    return ((scores - WORST) / (BEST - WORST)).clip(0, 1)


def _retinas(eye: Eye, scores: pd.Series, random: Random) -> Iterator[Picture]:
    field = eye.retina.field
    frames = [Frame.whole(field)] * 3
    if eye.mask is not None:
        side = min(field.width, eye.disc.diameter * 1.3 * 3.5 ** random.random())
        frames.append(Frame.centred(eye.disc.x, eye.disc.y, side))
    quality = scores.get(eye.file.name, UNKNOWN if "palm" in eye.file.parts[-3:] else UNSCORED)
    cut = {frame: eye.retina.cut(frame, STORED_SIZE) for frame in set(frames)}
    return (Picture(cut[frame], quality) for frame in frames)


def example(picture: Picture | others.Other, random: Random) -> tuple[inputs.Square, np.ndarray]:
    """The targets are whether it is a retina, and its quality, which is negative if unknown."""
    size, is_retina = GRADER.size, isinstance(picture, Picture)
    if isinstance(picture, Picture):
        image, quality = _reframed(picture.square, random, size), picture.quality
        if random.random() < 0.08:
            image = diseases.myopic(random, image, np.zeros_like(image[0]), 0)
            quality = UNKNOWN
    else:
        image, quality = others.painted(picture, random, size), UNKNOWN
    x, y = canvas.axes(size)
    if random.random() < (0.3 if is_retina else 0.75):
        image = image * (np.hypot(x / (1 - 0.3 * random.random() ** 6), y) < 0.5)
    if random.random() < 0.25:
        image = image * (abs(y) < random.uniform(0.33, 0.5))
    if random.random() < 0.8:
        image = camera.exposed(random, camera.recoloured(random, image))
    chance = 0.08 if random.random() < 0.5 or not is_retina else 0.35
    image, left = camera.spoiled(random, image, chance, most=1)
    if random.random() < 0.15:
        image = camera.coarsened(random, image, 0.99)
    return canvas.pixels_of(image), np.array([is_retina, quality * (left if quality > 0 else 1)])


def _reframed(square: inputs.Square, random: Random, size: int) -> Planes:
    """Sampled large and then shrunk, or it would be less sharp than a real input."""
    x, y = camera.reframed(random, STORED_SIZE, 0.04, 0.2, 0.01)
    x *= random.choice([-1, 1]).item() / (1 - 0.3 * random.random() ** 6)  # some exports stretch
    across, down = (STORED_SIZE * (one + 0.5) - 0.5 for one in (x, y))
    large = cv2.remap(square, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return canvas.planes_of(cv2.resize(large, (size, size), interpolation=cv2.INTER_AREA))
