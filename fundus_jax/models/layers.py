"""The layers that all networks share."""

from types import ModuleType

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from fundus_jax.models import cpu, plain
from fundus_jax.models.plain import Features, Images, Kernel

# Flax's default, 0.99, leaves the running statistics far behind in a short run.
MOMENTUM = 0.9
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def operations() -> ModuleType:
    """`convolve`, `normalise`, `relu` and `max_pool`, in the form that suits the device."""
    return cpu if jax.default_backend() == "cpu" else plain


def compute_dtype() -> jnp.dtype:
    """Activations are bfloat16 on accelerators. Weights and statistics are always float32."""
    return jnp.dtype(jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16)


def relu(features: Features) -> Features:
    return operations().relu(features)


def max_pool(images: Images, size: int = 3, padded: bool = True) -> Features:
    return operations().max_pool(images, size, padded)


def convolve(images: Images, kernel: Kernel, stride: int = 1, padded: bool = True) -> Features:
    dtype = compute_dtype()
    return operations().convolve(images.astype(dtype), kernel.astype(dtype), stride, padded)


def like_imagenet(images: Images) -> Images:
    return (images - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_DEVIATION)


class BatchNorm(nnx.Module):
    def __init__(self, channels: int, epsilon: float = plain.EPSILON):
        self.epsilon = epsilon
        self.scale, self.bias = nnx.Param(jnp.ones(channels)), nnx.Param(jnp.zeros(channels))
        self.mean, self.var = nnx.BatchStat(jnp.zeros(channels)), nnx.BatchStat(jnp.ones(channels))

    def __call__(self, features: Features, training: bool) -> Features:
        scale, bias = self.scale[...], self.bias[...]
        if not training:
            return plain.standardise(
                features, self.mean[...], self.var[...], scale, bias, self.epsilon
            )
        features, mean, variance = operations().normalise(features, scale, bias, self.epsilon)
        self.mean[...] = MOMENTUM * self.mean[...] + (1 - MOMENTUM) * mean
        self.var[...] = MOMENTUM * self.var[...] + (1 - MOMENTUM) * variance
        return features


class ConvNorm(nnx.Module):
    """A convolution without bias, then batch normalisation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int | tuple[int, int],
        stride: int = 1,
        *,
        padded: bool = True,
        epsilon: float = plain.EPSILON,
        rngs: nnx.Rngs,
    ):
        self.stride, self.padded = stride, padded
        shape = (*((size, size) if isinstance(size, int) else size), inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs.params(), shape))
        self.norm = BatchNorm(outputs, epsilon)

    def __call__(self, images: Images, training: bool) -> Features:
        return self.norm(convolve(images, self.kernel[...], self.stride, self.padded), training)


class Classifier(nnx.Module):
    """A network with one output: a logit, or a standardised measurement."""

    def add_head(self, features: int, rngs: nnx.Rngs) -> None:
        # A random head's first, large gradients would spoil the pretrained features.
        self.head = nnx.Linear(features, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def features(self, images: Images, training: bool) -> Float[Array, "batch channels"]:
        """Takes RGB in 0 to 1."""
        raise NotImplementedError

    def __call__(self, images: Images, training: bool) -> Float[Array, " batch"]:
        features = self.features(images, training)
        # Features are never negative, so Adam would move all of the head's weights one way
        # and leave the output unable to cross zero. Centred, they give weights of both signs.
        return self.head(features - features.mean(axis=-1, keepdims=True))[:, 0]
