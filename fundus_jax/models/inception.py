"""Inception v3 (Szegedy et al. 2016), with torchvision's names and without its auxiliary head."""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models.layers import Classifier, ConvNorm, convolve, max_pool, relu
from fundus_jax.models.plain import Features, Images

Size = int | tuple[int, int]
Branches = Mapping[str, Sequence[tuple[int, Size]]]  # each layer's width and size
Layer = functools.partial(ConvNorm, epsilon=1e-3)

ROW, COLUMN = (1, 7), (7, 1)
FORK = 0  # in place of a size: a 1 x 3 and a 3 x 1 layer side by side
STEM = {  # width, size, stride, and whether it is padded
    "Conv2d_1a_3x3": (32, 3, 2, False),
    "Conv2d_2a_3x3": (32, 3, 1, False),
    "Conv2d_2b_3x3": (64, 3, 1, True),
    "Conv2d_3b_1x1": (80, 1, 1, False),
    "Conv2d_4a_3x3": (192, 3, 1, False),
}
POOLED = ("Conv2d_2b_3x3", "Conv2d_4a_3x3")
DOUBLE = [(64, 1), (96, 3), (96, 3)]
SQUARE: Branches = {"1x1": [(64, 1)], "5x5": [(48, 1), (64, 5)], "3x3dbl": DOUBLE}
FORKED: Branches = {
    "1x1": [(320, 1)],
    "3x3": [(384, 1), (384, FORK)],
    "3x3dbl": [(448, 1), (384, 3), (384, FORK)],
}


def _factorised(width: int) -> Branches:
    return {
        "1x1": [(192, 1)],
        "7x7": [(width, 1), (width, ROW), (192, COLUMN)],
        "7x7dbl": [(width, 1), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)],
    }


# Each block's branches, and the width of its pooling branch. Blocks without one halve the map.
BLOCKS: Mapping[str, tuple[Branches, int]] = {
    "Mixed_5b": (SQUARE, 32),
    "Mixed_5c": (SQUARE, 64),
    "Mixed_5d": (SQUARE, 64),
    "Mixed_6a": ({"3x3": [(384, 3)], "3x3dbl": DOUBLE}, 0),
    "Mixed_6b": (_factorised(128), 192),
    "Mixed_6c": (_factorised(160), 192),
    "Mixed_6d": (_factorised(160), 192),
    "Mixed_6e": (_factorised(192), 192),
    "Mixed_7a": (
        {"3x3": [(192, 1), (320, 3)], "7x7x3": [(192, 1), (192, ROW), (192, COLUMN), (192, 3)]},
        0,
    ),
    "Mixed_7b": (FORKED, 192),
    "Mixed_7c": (FORKED, 192),
}


class Block(nnx.Module):
    def __init__(self, inputs: int, branches: Branches, pooled: int, rngs: nnx.Rngs):
        self.outputs, layers, paths = pooled or inputs, {}, []
        for branch, steps in branches.items():
            channels, path = inputs, []
            for number, (width, size) in enumerate(steps, 1):
                name = f"branch{branch}_{number}" if len(steps) > 1 else f"branch{branch}"
                sizes = {f"{name}a": (1, 3), f"{name}b": (3, 1)} if size == FORK else {name: size}
                halves = not pooled and number == len(steps)
                for name, size in sizes.items():
                    layers[name] = Layer(
                        channels, width, size, 1 + halves, padded=not halves, rngs=rngs
                    )
                channels = len(sizes) * width
                path.append(tuple(sizes))
            self.outputs += channels
            paths.append(tuple(path))
        self.layers, self.paths = nnx.Dict(layers), tuple(paths)
        self.branch_pool = Layer(inputs, pooled, 1, rngs=rngs) if pooled else None

    def __call__(self, images: Images, training: bool) -> Features:
        results = []
        for path in self.paths:
            features = images
            for names in path:
                parts = [relu(self.layers[name](features, training)) for name in names]
                features = jnp.concatenate(parts, axis=-1)
            results.append(features)
        if self.branch_pool is None:
            pooled = max_pool(images, padded=False)
        else:
            # The two commute, and after the convolution there are fewer channels to average.
            narrow = convolve(images, self.branch_pool.kernel[...])
            pooled = relu(self.branch_pool.norm(_average(narrow), training))
        return jnp.concatenate([*results, pooled], axis=-1)


def _average(images: Images) -> Features:
    """Of each 3 x 3 square, with zeros beyond the edges."""
    _, height, width, _ = images.shape
    padded = jax.lax.optimization_barrier(jnp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)]))
    rows = padded[:, :height] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[:, :, :width] + rows[:, :, 1:-1] + rows[:, :, 2:]) / 9


class InceptionV3(Classifier):
    def __init__(self, rngs: nnx.Rngs):
        channels, stem, blocks = 3, {}, {}
        for name, (width, size, stride, padded) in STEM.items():
            stem[name] = Layer(channels, width, size, stride, padded=padded, rngs=rngs)
            channels = width
        for name, (branches, pooled) in BLOCKS.items():
            blocks[name] = Block(channels, branches, pooled, rngs)
            channels = blocks[name].outputs
        self.stem, self.blocks = nnx.Dict(stem), nnx.Dict(blocks)
        self.add_head(channels, rngs)

    def features(self, images: Images, training: bool) -> Float[Array, "batch channels"]:
        features = 2 * images - 1
        for name in STEM:
            features = self.stem[name](features, training)
            features = relu(max_pool(features, padded=False) if name in POOLED else features)
        for name in BLOCKS:
            features = self.blocks[name](features, training)
        return features.mean(axis=(1, 2), dtype=jnp.float32)
