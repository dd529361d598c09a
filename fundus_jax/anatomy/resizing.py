"""Resizing without aliasing, faster than OpenCV's average over areas."""

import cv2
import numpy as np
from jaxtyping import UInt8

Pixels = UInt8[np.ndarray, "height width channels"]


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    """Interpolates to the nearest multiple of the size, as only whole factors average quickly."""
    factor = max(round(pixels.shape[1] / width), round(len(pixels) / height), 1)
    multiple = cv2.resize(pixels, (factor * width, factor * height))
    return cv2.resize(multiple, (width, height), interpolation=cv2.INTER_AREA)
