"""Pictures without a retina: a folder's, and drawn eyes and patterns. Many hold a sort of disc."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.inputs import Square
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import InputError, PhotographError
from fundus_jax.train_locator import camera, canvas
from fundus_jax.train_locator.canvas import Map, Planes, Random, colour, edge, mixed, noise
from fundus_jax.train_locator.rounds import Source

Other = Square | Callable[[Random, int], Planes]

STORED_SIZE = 176
SKINS = [(0.9, 0.7, 0.6), (0.8, 0.55, 0.4), (0.55, 0.35, 0.25), (0.7, 0.35, 0.2)]
IRISES = [(0.3, 0.17, 0.08), (0.12, 0.08, 0.06), (0.35, 0.45, 0.5), (0.45, 0.4, 0.2)]
# Dark, with the red reflex, and with two kinds of cataract
PUPILS = [(0.03, 0.03, 0.03), (0.95, 0.4, 0.15), (0.75, 0.75, 0.7), (0.65, 0.55, 0.25)]


def sources(folder: Path, share: float) -> dict[str, Source]:
    return {
        "other": Source(0.6 * share, list(_pictures_in(folder))),
        "eyes": Source(0.17 * share, [[outer_eye]] * 2),
        "patterns": Source(0.23 * share, [[pattern]] * 2),
    }


def _pictures_in(folder: Path) -> Iterator[list[Square]]:
    """Each whole, and parts of it: more of a larger one."""
    if not (files := sorted(filter(Path.is_file, folder.rglob("*")))):
        raise InputError(f"There are no pictures in {folder}.")
    random = np.random.default_rng(0)
    for file in files:
        with contextlib.suppress(PhotographError):
            photograph = Photograph.open(str(file))
            pixels, _ = photograph.decode(min(photograph.width, photograph.height) / 500)
            height, width, _ = pixels.shape
            if (shorter := min(height, width)) < 64:
                continue
            frames = [Frame.centred(width / 2, height / 2, max(height, width))]
            for _ in range(min(shorter // 100, 6)):
                side = shorter * 0.25 ** random.random()
                left, top = random.random(2) * (width - side, height - side)
                frames.append(Frame(left, top, side))
            yield [frame.extract(pixels, 1, STORED_SIZE) for frame in frames]


def painted(other: Other, random: Random, size: int) -> Planes:
    """In other colours too, and often in a retina's, so that colour cannot tell them apart."""
    if callable(other):
        image = other(random, size)
    else:
        x, y = camera.reframed(random, size, 0.3, random.choice([0.1, 3]).item(), 0.1)
        image = canvas.sampled(other, 0.8 * random.choice([-1, 1]).item() * x, 0.8 * y)
        if random.random() < 0.4:
            image = image[random.permutation(3)]
        if random.random() < 0.15:
            image = 1 - image
    if random.random() < 0.35:
        green = random.uniform(0.35, 0.7)
        grey = mixed(image.mean(axis=0), colour(0.5)[0], random.uniform(0, 0.7))
        warm = grey * colour(1.3, 1.3 * green, green * random.random())
        image = mixed(image, warm, random.uniform(0.5, 1))
    return image


def outer_eye(random: Random, size: int) -> Planes:
    def one_of(colours: list[tuple[float, float, float]]) -> Planes:
        return colour(*random.choice(colours) * random.uniform(0.8, 1.2, 3))

    def mottled(planes: Planes, strength: float, *cells: float) -> Planes:
        return planes * (1 + random.uniform(0, strength) * noise(random, size, *cells))

    iris, soft = random.uniform(0.1, 0.48), random.uniform(1, 4) / size
    x, y = canvas.axes(size) + colour(*random.normal(0, 0.07, 3))[:2]
    distance = np.hypot(x, y)
    image = mottled(colour(0.9, *random.uniform(0.6, 0.9, 2)), 0.1, 5)
    image = mixed(image, colour(0.7, 0.15, 0.1), random.random() * _lines(random, size, 25, 0.3))
    fibres = np.interp(np.arctan2(y, x), np.linspace(-np.pi, np.pi, 90), random.normal(1, 0.2, 90))
    stroma = mottled(one_of(IRISES), 0.25, 30) * (1.3 - 0.6 * (distance / iris) ** 4).clip(0.5)
    image = mixed(image, stroma * fibres.astype(np.float32), edge(iris - distance, 2 * soft))
    pupil = edge(iris * random.uniform(0.2, 0.85) - distance, soft)
    image = mixed(image, mottled(one_of(PUPILS), 0.25, random.uniform(4, 30)), pupil)

    opening = iris * random.uniform(0.6, 1.4) * (1 - (x / iris / random.uniform(2, 3)) ** 2)
    from_lids = opening - abs(y - iris * random.uniform(-0.1, 0.3))
    skin = mottled(mottled(mottled(one_of(SKINS), 0.2, 4), 0.08, 30, 6), 0.05, size)
    image = mixed(skin, image, edge(from_lids, 2 * soft))
    lashes = np.exp(-((from_lids / iris / 0.25 + 0.3) ** 2))
    lashes *= edge(noise(random, size, 10, 60) + random.uniform(-1, 1.5), 1) * edge(0.1 - y, 0.3)
    image = image * (1 - random.random() * lashes)
    for across, down, reach in random.normal(0, 0.3 * iris, (random.integers(4), 3)).tolist():
        glint = edge(0.5 * abs(reach) - np.hypot(x - across, y - down), soft)
        image = mixed(image, colour(1, 1, 1), glint)
    return image * edge(1.2 - random.uniform(0, 2) * distance, 1.5)


def pattern(random: Random, size: int) -> Planes:
    """Clouds under blobs and lines, often in a retina's colours."""
    is_warm = random.random() < 0.6

    def any_colour() -> Planes:
        if is_warm:
            return colour(1, *sorted(random.uniform(0.1, 0.9, 2))[::-1]) * random.uniform(0.2, 1)
        return colour(*random.random(3))

    x, y = canvas.axes(size)
    image = mixed(any_colour(), any_colour(), edge(noise(random, size, random.uniform(2, 12)), 3))
    for _ in range(int(2 ** random.uniform(-1, 4))):
        across, down, reach = random.uniform(-0.45, 0.45, 3).tolist()
        distance = np.hypot((x - across) * random.uniform(0.7, 1.4), y - down)
        blob = edge(0.03 + reach**2 - distance, 0.005 * 30 ** random.random())
        image = mixed(image, any_colour(), blob)
    if random.random() < 0.25:  # specks
        specks = noise(random, size, random.uniform(15, size)) - random.uniform(1, 2.5)
        image = mixed(image * random.random(), any_colour(), edge(specks, 0.5))
    if random.random() < 0.3:
        image = mixed(image, any_colour(), _lines(random, size, int(random.integers(2, 40)), 1))
    return image * (1 + 0.3 * random.random() ** 3 * noise(random, size, random.uniform(8, size)))


def _lines(random: Random, size: int, count: int, length: float) -> Map:
    drawn = np.zeros((size, size), np.uint8)
    steps = random.normal(0, length / 8, (count, 1, 2)) + random.normal(0, 0.02, (count, 6, 2))
    points = size * (random.random((count, 1, 2)) + steps.cumsum(axis=1))
    cv2.polylines(drawn, list(points.astype(np.int32)), False, (255,), 1, cv2.LINE_AA)
    return drawn * np.float32(1 / 255)
