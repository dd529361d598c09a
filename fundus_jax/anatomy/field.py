"""The field of view: the lit circle, which the sensor may have cut at its edges.

It is fitted as an upright ellipse, because exports are often stretched to a square.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from fundus_jax.anatomy.resizing import resized
from fundus_jax.errors import PhotographError

WORKING_SIZE = 256
TOLERANCE = 1.5  # how far a point of the outline may lie from the ellipse, in working pixels
# Of the retina's brightness. The low one keeps shadows in; the high one keeps glow out.
THRESHOLDS = (0.1, 0.3)
FINALISTS = 12  # of the ellipses, which every sixth point of the outline picks

Points = Float[np.ndarray, "points 2"]
Region = UInt8[np.ndarray, "height width"]
# Fixed, so that a photograph always gives the same field.
_SAMPLES = np.random.default_rng(0).random((100, 4))


@dataclasses.dataclass(frozen=True)
class Field:
    """What lies in both an ellipse and a box, in pixels of the original."""

    ellipse: tuple[float, ...]  # x, y, radius across, radius down
    box: tuple[float, ...]  # left, top, right, bottom

    @property
    def width(self) -> float:
        left, top, right, bottom = self.box
        return max(right - left, bottom - top)

    @property
    def centre(self) -> tuple[float, float]:
        left, top, right, bottom = self.box
        return (left + right) / 2, (top + bottom) / 2

    def holds(self, x: float, y: float) -> bool:
        """With a little slack, since a disc may be cut by the edge."""
        left, top, right, bottom = self.box
        reach = np.hypot(*(np.subtract((x, y), self.ellipse[:2]) / self.ellipse[2:]))
        return bool(left <= x <= right and top <= y <= bottom and reach < 1.05)


class _Fit(NamedTuple):
    score: float
    centre: Float[np.ndarray, " 2"]
    radii: Float[np.ndarray, " 2"]
    outline: Points


def overview(
    pixels: UInt8[np.ndarray, "height width 3"], width: int, height: int
) -> UInt8[np.ndarray, "rows columns 3"]:
    """The picture, WORKING_SIZE pixels along its longer side."""
    scale = WORKING_SIZE / max(width, height)
    shape = (max(1, round(width * scale)), max(1, round(height * scale)))
    return resized(pixels, *shape)


def find_field(regions: Sequence[Region], width: int, height: int) -> Field:
    """From the `lit_regions` of a picture whose original is `width` by `height`."""
    shape, scale = regions[0].shape[::-1], WORKING_SIZE / max(width, height)
    outlines = list(_outlines(regions))
    if not outlines:
        raise PhotographError("no field of view: the picture is blank")
    fits = [fit for outline in outlines if (fit := _fit_ellipse(outline))]
    if not fits:  # a crop with no surround
        return Field((width / 2, height / 2, width, height), (0, 0, width, height))
    _, centre, radii, outline = max(fits, key=lambda fit: fit.score)

    # A shadow at the side looks like surround, but only a true cut is long and straight.
    box = np.concatenate([centre - radii, centre + radii])
    for side, edge in enumerate([*outline.min(axis=0), *outline.max(axis=0)]):
        axis = side % 2
        chord = (
            2 * radii[1 - axis] * np.sqrt(max(1 - ((edge - centre[axis]) / radii[axis]) ** 2, 0))
        )
        if (abs(outline[:, axis] - edge) <= 1).sum() > 0.6 * min(chord, shape[1 - axis]):
            box[side] = edge + (-0.5 if side < 2 else 0.5)
    ellipse = np.concatenate([centre, radii + 0.5]) / scale
    return Field(tuple(ellipse), tuple(np.clip(box / scale, 0, (width, height, width, height))))


def _outlines(regions: Sequence[Region]) -> Iterator[Points]:
    """Borders of the largest region that differs from the surround."""
    for lit in regions:
        contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        outline = max(contours, key=cv2.contourArea, default=None)
        if outline is not None and cv2.contourArea(outline) > 0.02 * lit.size:
            yield outline[:, 0] + 0.5


def lit_regions(small: UInt8[np.ndarray, "height width 3"]) -> Iterator[Region]:
    """Guesses at what is no surround, be that black, white, or black on a page of any colour."""
    ends = (slice(4), slice(-4, None))
    corners = np.concatenate(
        [small[rows, columns].reshape(-1, 3) for rows in ends for columns in ends]
    )
    colour = np.median(corners, axis=0)
    is_black, is_white = colour.max() <= 60 and np.ptp(colour) <= 15, colour.min() >= 230
    from_black = distance_from_colour(small, np.zeros(3))
    from_corners = distance_from_colour(small, colour)
    difference = from_corners if is_black or is_white else from_black  # else they show retina
    levels = [(difference, np.percentile(difference[::4, ::4], 75))]
    is_page = not is_black and np.percentile(abs(corners - colour), 70) <= 2
    if is_page and (on_page := cv2.erode(from_corners, np.ones((3, 3), np.uint8)) > 12).any():
        levels.append((from_black * on_page, np.percentile(from_black[on_page], 75)))
    for difference, brightness in levels:
        for threshold in THRESHOLDS:
            lit = (difference > max(4, int(threshold * brightness))).astype(np.uint8)
            # Opening parts the field from burnt-in text.
            yield cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))


def distance_from_colour(
    pixels: UInt8[np.ndarray, "height width 3"], colour: Float[np.ndarray, " 3"]
) -> UInt8[np.ndarray, "height width"]:
    red, green, blue = cv2.split(cv2.absdiff(pixels, np.array([*colour, 0.0])))
    return cv2.max(cv2.max(red, green), blue)


def _fit_ellipse(outline: Points) -> _Fit | None:
    """RANSAC, since notches and shadows bend the outline. None if too little of it is round."""
    # Straight cuts, by the sensor or by black bars, say nothing about the ellipse.
    curved = ((outline > outline.min(axis=0) + 2) & (outline < outline.max(axis=0) - 2)).all(axis=1)
    if not curved.any():
        return None
    # x² = a y² + b x + c y + d is linear in a, b, c and d.
    x, y = outline.T
    design = np.column_stack([y**2, x, y, np.ones_like(x)])
    samples = np.flatnonzero(curved)[(_SAMPLES * curved.sum()).astype(int)]
    samples = samples[abs(np.linalg.det(design[samples])) > 1]
    candidates = np.linalg.solve(design[samples], x[samples, None] ** 2)[..., 0]
    candidates = candidates[
        (candidates[:, 0] < -0.3) & (candidates[:, 0] > -3)
    ]  # plausible stretches
    if len(candidates) == 0:
        return None
    rough, _ = _scores(candidates, outline[::6], curved[::6])
    candidates = candidates[np.sort(np.argsort(-rough)[:FINALISTS])]
    scores, closeness = _scores(candidates, outline, curved)
    if scores.max() < 0.1:
        return None
    # The stretch stays as drawn: a short arc would not hold it in a least-squares fit.
    a, inliers = candidates[scores.argmax(), 0], closeness[scores.argmax()] > 0
    b, c, d = np.linalg.lstsq(design[inliers, 1:], (x**2 - a * y**2)[inliers])[0]
    centre = np.array([b / 2, -c / (2 * a)])
    radii = np.sqrt((d + centre[0] ** 2 - a * centre[1] ** 2) / np.array([1, -a]))
    return _Fit(scores.max(), centre, radii, outline)


def _scores(
    candidates: Float[np.ndarray, "ellipses 4"],
    outline: Points,
    curved: Bool[np.ndarray, " points"],
) -> tuple[Float[np.ndarray, " ellipses"], Float[np.ndarray, "ellipses points"]]:
    """Also returns how close each point lies."""
    # Single precision is enough to rank them, and halves the bytes of each array below.
    (a, b, c, d), (x, y) = candidates.T[..., None].astype("f"), outline.T.astype("f", "C")
    slope = np.sqrt((2 * x - b) ** 2 + (2 * a * y + c) ** 2) + 1e-9
    beyond = ((x - b) * x - (a * y + c) * y - d) / slope
    closeness = curved * np.maximum(1 - (beyond / TOLERANCE) ** 2, 0)
    # The field holds all that is lit, so points outside a candidate count against it.
    return closeness.mean(axis=1) - (beyond > TOLERANCE).mean(axis=1), closeness
