"""Finding the optic disc with the shipped U-Net."""

import functools
import threading
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from fundus_jax.anatomy.disc import LOCATOR_SIZE
from fundus_jax.models.layers import operations
from fundus_jax.models.network import Network, Weights
from fundus_jax.models.unet import UNet
from fundus_jax.views.disc import local_contrast

LOCATOR_WEIGHTS = Path(__file__).with_name("locator.safetensors")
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


def _segment(weights: Weights, thumbnail: UInt8[Array, "size size 3"]) -> Float[Array, "size size"]:
    """The mean with the mirror image's, which finds many a pale disc that one look misses."""
    image = local_contrast(thumbnail / 255)
    logits, _ = locator_network().apply(weights, jnp.stack([image, image[:, ::-1]]), training=False)
    plain, mirrored = jax.nn.sigmoid(logits)
    return (plain + mirrored[:, ::-1]) / 2


class Locator:
    def __init__(self, weights: Path = LOCATOR_WEIGHTS):
        self._weights = jax.device_put(locator_network().load(weights))
        self._segment = (
            jax.jit(_segment, compiler_options=operations().COMPILER_OPTIONS)
            .lower(self._weights, np.zeros((LOCATOR_SIZE, LOCATOR_SIZE, 3), np.uint8))
            .compile()
        )

    def segment(self, thumbnail: UInt8[np.ndarray, "size size 3"]) -> Bool[np.ndarray, "size size"]:
        """The disc's mask in a square of LOCATOR_SIZE pixels around a field of view."""
        return likeliest_region(np.asarray(self._segment(self._weights, thumbnail)))


_loading = threading.Lock()
_shipped = functools.cache(Locator)


def shipped_locator() -> Locator:
    with _loading:  # or each thread would compile its own
        return _shipped()
