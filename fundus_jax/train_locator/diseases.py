"""Painting what makes a disc hard to find: myopia's atrophy, and glaucoma's pallor."""

import cv2
import numpy as np

from fundus_jax.train_locator import canvas
from fundus_jax.train_locator.canvas import Map, Planes, Random, colour, edge, mixed, noise


def tilted(random: Random, x: Map, y: Map, disc: Map) -> tuple[Map, Map]:
    """A myopic disc is seen at a slant, as an upright oval. This bends the places to sample."""
    across, down, radius = canvas.circle_of(disc)
    angle = random.normal(0, 0.35)
    along, _ = canvas.turned(x - across, y - down, angle)
    near = np.exp(-((x - across) ** 2 + (y - down) ** 2) / (2.2 * radius + 1e-3) ** 2)
    pull = random.uniform(0, 1.1) * near * along
    return x + float(np.cos(angle)) * pull, y - float(np.sin(angle)) * pull


def paled(random: Random, image: Planes, disc: Map) -> Planes:
    """A glaucomatous disc is often greyer than a healthy one, and no brighter than the retina."""
    soft, around = _soft(disc), _around(image, disc)
    glow = canvas.average(image, disc) - around
    image = image - random.uniform(0, 0.7) * soft * glow * canvas.lit(image)
    return mixed(image, 1.2 * image.mean(axis=0), random.uniform(0, 0.6) * soft)


def myopic(random: Random, image: Planes, disc: Map, side: float) -> Planes:
    """A flat, pink disc beside bare sclera, in a thin retina. The vessels run over all of it.

    `side` is 1 for a right eye, whose temporal side is on the left, -1 for a left, or 0.
    """
    size, field = len(disc), canvas.lit(image)
    radius = canvas.circle_of(disc)[2]
    scale = radius if radius > 0.03 else random.uniform(0.05, 0.17)
    closing = np.ones((2 * round(0.2 * scale * size) + 1,) * 2, np.uint8)
    ground = np.stack([cv2.morphologyEx(plane, cv2.MORPH_CLOSE, closing) for plane in image])
    vessels = ((image + 0.02) / (ground + 0.02)) ** random.uniform(0.7, 1.5)
    soft, around = _soft(disc), _around(ground, disc)

    pink = around * random.uniform(0.9, 1.5) * colour(1, *[random.uniform(0.85, 1.3)] * 2)
    ground = mixed(ground, pink, random.uniform(0.1, 1) * np.minimum(1, 1.5 * soft))
    choroid = _ridges(random, size, random.uniform(2, 5) / scale) - 0.4
    strength = 0.6 * random.random() ** 2 * edge(noise(random, size, 4) + 1, 2) * (1 - soft)
    ground = ground * (1 + strength * choroid * colour(1, 0.8, 0.5))

    outer, inner = _atrophy(random, disc, side, scale)
    for region, gains in ((outer, (0.7, 1.6)), (inner, (1.1, 2.3))):
        green = random.uniform(0.55, 0.95)
        white = colour(1, green, green * random.uniform(0.4, 0.8)) * float(around.max())
        sclera = white * random.uniform(*gains) * (1 + 0.2 * noise(random, size, 1 / scale))
        streaks = _ridges(random, size, random.uniform(2, 6) / scale) ** 2
        sclera *= 1 - 0.7 * random.random() ** 2 * streaks * colour(0.5, 1, 1)
        specks = noise(random, size, 7 / scale) + 0.7 * noise(random, size, 1.5 / scale)
        pigment = edge(specks + 6 * region * (1 - region) - random.uniform(1, 3), 1.5)
        sclera *= 1 - random.uniform(0, 0.7) * pigment
        ground = mixed(ground, sclera, random.uniform(0.5, 1) * region * (1 - soft))
    image = canvas.blurred(ground, random.uniform(0.3, 0.9)) * vessels * field
    return image / max(1, random.uniform(0.6, 1) * float(image[0].max()))


def _atrophy(random: Random, disc: Map, side: float, scale: float) -> tuple[Map, Map]:
    """A wide, dull zone, and a bright one: a crescent or a ring, and patches far from the disc."""
    size, (across, down, radius) = len(disc), canvas.circle_of(disc)
    x, y = canvas.axes(size)
    ragged = 0.1 * noise(random, size, 1.5 / scale) + 0.04 * noise(random, size, 5 / scale)
    ragged *= random.random()
    is_temporal = side and random.random() < 0.7
    way = -side if is_temporal else random.choice([-1.0, 1.0])
    along, aside = canvas.turned(float(way) * (x - across), y - down, random.normal(0, 0.45))
    zones, grown = [], scale * random.uniform(0.2, 1.6) ** 2
    for reach in (grown * random.uniform(1, 1.8), grown):
        offset = (reach + 0.6 * scale) * random.random() ** 0.35
        distance = np.hypot(along - offset, aside * random.uniform(0.8, 1.15)) * (1 + ragged)
        zone = edge(0.85 * scale + reach - distance, random.uniform(0.05, 0.6) * scale)
        if radius < 0.03:
            zone *= 0
        if random.random() < 0.35:
            patches = noise(random, size, random.uniform(0.3, 0.9) / scale) + 3 * ragged
            zone = np.maximum(zone, edge(patches - random.uniform(0.7, 1.8), 0.2))
        zones.append(zone)
    return zones[0] * (random.random() < 0.6), zones[1]


def _ridges(random: Random, size: int, cells: float) -> Map:
    """Winding lines, like the choroid's vessels."""
    across = cells * random.uniform(0.4, 1.3)
    return np.maximum(1 - 1.3 * abs(noise(random, size, cells, across)), 0)


def _soft(disc: Map) -> Map:
    """Or the network would learn to find the edge of what is painted."""
    return cv2.GaussianBlur(disc, (0, 0), 0.5 + len(disc) * canvas.circle_of(disc)[2] / 10)


def _around(image: Planes, disc: Map) -> Planes:
    (x, y), (across, down, radius) = canvas.axes(len(disc)), canvas.circle_of(disc)
    near = np.hypot(x - across, y - down) < max(3 * radius, 0.2)
    return canvas.average(image, near * (1 - disc) * canvas.lit(image))
