"""Making a few data sets look like many clinics: other cameras, and what spoils a photograph."""

import cv2
import numpy as np

from fundus_jax.train_locator import canvas
from fundus_jax.train_locator.canvas import Map, Planes, Random, colour, edge, mixed, noise


def reframed(random: Random, size: int, zoom: float, turn: float, shift: float) -> tuple[Map, Map]:
    """Where each pixel comes from, after zooming, stretching, turning and shifting up to these."""
    scale, stretch, angle, across, down = random.uniform(-1, 1, 5).tolist()
    x, y = canvas.axes(size) * np.float32(np.exp(zoom * scale))
    x, y = canvas.turned(x * float(np.exp(zoom * stretch**3)), y, turn * angle)
    return x + shift * across, y + shift * down


def aperture(random: Random, size: int) -> Map:
    """A field's edge on any side, so that the real one does not give the eye's side away."""
    across, down, reach = random.uniform(-1, 1, 3).tolist()
    x, y = canvas.axes(size)
    left, top = 0.7 * across * abs(across), 0.2 * down * abs(across)
    radius = (left**2 + top**2) ** 0.5 + 0.4 + 0.15 * reach
    return edge(radius - np.hypot(x - left, y - top), 1 / size)


def at_the_edge(random: Random, disc: Map) -> Map:
    """A field whose edge passes by the disc, or cuts up to half of it off."""
    (x, y), (across, down, radius) = canvas.axes(len(disc)), canvas.circle_of(disc)
    inwards, aside = canvas.turned(
        random.choice([-1, 1]).item() * (x - across), y - down, random.normal(0, 0.3)
    )
    field = radius * random.uniform(5, 9)
    centre = field - radius * random.uniform(0, 1.3)
    return edge(field - np.hypot(inwards - centre, aside), 1 / len(disc))


def cropped(random: Random, disc: Map) -> Map:
    """A tight box around the disc, as in data sets of disc crops."""
    (x, y), (across, down, radius) = canvas.axes(len(disc)), canvas.circle_of(disc)
    left, right, top, bottom = radius * random.uniform(1.1, 1.7) * random.uniform(1, 1.2, 4)
    inside = (across - left < x) & (x < across + right) & (down - top < y) & (y < down + bottom)
    return inside.astype(np.float32)


def recoloured(random: Random, image: Planes) -> Planes:
    """Another sensor and exposure. Red-free photographs are saved as grey, or as green alone."""
    gammas = np.exp(random.uniform(-0.55, 0.15) + random.uniform(0, 0.4, 3))
    image = np.maximum(image, 0) ** colour(*gammas) * float(np.exp(random.uniform(-0.5, 0.3)))
    if (chance := random.random()) < 0.08:
        return image[1] * (colour(0, 1.3, 0) if chance < 0.02 else colour(1.3, 1.3, 1.3))
    return mixed(image, image.mean(axis=0), 0.5 * random.random() ** 3)


def exposed(random: Random, image: Planes) -> Planes:
    """From dim to burnt out in red, and from orange to green or bluish, whatever its camera's."""
    green, blue = np.exp(random.normal(0, (0.2, 0.35))).tolist()
    image = image * canvas.colour(1, green, green * blue)
    level = float(canvas.average(image, canvas.lit(image)).max()) + 0.01
    return np.minimum(image * (random.uniform(0.3, 1.05) / level), 1)


def spoiled(random: Random, image: Planes, chance: float, most: float) -> tuple[Planes, float]:
    """Defocus, shadow, haze, glare and underexposure, each by `chance`, in strengths up to `most`.

    Also returns the share of the retina's detail that is left.
    """
    size, field = image.shape[1], canvas.lit(image)
    focus, shadow, haze, glare, dark = (
        most * random.random(5) * (random.random(5) < chance)
    ).tolist()
    left = np.ones((size, size), np.float32)
    if focus:
        sigma = 0.3 + 2.2 * focus**1.5
        total, weight = np.split(canvas.blurred(np.stack([*image * field, field]), sigma), [3])
        image, left = field * total / (weight + 1e-3), left * 1.07 / (1 + (sigma / 1.1) ** 2)
    if shadow:
        light = 1 - min(1.5 * shadow, 0.98) * edge(noise(random, size, 3) + 1.5 * shadow - 0.9, 1.5)
        image, left = image * light, left * np.minimum(1, 1.25 * light)
    if haze:
        veil = min(1.1 * haze, 0.95) * edge(noise(random, size, 3) + 1.5, 3) * field
        tint = canvas.average(image, field) * random.uniform(0.6, 1.3)
        image = mixed(
            image, tint + random.uniform(0, 0.25) * colour(*random.uniform(0.6, 1, 3)), veil
        )
        left = left * np.minimum(1, 1.1 * (1 - veil))
    if glare:
        x, y = canvas.axes(size) + colour(*random.uniform(-0.2, 0.2, 3))[:2]
        light = edge(np.hypot(x, y) - 0.62 + 0.35 * glare, random.uniform(0.1, 0.4)) * field
        light *= edge(noise(random, size, 3) + 1, 2)
        image = mixed(image, colour(1, random.uniform(0.7, 1), random.uniform(0.4, 0.9)), light)
        left = left * (1 - light)
    if dark:
        gain = 1 - 0.88 * dark**0.5
        image = image * gain
        left = left * min(1, float(canvas.average(image, field).mean()) / 0.13)
    if random.random() < 0.2:  # dust on the lens
        image = image + 0.15 * field * np.maximum(noise(random, size, 24) - 2, 0)
    grain = 0.008 * random.random() ** 2 * random.standard_normal((size, size), np.float32)
    return image + grain * field, float((left * field).sum() / (field.sum() + 1e-3))


def coarsened(random: Random, image: Planes, least: float) -> Planes:
    """As if from a file with down to this share of the pixels across, saved as JPEG."""
    size = image.shape[1]
    small = (round(size * least ** random.random()),) * 2
    pixels = cv2.resize(canvas.pixels_of(image), small, interpolation=cv2.INTER_AREA)
    _, saved = cv2.imencode(
        ".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(70, 99))]
    )
    return canvas.planes_of(cv2.resize(cv2.imdecode(saved, cv2.IMREAD_COLOR), (size, size)))  # type: ignore[arg-type]
