"""ResNets (He et al. 2016) with the stride on the 3 x 3 layer, as in torchvision."""

import dataclasses

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models.layers import Classifier, ConvNorm, like_imagenet, max_pool, relu


@dataclasses.dataclass(frozen=True)
class Architecture:
    blocks: tuple[int, ...]
    bottleneck: bool = False
    width: int = 64


class Block(nnx.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool, rngs: nnx.Rngs):
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.layers = nnx.List([ConvNorm(*shape, rngs=rngs) for shape in shapes])
        reshapes = stride != 1 or inputs != self.outputs
        self.shortcut = ConvNorm(inputs, self.outputs, 1, stride, rngs=rngs) if reshapes else None

    def __call__(
        self, features: Float[Array, "batch height width inputs"], training: bool
    ) -> Float[Array, "batch rows columns outputs"]:
        shortcut = features if self.shortcut is None else self.shortcut(features, training)
        for layer in self.layers[:-1]:
            features = relu(layer(features, training))
        return relu(self.layers[-1](features, training) + shortcut)


class ResNet(Classifier):
    def __init__(self, architecture: Architecture, rngs: nnx.Rngs):
        channels = architecture.width
        self.stem = ConvNorm(3, channels, 7, 2, rngs=rngs)
        self.stages: nnx.List[nnx.List[Block]] = nnx.List()
        for stage, count in enumerate(architecture.blocks):
            self.stages.append(nnx.List())
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                block = Block(
                    channels, architecture.width << stage, stride, architecture.bottleneck, rngs
                )
                self.stages[stage].append(block)
                channels = block.outputs
        self.add_head(channels, rngs)

    def features(
        self, images: Float[Array, "batch height width 3"], training: bool
    ) -> Float[Array, "batch channels"]:
        features = relu(max_pool(self.stem(like_imagenet(images), training)))
        for stage in self.stages:
            for block in stage:
                features = block(features, training)
        return features.mean(axis=(1, 2), dtype=jnp.float32)
