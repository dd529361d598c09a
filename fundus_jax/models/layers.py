"""The layers that all networks share."""

from types import ModuleType

import jax
import jax.numpy as jnp
from flax import nnx

from fundus_jax.models import cpu, plain
from fundus_jax.models.plain import Features, Images

# Flax's default, 0.99, leaves the running statistics far behind in a short run.
MOMENTUM = 0.9


def operations() -> ModuleType:
    """`convolve`, `normalise`, `relu` and `max_pool`, in the form that suits the device."""
    return cpu if jax.default_backend() == "cpu" else plain


def compute_dtype() -> jnp.dtype:
    """Activations are bfloat16 on accelerators. Weights and statistics are always float32."""
    return jnp.dtype(jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16)


def relu(features: Features) -> Features:
    return operations().relu(features)


def max_pool(images: Images) -> Features:
    return operations().max_pool(images)


class BatchNorm(nnx.Module):
    def __init__(self, channels: int):
        self.scale, self.bias = nnx.Param(jnp.ones(channels)), nnx.Param(jnp.zeros(channels))
        self.mean, self.var = nnx.BatchStat(jnp.zeros(channels)), nnx.BatchStat(jnp.ones(channels))

    def __call__(self, features: Features, training: bool) -> Features:
        scale, bias = self.scale[...], self.bias[...]
        if not training:
            return plain.standardise(features, self.mean[...], self.var[...], scale, bias)
        features, mean, variance = operations().normalise(features, scale, bias)
        self.mean[...] = MOMENTUM * self.mean[...] + (1 - MOMENTUM) * mean
        self.var[...] = MOMENTUM * self.var[...] + (1 - MOMENTUM) * variance
        return features


class ConvNorm(nnx.Module):
    """A convolution without bias, then batch normalisation."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, *, rngs: nnx.Rngs):
        self.stride = stride
        shape = (size, size, inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.he_normal()(rngs.params(), shape))
        self.norm = BatchNorm(outputs)

    def __call__(self, images: Images, training: bool) -> Features:
        dtype = compute_dtype()
        features = operations().convolve(
            images.astype(dtype), self.kernel[...].astype(dtype), self.stride
        )
        return self.norm(features, training)
