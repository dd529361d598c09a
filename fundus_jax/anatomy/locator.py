"""Finding the optic disc with the shipped U-Net."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from fundus_jax.models.layers import operations
from fundus_jax.models.network import Network, Weights
from fundus_jax.models.unet import UNet
from fundus_jax.views.disc import local_contrast

LOCATOR_WEIGHTS = Path(__file__).with_name("locator.safetensors")
LOCATOR_BATCH = 8
# A disc is found where the probability, averaged over about a disc's area, reaches this.
LEAST_CERTAINTY = 0.2
CERTAINTY_SIGMA = 0.04  # of the field's width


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
        self._segment = jax.jit(_segment, compiler_options=operations().COMPILER_OPTIONS)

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
                for one in np.asarray(self._segment(self._weights, full))[: len(chunk)]
            ]
        return masks
