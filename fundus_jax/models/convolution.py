"""One convolution, in the form that is fastest on the device at hand."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Images = Float[Array, "batch height width inputs"]
Kernel = Float[Array, "size size inputs outputs"]
Features = Float[Array, "batch rows columns outputs"]

# From here on, copying patches costs the forward pass more than the matrix product gains.
MANY_PIXELS = 1000


def convolve(images: Images, kernel: Kernel, stride: int) -> Features:
    """Pads by half the kernel on every side, as PyTorch's networks do and `SAME` does not."""
    form = by_matrix_products if jax.default_backend() == "cpu" else native
    return form(images, kernel, stride)


def native(images: Images, kernel: Kernel, stride: int) -> Features:
    padding = [(kernel.shape[0] // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def by_matrix_products(images: Images, kernel: Kernel, stride: int) -> Features:
    """XLA's CPU kernels are slow for convolution gradients and fast for matrix products."""
    if kernel.shape[0] > 1 and math.prod(images.shape[:3]) >= MANY_PIXELS:
        return native(images, kernel, stride)  # its gradients are still those of _backward
    patches = _patches(images, kernel.shape[0], stride)
    features = _rows(patches) @ _rows(kernel)
    return features.reshape(*patches.shape[:3], -1)


def _rows(array: Float[Array, "... channels"]) -> Float[Array, "rows channels"]:
    return array.reshape(-1, array.shape[-1])


def _patches(images: Images, size: int, stride: int) -> Float[Array, "batch rows columns patch"]:
    _, height, width, _ = images.shape
    padded = jnp.pad(images, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    # One axis after the other: 2 x size copies, and not size squared.
    across = jnp.concatenate([padded[:, :, x : x + width : stride] for x in range(size)], axis=-1)
    return jnp.concatenate([across[:, y : y + height : stride] for y in range(size)], axis=-1)


def _forward(images: Images, kernel: Kernel, stride: int) -> tuple[Features, tuple[Images, Kernel]]:
    return by_matrix_products(images, kernel, stride), (images, kernel)


def _backward(
    stride: int, saved: tuple[Images, Kernel], gradient: Features
) -> tuple[Images, Kernel]:
    # The barrier stops XLA from keeping the forward pass's patches, nine times the input's size.
    (images, kernel), gradient = jax.lax.optimization_barrier((saved, gradient))
    size, _, inputs, outputs = kernel.shape
    if stride == 1:
        # The gradient's patches serve both products.
        patches = _rows(_patches(gradient, size, 1))
        flipped = kernel[::-1, ::-1].transpose(0, 1, 3, 2)
        to_images = (patches @ _rows(flipped)).reshape(images.shape)
        to_kernel = (_rows(images).T @ patches).reshape(inputs, size, size, outputs)
        return to_images, to_kernel.transpose(1, 2, 0, 3)[::-1, ::-1]
    patches, scatter = jax.vjp(lambda images: _patches(images, size, stride), images)
    (to_images,) = scatter((_rows(gradient) @ _rows(kernel).T).reshape(patches.shape))
    return to_images, (_rows(patches).T @ _rows(gradient)).reshape(kernel.shape)


by_matrix_products.defvjp(_forward, _backward)
