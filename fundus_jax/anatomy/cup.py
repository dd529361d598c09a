"""The cup's outline and the vertical cup-to-disc ratio, from a close-up of the disc."""

import dataclasses

import cv2
import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from fundus_jax.anatomy.disc import Disc
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.inputs import Square
from fundus_jax.anatomy.retina import Retina
from fundus_jax.anatomy.shipped import CUP, Model

CLOSE_UP = 1.7  # its side, in diameters of the disc

Mask = Bool[np.ndarray, "size size"]


@dataclasses.dataclass(frozen=True)
class Cup:
    frame: Frame
    picture: Square
    disc: Mask  # in the frame
    cup: Mask
    ratio: float


def measure(retina: Retina, disc: Disc, model: Model = CUP) -> Cup | None:
    """None if no disc shows there. A disc without a cup has a ratio of 0."""
    frame = Frame.centred(disc.x, disc.y, CLOSE_UP * disc.diameter)
    picture = retina.cut(frame, model.size)
    logits = cv2.GaussianBlur(model(picture), (0, 0), 1)  # or a vessel would dent an outline
    in_disc, in_cup = cv2.split(scipy.special.expit(logits))
    in_disc = _largest_region(in_disc)
    in_cup = _largest_region(np.minimum(in_cup, in_disc))
    if (in_disc > 0.5).mean() < 0.1:  # a third of what the frame was made for
        return None
    ratio = height(in_cup) / height(in_disc)
    return Cup(frame.snapped(retina.reduction), picture, in_disc > 0.5, in_cup > 0.5, ratio)


def height(shares: Float[np.ndarray, "rows columns"]) -> float:
    """From top to bottom of a soft mask, to a fraction of a pixel."""
    return float(np.clip(2 * shares.max(axis=1) - 0.5, 0, 1).sum())


def _largest_region(shares: Float[np.ndarray, "size size"]) -> Float[np.ndarray, "size size"]:
    _, regions = cv2.connectedComponents((shares > 0.25).astype(np.uint8))
    masses = np.bincount(regions.ravel(), shares.ravel())
    masses[0] = 0
    return shares * ((regions == masses.argmax()) & (regions > 0))
