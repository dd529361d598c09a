"""Telling a file with several photographs, such as a report's page, from a single one."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import UInt8

from fundus_jax.anatomy.field import Region

SMALLEST = 0.4  # of the first field's radius: a second that is smaller is an inset or a logo
SOLID = 0.98  # of its convex hull; a region that fills so much has no neck


def fields(regions: Sequence[Region]) -> Region | None:
    """Where they are, if the picture has two round fields that at most touch."""
    for lit in reversed(regions):  # the tightest first
        contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        hull = cv2.contourArea(cv2.convexHull(np.vstack(contours))) if contours else 0
        if cv2.countNonZero(lit) >= SOLID * hull:
            continue
        filled = cv2.drawContours(np.zeros_like(lit), contours, -1, (1,), cv2.FILLED)
        # Touching fields enclose a gap, which must stay.
        if _has_two(lit) or (not np.array_equal(filled, lit) and _has_two(filled)):
            return lit
    return None


def _has_two(lit: UInt8[np.ndarray, "height width"]) -> bool:
    depth = cv2.distanceTransform(np.pad(lit, 1), cv2.DIST_L2, 5)
    _, radius, _, first = cv2.minMaxLoc(depth)
    # Beside the largest circle that fits, a shadow can leave a lobe, but no field of its own.
    rest = cv2.circle(depth.copy(), first, int(1.3 * radius), (0,), cv2.FILLED)
    _, other, _, second = cv2.minMaxLoc(rest)
    if other < max(SMALLEST * radius, 0.05 * max(lit.shape)):
        return False
    x, y = np.linspace(first, second, 50).round().astype(int).T
    has_neck = depth[y, x].min() < 0.7 * other
    return has_neck and _is_round(depth, first, radius) and _is_round(depth, second, other)


def _is_round(depth: np.ndarray, centre: Sequence[int], radius: float) -> bool:
    """Most of the ring just outside the circle is surround."""
    ring = cv2.circle(np.zeros(depth.shape, np.uint8), centre, int(1.3 * radius), (1,), 1)
    return bool((depth[ring > 0] > 0).sum() < 0.45 * 2 * np.pi * 1.3 * radius)
