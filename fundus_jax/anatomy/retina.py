"""A photograph's field of view, at a size that suffices to find the disc."""

import dataclasses
import functools

import cv2
import numpy as np
from jaxtyping import UInt8

from fundus_jax.anatomy.field import Field, Region, find_field, lit_regions, overview
from fundus_jax.anatomy.frame import Frame

Pixels = UInt8[np.ndarray, "height width 3"]

SHORTEST_SIDE = 384


@dataclasses.dataclass(frozen=True)
class Retina:
    pixels: Pixels
    reduction: float  # pixels of the original in one of these
    overview: Pixels  # the whole picture, small
    regions: list[Region]  # of the overview, which may be the field
    field: Field
    _cuts: dict[tuple[Frame, int], Pixels] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, pixels: Pixels, reduction: float, width: int, height: int) -> "Retina":
        """`pixels` is `reduction` times smaller than the original of `width` by `height`."""
        # Shrinking by two is many times faster than by any other factor.
        while min(pixels.shape[:2]) >= 2 * SHORTEST_SIDE:
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            reduction *= 2
        small = overview(pixels, width, height)
        regions = list(lit_regions(small))
        return cls(pixels, reduction, small, regions, find_field(regions, width, height))

    @functools.cached_property
    def on_black(self) -> Pixels:
        """Without what lies outside the field, such as a white surround or burnt-in text."""
        x, y, across, down = np.divide(self.field.ellipse, self.reduction)
        left, top, right, bottom = (round(edge / self.reduction) for edge in self.field.box)
        inside = np.zeros(self.pixels.shape[:2], np.uint8)
        ellipse = (x - left - 0.5, y - top - 0.5), (2 * across - 2, 2 * down - 2), 0
        cv2.ellipse(inside[top:bottom, left:right], ellipse, (1,), cv2.FILLED)
        return cv2.copyTo(self.pixels, inside)

    def cut(self, frame: Frame, size: int) -> UInt8[np.ndarray, "size size 3"]:
        """Kept, as several networks look at one square."""
        if (frame, size) not in self._cuts:
            self._cuts[frame, size] = frame.extract(self.on_black, self.reduction, size)
        return self._cuts[frame, size]
