"""Pictures as planes of floats, on which NumPy is fastest, and the patterns to paint them with."""

import functools

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Random = np.random.Generator
Planes = Float[np.ndarray, "planes size size"]  # from 0 to 1
Map = Float[np.ndarray, "size size"]


def planes_of(pixels: UInt8[np.ndarray, "size size planes"]) -> Planes:
    return np.stack(cv2.split(pixels)) * np.float32(1 / 255)


def pixels_of(planes: Planes) -> UInt8[np.ndarray, "size size planes"]:
    return cv2.convertScaleAbs(cv2.merge(list(np.maximum(planes, 0))), alpha=255)


@functools.cache
def axes(size: int) -> Planes:
    """x and y, from -1/2 to 1/2."""
    return np.stack(np.meshgrid(*[(np.arange(size, dtype=np.float32) + 0.5) / size - 0.5] * 2))


def turned(x: Map, y: Map, angle: float) -> tuple[Map, Map]:
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * x - sine * y, sine * x + cosine * y


def sampled(pixels: UInt8[np.ndarray, "stored stored planes"], x: Map, y: Map) -> Planes:
    """At places in the units of `axes`, and black outside."""
    across, down = (np.float32(len(pixels) * (one + 0.5) - 0.5) for one in (x, y))
    return planes_of(cv2.remap(pixels, across, down, cv2.INTER_LINEAR))  # type: ignore[call-overload]


def circle_of(mask: Map) -> tuple[float, float, float]:
    """The centre and the radius of a mask's region, in the units of `axes`."""
    (x, y), area = axes(len(mask)), float(mask.sum()) + 1e-3
    radius = (area / np.pi) ** 0.5 / len(mask)
    return float((x * mask).sum()) / area, float((y * mask).sum()) / area, radius


def colour(*channels: float) -> Float[np.ndarray, "3 1 1"]:
    return np.array(channels, np.float32)[:, None, None]


def noise(random: Random, size: int, cells: float, columns: float = 0) -> Map:
    """Smooth, with a deviation of about 1, and so many bumps down and across."""
    shape = (round(min(max(count, 2), size)) for count in (cells, columns or cells))
    drawn = random.standard_normal(tuple(shape), np.float32)
    return cv2.resize(drawn, (size, size), interpolation=cv2.INTER_CUBIC)


def blurred(planes: Planes, sigma: float) -> Planes:
    return np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])


def edge(inside: Map, width: float) -> Map:
    """1 where `inside` is positive and 0 elsewhere, with a ramp of that width."""
    return (inside / width + 0.5).clip(0, 1)


def mixed(planes: Planes, other: Planes, share: Map | float) -> Planes:
    return planes + share * (other - planes)


def lit(planes: Planes) -> Map:
    return (20 * planes[:3].max(axis=0) - 0.5).clip(0, 1)


def average(planes: Planes, weight: Map) -> Float[np.ndarray, "3 1 1"]:
    return (planes * weight).sum(axis=(1, 2), keepdims=True) / (weight.sum() + 1e-3)
