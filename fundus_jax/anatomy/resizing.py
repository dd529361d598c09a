"""Resizing without aliasing, several times faster than OpenCV's averaging over areas."""

import math

import cv2
import numpy as np
from jaxtyping import UInt8

Pixels = UInt8[np.ndarray, "height width channels"]


def halved(pixels: Pixels) -> Pixels:
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    """Interpolation skips no pixel up to a factor of two, and halving does the rest."""
    factor = max(pixels.shape[1] / width, len(pixels) / height)
    halvings = max(math.ceil(math.log2(factor)) - 1, 0)
    pixels = cv2.resize(pixels, (width << halvings, height << halvings))
    for _ in range(halvings):
        pixels = halved(pixels)
    return pixels
