"""Resizing without aliasing, faster than OpenCV's average over areas."""

import cv2
import numpy as np
from jaxtyping import UInt8

Pixels = UInt8[np.ndarray, "height width channels"]

SMALL = 256  # pixels; up to here the exact average is quick enough


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    """Interpolates to the nearest multiple of the size, as only whole factors average quickly."""
    if max(pixels.shape) > SMALL:
        factor = max(round(pixels.shape[1] / width), round(len(pixels) / height), 1)
        pixels = cv2.resize(pixels, (factor * width, factor * height))
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
