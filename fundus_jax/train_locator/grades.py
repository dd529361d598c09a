"""Training the grader. A picture's quality is its photograph's, times what spoiling it leaves."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fundus_jax.anatomy import inputs
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.shipped import GRADER, Model
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import InputError, PhotographError
from fundus_jax.train_locator import camera, canvas, diseases, others
from fundus_jax.train_locator.canvas import Planes, Random
from fundus_jax.train_locator.eyes import Eye, drawn_eyes
from fundus_jax.train_locator.rounds import Course, Source
from fundus_jax.training import losses

SHARES = {"hygd": 5, "palm": 2, "drishti_gs": 0.6, "idrid": 0.4, "drions": 0.3}
SHARES |= {"refuge_crops": 1.2, "small_cups": 0.8, "drawn": 0.6}
WORST, BEST = 1.5, 7.5  # of HYGD's scores, for a quality of 0 and of 1
UNSCORED = 0.9  # the other data sets were published for their sharp photographs
STORED_SIZE = 256


class Picture(NamedTuple):
    content: inputs.Square | Callable[[Random, int], Planes]
    quality: float = 0
    is_retina: bool = False


def train(
    sets: Mapping[str, list[Eye]], data: Path, other: Path, folder: Path, epochs: int
) -> Model:
    """`other` holds pictures of anything but retinas."""
    random, scores = np.random.default_rng(0), hygd_quality(data)
    sources = {
        name: Source(SHARES[name], [list(_retinas(eye, scores, random)) for eye in eyes])
        for name, eyes in {**sets, "drawn": drawn_eyes(folder)}.items()
    }
    sources["other"] = Source(3.5, list(_pictures_in(other, random)))
    sources["eyes"] = Source(1.5, [[Picture(others.outer_eye)]] * 2)
    sources["patterns"] = Source(1.2, [[Picture(others.pattern)]] * 2)
    course = Course(GRADER, example, losses.retina_and_quality)
    return course.train(sources, epochs, (4e-3, 1e-4), folder)


def hygd_quality(data: Path) -> pd.Series:
    scores = pd.read_csv(data / "hygd/Labels.csv", index_col="Image Name")["Quality Score"]
    return ((scores - WORST) / (BEST - WORST)).clip(0, 1)


def _retinas(eye: Eye, scores: pd.Series, random: Random) -> Iterator[Picture]:
    is_scored, field = eye.file.name in scores, eye.retina.field
    frames = [Frame.whole(field)] * 3
    if eye.mask is not None:
        side = min(field.width, eye.disc.diameter * 1.3 * 3.5 ** random.random())
        frames.append(Frame.centred(eye.disc.x, eye.disc.y, side))
    quality = scores[eye.file.name] if is_scored else UNSCORED
    cut = {frame: eye.retina.cut(frame, STORED_SIZE) for frame in set(frames)}
    return (Picture(cut[frame], quality, True) for frame in frames)


def _pictures_in(folder: Path, random: Random) -> Iterator[list[Picture]]:
    """Each whole, and parts of it: more of a larger one."""
    if not (files := sorted(filter(Path.is_file, folder.rglob("*")))):
        raise InputError(
            f"--other must name a folder of pictures without a retina, and is {folder}."
        )
    for file in files:
        with contextlib.suppress(PhotographError):
            pixels, _ = Photograph.open(str(file)).decode()
            height, width, _ = pixels.shape
            if (shorter := min(height, width)) < 64:
                continue
            frames = [Frame.centred(width / 2, height / 2, max(height, width))]
            for _ in range(shorter // 100):
                side = shorter * 0.2 ** random.random()
                frames.append(Frame(*random.random(2) * (width - side, height - side), side))
            yield [Picture(frame.extract(pixels, 1, STORED_SIZE)) for frame in frames]


def example(picture: Picture, random: Random) -> tuple[inputs.Square, np.ndarray]:
    """The targets are whether it is a retina, and its quality."""
    size = GRADER.size
    if callable(picture.content):
        image = picture.content(random, size)
    else:
        # Sampled large and then shrunk, or it would be less sharp than a real input.
        zoom, shift = (0.04, 0.01) if picture.is_retina else (0.3, 0.1)
        x, y = camera.reframed(random, STORED_SIZE, zoom, 0.2, shift)
        large = cv2.remap(
            picture.content,
            *(STORED_SIZE * (one + 0.5) - 0.5 for one in (x[:, :: random.choice([-1, 1])], y)),
            interpolation=cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        image = canvas.planes_of(cv2.resize(large, (size, size), interpolation=cv2.INTER_AREA))
    if not picture.is_retina and random.random() < 0.3:  # so that colour alone cannot tell
        green = random.uniform(0.35, 0.7)
        warm = image.mean(axis=0) * canvas.colour(1.3, 1.3 * green, green * random.random())
        image = canvas.mixed(image, warm, random.uniform(0.5, 1))
    if picture.is_retina and random.random() < 0.1:
        image = diseases.myopic(random, image, np.zeros_like(image[0]), 0)
    x, y = canvas.axes(size)
    if random.random() < (0.15 if picture.is_retina else 0.6):
        image = image * (np.hypot(x, y) < 0.5)
    if random.random() < 0.25:
        image = image * (abs(y) < random.uniform(0.33, 0.5))
    if random.random() < 0.7:
        image = camera.recoloured(random, image)
    chance = 0.1 if random.random() < 0.45 or not picture.is_retina else 0.35
    image, left = camera.spoiled(random, image, chance, most=1)
    if random.random() < 0.2:
        image = camera.coarsened(random, image, 0.99)
    return canvas.pixels_of(image), np.array([picture.is_retina, picture.quality * left])
