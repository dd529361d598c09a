"""The layers that all networks share."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models import convolution


def compute_dtype() -> jnp.dtype:
    """Activations are bfloat16 on accelerators. Weights and statistics are always float32."""
    return jnp.dtype(jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16)


class ConvNorm(nnx.Module):
    """A convolution without bias, then batch normalisation."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, *, rngs: nnx.Rngs):
        self.stride = stride
        shape = (size, size, inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs.params(), shape))
        # Flax's default momentum, 0.99, leaves the running statistics far behind in a short run.
        self.norm = nnx.BatchNorm(outputs, momentum=0.9, dtype=compute_dtype(), rngs=rngs)

    def __call__(
        self, images: Float[Array, "batch height width inputs"], training: bool
    ) -> Float[Array, "batch rows columns outputs"]:
        dtype = compute_dtype()
        features = convolution.convolve(
            images.astype(dtype), self.kernel[...].astype(dtype), self.stride
        )
        return self.norm(features, use_running_average=not training)


def max_pool(
    features: Float[Array, "batch height width channels"],
) -> Float[Array, "batch rows columns channels"]:
    """3 x 3, stride 2."""
    return nnx.max_pool(features, (3, 3), (2, 2), [(1, 1), (1, 1)])
