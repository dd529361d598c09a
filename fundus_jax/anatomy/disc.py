"""The optic disc, from a mask or from the shipped U-Net."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from fundus_jax.models.network import Network, Weights
from fundus_jax.models.unet import UNet
from fundus_jax.views.disc import local_contrast

LOCATOR_WEIGHTS = Path(__file__).with_name("locator.safetensors")
LOCATOR_SIZE = 192
LOCATOR_BATCH = 8
# A disc is found where the probability, averaged over about a disc's area, reaches this.
LEAST_CERTAINTY = 0.2
CERTAINTY_SIGMA = 0.04  # of the field's width


@dataclasses.dataclass(frozen=True)
class Disc:
    """Its centroid, and the diameter of a circle of its area. Pixel i covers i to i + 1."""

    x: float
    y: float
    diameter: float

    def transformed(self, scale: float, left: float = 0, top: float = 0) -> "Disc":
        return Disc(left + scale * self.x, top + scale * self.y, scale * self.diameter)


def disc_in_mask(mask: Bool[np.ndarray, "height width"]) -> Disc | None:
    """The largest region, with its holes filled: a ring or an outline will do."""
    contours, _ = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not contours:
        return None
    contour = max(contours, key=cv2.contourArea)
    left, top, width, height = cv2.boundingRect(contour)
    filled = cv2.drawContours(
        np.zeros((height, width), np.uint8), [contour], 0, (1,), cv2.FILLED, offset=(-left, -top)
    )
    moments = cv2.moments(filled, binaryImage=True)
    area = moments["m00"]
    return Disc(
        left + moments["m10"] / area + 0.5,
        top + moments["m01"] / area + 0.5,
        2 * (area / np.pi) ** 0.5,
    )


def likeliest_region(
    probabilities: Float[np.ndarray, "size size"],
) -> Bool[np.ndarray, "size size"]:
    """The region around the surest place, or an empty one if no place is sure."""
    certainty = cv2.GaussianBlur(probabilities, (0, 0), CERTAINTY_SIGMA * len(probabilities))
    if certainty.max() < LEAST_CERTAINTY:
        return np.zeros(probabilities.shape, bool)
    above = probabilities > min(0.5, 0.6 * certainty.max())
    _, regions = cv2.connectedComponents(above.astype(np.uint8))
    return regions == regions.flat[np.where(above, certainty, 0).argmax()]


@functools.cache
def locator_network() -> Network:
    return Network(UNet)


@jax.jit
def _segment(
    weights: Weights, thumbnails: UInt8[Array, "batch size size 3"]
) -> Float[Array, "batch size size"]:
    """The mean with the mirror image's, which finds many a pale disc that one look misses."""
    inputs = jax.vmap(local_contrast)(thumbnails / 255)
    both = jnp.concatenate([inputs, inputs[:, :, ::-1]])
    logits, _ = locator_network().apply(weights, both, training=False)
    plain, mirrored = jnp.split(jax.nn.sigmoid(logits), 2)
    return (plain + mirrored[:, :, ::-1]) / 2


class Locator:
    def __init__(self, weights: Path = LOCATOR_WEIGHTS):
        self._weights = jax.device_put(locator_network().load(weights))

    def segment(
        self, thumbnails: Sequence[UInt8[np.ndarray, "size size 3"]]
    ) -> list[Bool[np.ndarray, "size size"]]:
        """A disc mask for each square of LOCATOR_SIZE pixels around a field of view."""
        masks = []
        for start in range(0, len(thumbnails), LOCATOR_BATCH):
            chunk = np.stack(thumbnails[start : start + LOCATOR_BATCH])
            full = np.resize(chunk, (LOCATOR_BATCH, *chunk.shape[1:]))  # one shape, one compilation
            masks += [
                likeliest_region(one)
                for one in np.asarray(_segment(self._weights, full))[: len(chunk)]
            ]
        return masks
