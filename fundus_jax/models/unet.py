"""The anatomy networks: two small U-Nets (Ronneberger et al. 2015), and the first half of one."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models.layers import ConvNorm, relu

Images = Float[Array, "batch size size 3"]
Scales = list[Float[Array, "batch rows columns channels"]]
TwoMaps = Float[Array, "batch size size 2"]


def _mixer(width: int, is_finest: bool, rngs: nnx.Rngs) -> ConvNorm:
    """At the finest scale a 3 x 3 layer would take most of the network's time."""
    return ConvNorm(width, width, 1 if is_finest else 3, rngs=rngs)


class Encoder(nnx.Module):
    def __init__(self, widths: Sequence[int], rngs: nnx.Rngs):
        """`widths` are those at a half, a quarter, ... of the input's size."""
        self.down = nnx.List(
            nnx.List([ConvNorm(inputs, width, 3, 2, rngs=rngs), _mixer(width, inputs == 3, rngs)])
            for inputs, width in itertools.pairwise((3, *widths))
        )

    def encode(self, images: Images, training: bool) -> Scales:
        features, scales = images, []
        for layers in self.down:
            for layer in layers:
                features = relu(layer(features, training))
            scales.append(features)
        return scales


class UNet(Encoder):
    def __init__(self, widths: Sequence[int], rngs: nnx.Rngs):
        super().__init__(widths, rngs)
        self.up = nnx.List(
            nnx.List(
                [ConvNorm(inputs, width, 1, rngs=rngs), _mixer(width, width == widths[0], rngs)]
            )
            for inputs, width in itertools.pairwise(reversed(widths))
        )

    def decode(self, images: Images, training: bool) -> Scales:
        """From coarse to fine."""
        *skips, features = self.encode(images, training)
        scales = []
        for (narrow, mix), skip in zip(self.up, reversed(skips), strict=True):
            doubled = narrow(features, training).repeat(2, axis=1).repeat(2, axis=2)
            features = relu(mix(relu(doubled + skip), training))
            scales.append(features)
        return scales


def _enlarged(logits: Float[Array, "batch rows columns maps"], images: Images) -> Array:
    return jax.image.resize(logits, (*images.shape[:3], logits.shape[3]), "linear")


class Locator(UNet):
    """Two logits for each pixel: that it lies in the disc, and in a right eye."""

    def __init__(self, rngs: nnx.Rngs):
        super().__init__(widths := (16, 32, 48, 96, 128), rngs)
        # The disc covers about 2% of a photograph; starting there saves the first epochs.
        self.head = nnx.Linear(widths[0], 1, bias_init=nnx.initializers.constant(-4.0), rngs=rngs)
        self.side = nnx.Linear(widths[-2], 1, rngs=rngs)

    def __call__(self, images: Images, training: bool) -> TwoMaps:
        coarse, *_, fine = self.decode(images, training)
        # The side shows in the course of the vessels, which only the coarse features span.
        logits = self.head(fine), self.side(coarse)
        return jnp.concatenate([_enlarged(part, images) for part in logits], axis=-1)


class Outliner(UNet):
    """Two logits for each pixel of a close-up: that it lies in the disc, and in the cup."""

    def __init__(self, rngs: nnx.Rngs):
        super().__init__(widths := (16, 32, 48, 80), rngs)
        self.head = nnx.Linear(widths[0], 2, rngs=rngs)

    def __call__(self, images: Images, training: bool) -> TwoMaps:
        return _enlarged(self.head(self.decode(images, training)[-1]), images)


class Grader(Encoder):
    """Two logits for a picture: that it shows a retina, and its quality."""

    def __init__(self, rngs: nnx.Rngs):
        super().__init__(widths := (12, 24, 40, 64, 96), rngs)
        self.head = nnx.Linear(sum(widths[-2:]), 2, rngs=rngs)

    def __call__(self, images: Images, training: bool) -> Float[Array, "batch 2"]:
        scales = self.encode(images, training)[-2:]
        return self.head(jnp.hstack([features.mean(axis=(1, 2)) for features in scales]))
