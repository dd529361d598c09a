"""Training and measuring the locator."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from jaxtyping import UInt8

from fundus_jax.anatomy import inputs
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.locator import CLEAR_SIDE, CLOSE_UP, Locator
from fundus_jax.anatomy.shipped import LOCATOR, Model
from fundus_jax.train_locator import camera, canvas, diseases, others
from fundus_jax.train_locator.canvas import Map, Planes, Random
from fundus_jax.train_locator.eyes import Eye, dice, drawn_eyes
from fundus_jax.train_locator.rounds import Course, Source
from fundus_jax.training import losses

SHARES = {"palm": 4, "drishti_gs": 1.5, "idrid": 1, "drions": 0.7, "refuge_crops": 1.3}
SHARES |= {"small_cups": 1.3, "hygd": 4, "drawn": 0.8}
STORED_SIZE = 176  # leaves room to zoom in
CIRCLE = (np.hypot(*canvas.axes(STORED_SIZE)) < 0.5)[..., None]


class Square(NamedTuple):
    layers: UInt8[np.ndarray, "stored stored 4"]  # RGB and the disc
    side: int
    is_myopic: bool


def train(
    sets: Mapping[str, list[Eye]], folder: Path, epochs: int, start: str, other: str
) -> Model:
    """A third of the epochs go into a first network, unless `start` is the folder of one.

    `other` may name a folder of pictures without a retina.
    """
    course = Course(LOCATOR, example, losses.disc_and_side)
    if start:
        first, rates = dataclasses.replace(LOCATOR, folder=Path(start)), (1.2e-3, 5e-5)
    else:
        annotated = {name: eyes for name, eyes in sets.items() if eyes[0].mask is not None}
        first = course.train(_sources(annotated), epochs // 3, (4e-3, 2e-3), folder / "annotated")
        epochs, rates = epochs - epochs // 3, (3e-3, 1e-4)
    everything = {name: model_labelled(eyes, Locator(first)) for name, eyes in sets.items()}
    # Shown so much painted atrophy, it would take a sharply drawn rim for more.
    everything["drawn"] = drawn_eyes(folder)
    sources = _sources(everything) | (others.sources(Path(other), 0.8) if other else {})
    return course.train(sources, epochs, rates, folder / "everything", first)


def _sources(sets: Mapping[str, list[Eye]]) -> dict[str, Source]:
    random = np.random.default_rng(0)
    return {
        name: Source(SHARES[name], [list(squares(eye, random)) for eye in eyes])
        for name, eyes in sets.items()
    }


def squares(eye: Eye, random: Random) -> Iterator[Square]:
    """The whole field and close-ups. At times also a bright place far from the disc, a 30° view
    or a crop."""
    retina, disc, field = eye.retina, eye.disc, eye.retina.field
    layers = np.dstack([retina.on_black, eye.mask])  # type: ignore[list-item]

    def square(x: float, y: float, side: float, is_round: bool = False) -> Square:
        cut = Frame.centred(x, y, side).extract(layers, retina.reduction, STORED_SIZE)
        return Square(cut * CIRCLE if is_round else cut, eye.side, bool(eye.myopia))

    yield square(*field.centre, field.width)
    yield square(disc.x, disc.y, random.uniform(0.9, 1.5) * CLOSE_UP * disc.diameter)
    if random.random() < 0.15:
        yield square(disc.x, disc.y, random.uniform(1.3, 2) * disc.diameter)
    if field.width > 4 * disc.diameter and random.random() < 0.5:
        side = random.uniform(1.5, 4) * disc.diameter
        yield square(*_decoy(eye, random), side, is_round=random.random() < 0.5)
    if field.width > 4 * disc.diameter and random.random() < 0.4:
        yield square(disc.x, disc.y, random.uniform(3.5, 5) * disc.diameter, is_round=True)


def _decoy(eye: Eye, random: Random) -> tuple[float, float]:
    """Of some places far from the disc, the one that is brightest against its surroundings."""
    disc, reduction = eye.disc, eye.retina.reduction
    green, radius = eye.retina.on_black[..., 1], round(disc.diameter / reduction / 2)
    rows, columns = np.nonzero(green > 8)
    chosen = random.choice(len(rows), random.choice([8, 100]))
    rows, columns = rows[chosen], columns[chosen]
    near, around = (cv2.blur(green, (side, side)).astype(int) for side in (radius, 4 * radius))
    is_far = np.hypot(columns * reduction - disc.x, rows * reduction - disc.y) > 2 * disc.diameter
    best = np.where(is_far, (near - around)[rows, columns], -255).argmax()
    return columns[best] * reduction, rows[best] * reduction


def example(square: Square | others.Other, random: Random) -> tuple[inputs.Square, np.ndarray]:
    """The targets are the disc's mask, and that mask times the side."""
    size = LOCATOR.size
    if isinstance(square, Square):
        image, disc, side = _painted(square, random, size)
    else:
        image, disc, side = others.painted(square, random, size), np.zeros((size, size), "f"), 0
    if (chance := random.random()) < 0.25:
        field = camera.aperture(random, size)
    elif chance < 0.42 and disc.any():
        field = camera.at_the_edge(random, disc)
    else:
        field = (
            camera.cropped(random, disc)
            if chance < 0.5 and disc.mean() > 0.04
            else np.ones_like(disc)
        )
    image, disc = camera.recoloured(random, image * field), disc * field
    if random.random() < 0.2:
        image = camera.exposed(random, image)
    image, _ = camera.spoiled(random, image, chance=0.25, most=0.8)
    return canvas.pixels_of(image), np.dstack([disc, side * disc])


