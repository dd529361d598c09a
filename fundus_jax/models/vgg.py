"""VGG16 (Simonyan and Zisserman 2015), as in torchvision but without dropout."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models.layers import Classifier, convolve, like_imagenet, max_pool, relu
from fundus_jax.models.plain import Features, Images

STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
GRID, DENSE = 7, 4096


class Layer(nnx.Module):
    """A convolution with a bias, then ReLU. A dense layer is one on a single pixel."""

    def __init__(self, shape: tuple[int, ...], rngs: nnx.Rngs):
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(shape[-1]))

    def __call__(self, images: Images) -> Features:
        kernel = self.kernel[...]
        features = convolve(images, kernel if kernel.ndim == 4 else kernel[None, None])
        return relu(features + self.bias[...].astype(features.dtype))


class Vgg16(Classifier):
    def __init__(self, rngs: nnx.Rngs):
        widths = [3, *itertools.chain(*STAGES)]
        self.layers = nnx.List([Layer((3, 3, *pair), rngs) for pair in itertools.pairwise(widths)])
        self.dense = nnx.List(
            [Layer((inputs, DENSE), rngs) for inputs in (GRID**2 * widths[-1], DENSE)]
        )
        self.add_head(DENSE, rngs)

    def features(self, images: Images, training: bool) -> Float[Array, "batch channels"]:
        features, layers = like_imagenet(images), iter(self.layers)
        for stage in STAGES:
            for layer in itertools.islice(layers, len(stage)):
                features = layer(features)
            features = max_pool(features, 2, padded=False)
        if features.shape[1:3] != (GRID, GRID):  # at other sizes than 224 px
            down, across = (_averaging(side).astype(features.dtype) for side in features.shape[1:3])
            features = jnp.einsum("iy,jx,byxc->bijc", down, across, features)
        features = features.reshape(len(features), 1, 1, -1)
        for layer in self.dense:
            features = layer(features)
        return features[:, 0, 0].astype(jnp.float32)


def _averaging(side: int) -> Float[np.ndarray, "grid side"]:
    """Each cell of the grid takes the mean of the pixels that it touches."""
    cells = np.zeros((GRID, side))
    for cell in range(GRID):
        cells[cell, cell * side // GRID : math.ceil((cell + 1) * side / GRID)] = 1
    return cells / cells.sum(axis=1, keepdims=True)
