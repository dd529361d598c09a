"""Correcting uneven illumination by subtracting the background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Image = Float[Array, "size size 3"]
Weight = Float[Array, "size size"]
Sigma = float | Float[Array, ""]


def subtract_background(image: Image, weight: Weight, sigma: Sigma) -> Image:
    """Graham's 4 (image - blur) + 1/2."""
    return jnp.clip(4 * (image - blur(image, weight, sigma)) + 0.5, 0, 1)


def blur(image: Image, weight: Weight, sigma: Sigma) -> Image:
    """G(weight image) / G(weight) for a Gaussian G: a pixel of weight zero affects no other.

    G is two matrix products, so that one compiled program serves any sigma.
    """
    positions = jnp.arange(image.shape[0])
    distance = (positions[:, None] - positions) / sigma
    # The tails are cut, because they would be denormal numbers, which CPUs are slow with.
    kernel = jnp.where(abs(distance) < 5, jnp.exp(-0.5 * distance**2), 0)
    weighted = jnp.dstack([image * weight[..., None], weight])
    sums = jnp.einsum(
        "yi,xj,ijc->yxc", kernel, kernel, weighted, precision=jax.lax.Precision.HIGHEST
    )
    return sums[..., :3] / jnp.maximum(sums[..., 3:], 1e-6)