def _painted(square: Square, random: Random, size: int) -> tuple[Planes, Map, int]:
    """The picture, its disc and its side."""
    way = random.choice([-1, 1]).item()
    x, y = (0.92 * axis for axis in camera.reframed(random, size, 0.25, 0.35, 0.1))
    is_painted = random.random() < (0.1 if square.is_myopic else 0.45)
    if is_painted:
        x, y = diseases.tilted(random, x, y, square.layers[::2, ::2, 3] * np.float32(1 / 255))
    layers = canvas.sampled(square.layers, x[:, ::way], y[:, ::way])
    image, disc, side = layers[:3], layers[3], way * square.side
    if is_painted:
        image = diseases.myopic(random, image, disc, side)
    elif random.random() < 0.5:
        image = diseases.paled(random, image, disc)
    return image, disc, side


def model_labelled(eyes: Sequence[Eye], teacher: Locator) -> list[Eye]:
    """Fills in the discs and sides that are missing, where the teacher is fairly sure."""
    labelled = []
    for eye in eyes:
        if eye.mask is None:
            sighting = teacher.locate(eye.retina)
            if not (sighting and sighting.is_found):
                continue
            eye = dataclasses.replace(eye, mask=eye.mask_of(sighting.frame, sighting.mask))
        side = eye.side_by_position()
        if not side and abs(logit := teacher.right_eye(eye.retina, eye.disc)) > CLEAR_SIDE:
            side = int(np.sign(logit))
        labelled.append(dataclasses.replace(eye, side=side))
    return labelled


def measure(name: str, eyes: Sequence[Eye], model: Model) -> pd.DataFrame:
    """Centres within a quarter of a diameter, and mean Dice. A disc not found scores 0 in both."""
    rows = []
    for eye in eyes:
        row = {"set": f"{name} {eye.myopia}".strip(), "found": 0, "hits": 0, "dice": 0.0}
        sighting, disc = Locator(model).locate(eye.retina), eye.disc
        if sighting and sighting.is_found and eye.mask is not None:
            error = np.hypot(sighting.disc.x - disc.x, sighting.disc.y - disc.y)
            overlap = dice(eye.mask, eye.mask_of(sighting.frame, sighting.mask))
            row |= {"found": 1, "hits": int(error <= disc.diameter / 4), "dice": overlap}
        rows.append(row)
    sums = {name: (name, "sum") for name in ("found", "hits")}
    return pd.DataFrame(rows).groupby("set").agg(n=("hits", "size"), **sums, dice=("dice", "mean"))
