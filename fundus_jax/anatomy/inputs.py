"""What the anatomy networks see of a square of a photograph."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Square = UInt8[np.ndarray, "size size 3"]
Input = Float[np.ndarray, "size size 3"]

DARK = 8  # a pixel whose brightest channel is below this is surround
COARSE = 4  # wide blurs are taken on a copy that is this many times smaller


def local_contrast(square: Square) -> Input:
    """Detail on the scale of its surroundings, so that haze, shadow and glare hide no disc."""
    image, lit = square * np.float32(1 / 255), _lit(square)
    detail = (image - _blurred(image, lit, len(square) / 12)) * lit
    energy = _blurred(cv2.transform(detail * detail, np.full((3, 3), 1 / 3)), lit, len(square) / 7)
    return detail / (np.sqrt(energy) + 0.005)


def standardised(square: Square) -> Input:
    """Without the mean colour, and at one contrast. A cup's pallor survives that."""
    lit = _lit(square)
    mean, deviation = cv2.meanStdDev(square, mask=lit[..., 0].astype(np.uint8))
    spread = 2 + 0.5 * (deviation + deviation.mean())
    return cv2.transform(np.float32(square), np.hstack([np.eye(3), -mean]) / spread) * lit  # type: ignore[call-overload]


def with_detail(square: Square) -> Input:
    """Brightness, redness and fine detail. Here a loss of contrast must show."""
    red, green, _ = cv2.split(square * np.float32(1 / 255))
    smooth = cv2.GaussianBlur(green, (0, 0), 1.5)
    detail = np.tanh(15 * (green - smooth) / (smooth + 0.1))
    return cv2.merge([2 * (red + green) - 1.5, 3 * (red - green), 2 * detail])


def _lit(square: Square) -> Input:
    is_lit = cv2.inRange(square, (0, 0, 0), (DARK - 1,) * 3) == 0
    return cv2.merge([is_lit.astype(np.float32)] * 3)


def _blurred(image: Input, weight: Input, sigma: float) -> Input:
    """A pixel of weight zero affects no other."""
    side = len(image) // COARSE
    total, count = (
        cv2.GaussianBlur(
            cv2.resize(one, (side, side), interpolation=cv2.INTER_AREA), (0, 0), sigma / COARSE
        )
        for one in (image * weight, weight)
    )
    return cv2.resize(total / (count + 1e-6), image.shape[:2])
