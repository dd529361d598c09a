"""A small U-Net (Ronneberger et al. 2015) that segments the optic disc and tells its side."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models.layers import ConvNorm, relu

WIDTHS = (16, 32, 48, 96, 128)  # at a half, a quarter, ... of the input's size


def _mixer(width: int, rngs: nnx.Rngs) -> ConvNorm:
    """At the finest scale a 3 x 3 layer would take most of the network's time."""
    return ConvNorm(width, width, 1 if width == WIDTHS[0] else 3, rngs=rngs)


class UNet(nnx.Module):
    def __init__(self, rngs: nnx.Rngs):
        self.down = nnx.List(
            nnx.List([ConvNorm(inputs, width, 3, 2, rngs=rngs), _mixer(width, rngs)])
            for inputs, width in itertools.pairwise((3, *WIDTHS))
        )
        self.up = nnx.List(
            nnx.List([ConvNorm(inputs, width, 1, rngs=rngs), _mixer(width, rngs)])
            for inputs, width in itertools.pairwise(reversed(WIDTHS))
        )
        # The disc covers about 2% of a photograph; starting there saves the first epochs.
        self.head = nnx.Linear(WIDTHS[0], 1, bias_init=nnx.initializers.constant(-4.0), rngs=rngs)
        self.side = nnx.Linear(WIDTHS[-2], 1, rngs=rngs)

    def __call__(
        self, images: Float[Array, "batch size size 3"], training: bool
    ) -> Float[Array, "batch size size 2"]:
        """Returns two logits for each pixel: that it lies in the disc, and in a right eye."""
        features, skips, widened = images, [], []
        for layers in self.down:
            for layer in layers:
                features = relu(layer(features, training))
            skips.append(features)
        for (narrow, mix), skip in zip(self.up, reversed(skips[:-1]), strict=True):
            doubled = narrow(features, training).repeat(2, axis=1).repeat(2, axis=2)
            features = relu(mix(relu(doubled + skip), training))
            widened.append(features.astype(jnp.float32))
        # The side shows in the course of the vessels, which only the coarse features span.
        logits = self.head(widened[-1]), self.side(widened[0])
        return jnp.stack(
            [jax.image.resize(part[..., 0], images.shape[:3], "linear") for part in logits], axis=-1
        )
