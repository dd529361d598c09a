"""Occlusion maps (Zeiler and Fergus 2014): how much blanking each part changes the output."""

import itertools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from fundus_jax.models.network import Network, Weights

Image = Float[Array, "size size 3"]


def coverage(size: int, windows: int) -> Bool[np.ndarray, "windows size"]:
    """Which rows, or columns, each window covers. Each overlaps half of the one before."""
    halves = np.arange(size) * (windows + 1) // size - np.arange(windows)[:, None]
    return (halves == 0) | (halves == 1)


def occluded_outputs(
    network: Network,
    weights: Weights,
    image: Image,
    rows: Bool[Array, "batch size"],
    columns: Bool[Array, "batch size"],
) -> Float[Array, " batch"]:
    """A window has the picture's mean colour, as a black one would itself look like a lesion."""
    covered = (rows[:, :, None] & columns[:, None, :])[..., None]
    return network.apply(weights, jnp.where(covered, image.mean(axis=(0, 1)), image), False)[0]


def occlusion_map(
    outputs: Callable[..., Array], image: Image, windows: int, batch_size: int
) -> Float[np.ndarray, "size size"]:
    """For each pixel, the mean size of the logit's change under the windows that cover it.

    `outputs` is `occluded_outputs`, compiled and given its network and weights.
    """
    covers = coverage(len(image), windows)
    # The last place covers nothing, and gives the picture's own output.
    places = [*itertools.product(range(windows), repeat=2), (windows, windows)]
    batches = -(-len(places) // batch_size)
    places += places[-1:] * (-len(places) % batches)
    lines = np.vstack([covers, np.zeros_like(covers[0])])[np.array(places)]
    found = np.concatenate(
        [outputs(image, part[:, 0], part[:, 1]) for part in np.split(lines, batches)]
    )
    changes = abs(found[: windows**2] - found[-1]).reshape(windows, windows)
    shares = covers / covers.sum(axis=0)
    return shares.T @ changes @ shares
