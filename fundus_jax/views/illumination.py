"""Correcting uneven illumination by subtracting the background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def subtract_background(
    image: Float[Array, "size size 3"], weight: Float[Array, "size size"], sigma: float
) -> Float[Array, "size size 3"]:
    """Graham's 4 (image - blur) + 1/2, where blur = G(weight image) / G(weight).

    A pixel of weight zero has no effect on any other pixel.
    """
    weighted = jnp.dstack([image * weight[..., None], weight])
    blurred = gaussian_blur(weighted, sigma)
    background = blurred[..., :3] / jnp.maximum(blurred[..., 3:], 1e-6)
    return jnp.clip(4 * (image - background) + 0.5, 0, 1)


def gaussian_blur(
    image: Float[Array, "size size channels"], sigma: float | Float[Array, ""]
) -> Float[Array, "size size channels"]:
    """Not normalised. Two matrix products, which beat a wide filter on every device."""
    positions = jnp.arange(image.shape[0])
    distance = (positions[:, None] - positions) / sigma
    # The tails are cut, because they would be denormal numbers, which CPUs are slow with.
    kernel = jnp.where(abs(distance) < 5, jnp.exp(-0.5 * distance**2), 0)
    return jnp.einsum("yi,xj,ijc->yxc", kernel, kernel, image, precision=jax.lax.Precision.HIGHEST)
