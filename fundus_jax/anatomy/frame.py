"""A square cut out of a photograph."""

import dataclasses

import cv2
import numpy as np
from jaxtyping import UInt8

from fundus_jax.anatomy.disc import Disc
from fundus_jax.anatomy.field import Field
from fundus_jax.anatomy.resizing import resized


@dataclasses.dataclass(frozen=True)
class Frame:
    """A square, in pixels of the original. It may reach past the photograph's edges."""

    left: float
    top: float
    side: float
    is_cut: bool = False
    zoom: float = 1  # the width of 30° over its side

    @classmethod
    def centred(cls, x: float, y: float, side: float) -> "Frame":
        return cls(x - side / 2, y - side / 2, side)

    @classmethod
    def whole(cls, field: Field) -> "Frame":
        return cls.centred(*field.centre, field.width)

    def snapped(self, reduction: float) -> "Frame":
        """The square that `extract` really cuts: whole pixels of the reduced copy."""
        left, top, side = self._in_copy(reduction)
        return Frame(left * reduction, top * reduction, side * reduction)

    def to_original(self, disc: Disc, size: int) -> Disc:
        """For a disc in this square, extracted at `size` pixels."""
        return disc.transformed(self.side / size, self.left, self.top)

    def extract(
        self, pixels: UInt8[np.ndarray, "height width channels"], reduction: float, size: int
    ) -> UInt8[np.ndarray, "size size channels"]:
        """The square at `size` pixels, from a copy that is `reduction` times smaller."""
        left, top, side = self._in_copy(reduction)
        square = pixels[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
        if square.shape[:2] != (side, side):
            part, square = square, np.zeros((side, side, pixels.shape[2]), np.uint8)
            square[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
        return resized(square, size, size) if side > size else cv2.resize(square, (size, size))

    def _in_copy(self, reduction: float) -> tuple[int, int, int]:
        left, top, side = (round(length / reduction) for length in (self.left, self.top, self.side))
        return left, top, max(side, 1)
