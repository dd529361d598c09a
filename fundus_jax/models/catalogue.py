"""The networks that a study can name."""

import functools
import math
from collections.abc import Callable

import numpy as np
from flax import nnx

from fundus_jax.models.inception import InceptionV3
from fundus_jax.models.network import Network, Weights
from fundus_jax.models.resnet import Architecture, ResNet
from fundus_jax.models.vgg import Vgg16

BUILDERS: dict[str, Callable[[nnx.Rngs], nnx.Module]] = {
    "resnet50": functools.partial(ResNet, Architecture((3, 4, 6, 3), bottleneck=True)),
    "resnet18": functools.partial(ResNet, Architecture((2, 2, 2, 2))),
    "vgg16": Vgg16,
    "inception_v3": InceptionV3,
    "tiny": functools.partial(ResNet, Architecture((1, 1), width=16)),  # for the demo and the tests
}


@functools.cache
def network(name: str) -> Network:
    return Network(BUILDERS[name])


def glorot_weights(model: Network, seed: int) -> Weights:
    """Uniform kernels of variance 2 / (inputs + outputs), after Glorot and Bengio 2010."""
    random = np.random.default_rng(seed)

    def drawn(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.endswith("kernel") and not name.startswith("head."):
            reach = math.sqrt(6 / (math.prod(shape[:-2]) * sum(shape[-2:])))
            return 2 * reach * (random.random(shape, np.float32) - 0.5)
        return np.full(shape, name.endswith(("scale", "var")), np.float32)

    arrays = [
        {name: drawn(name, like.shape) for name, like in part.items()} for part in model.shapes
    ]
    return Weights(*arrays)  # type: ignore[arg-type]
