"""A small U-Net (Ronneberger et al. 2015) that segments the optic disc."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models.layers import ConvNorm, relu

WIDTHS = (16, 24, 40, 64, 96)  # at a half, a quarter, ... of the input's size


class UNet(nnx.Module):
    def __init__(self, rngs: nnx.Rngs):
        self.down = nnx.List(
            nnx.List(
                [ConvNorm(inputs, width, 3, 2, rngs=rngs), ConvNorm(width, width, 3, rngs=rngs)]
            )
            for inputs, width in itertools.pairwise((3, *WIDTHS))
        )
        self.up = nnx.List(
            nnx.List([ConvNorm(inputs, width, 1, rngs=rngs), ConvNorm(width, width, 3, rngs=rngs)])
            for inputs, width in itertools.pairwise(reversed(WIDTHS))
        )
        # The disc covers about 2% of a photograph; starting there saves the first epochs.
        self.head = nnx.Linear(WIDTHS[0], 1, bias_init=nnx.initializers.constant(-4.0), rngs=rngs)

    def __call__(
        self, images: Float[Array, "batch size size 3"], training: bool
    ) -> Float[Array, "batch size size"]:
        """Returns each pixel's logit of lying in the disc."""
        features, skips = images, []
        for layers in self.down:
            for layer in layers:
                features = relu(layer(features, training))
            skips.append(features)
        for (narrow, mix), skip in zip(self.up, reversed(skips[:-1]), strict=True):
            doubled = narrow(features, training).repeat(2, axis=1).repeat(2, axis=2)
            features = relu(mix(relu(doubled + skip), training))
        logits = self.head(features.astype(jnp.float32))[..., 0]
        return jax.image.resize(logits, images.shape[:3], "linear")
