"""Convolutions and their gradients as matrix products."""

import functools
import math

import jax
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float

from fundus_jax.models import plain
from fundus_jax.models.cpu import patches, winograd
from fundus_jax.models.cpu.patches import Window
from fundus_jax.models.plain import Features, Images, Kernel

# Outputs in a batch. With fewer, Winograd's method spends its gain on transforming the kernel,
# and XLA's own convolution is up to a hundred times slower than a product.
MANY_PIXELS = 1000
MANY_CHANNELS = 32  # with fewer, it spends its gain on transforming the images


def convolve(images: Images, kernel: Kernel, stride: int, padded: bool = True) -> Features:
    height, width, inputs, _ = kernel.shape
    if (height, width, stride) == (3, 3, 1) and inputs >= MANY_CHANNELS and _is_large(images, 1):
        features = winograd.convolve(images, kernel)
        return features if padded else features[:, 1:-1, 1:-1]
    return _by_patches(images, kernel, Window(height, width, stride, padded))


def _is_large(images: Images, stride: int) -> bool:
    return math.prod(images.shape[:3]) >= MANY_PIXELS * stride**2


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _by_patches(images: Images, kernel: Kernel, window: Window) -> Features:
    if len(kernel) > 1 and images.shape[3] < MANY_CHANNELS and _is_large(images, window.stride):
        return plain.convolve(images, kernel, *window[2:])  # thin patches are slow to cut
    squares, weights = patches.cut(images, window), _rows(kernel)
    return (squares.reshape(-1, len(weights)) @ weights).reshape(*squares.shape[:3], -1)


def _forward(
    images: Images, kernel: Kernel, window: Window
) -> tuple[Features, tuple[Images, Kernel]]:
    return _by_patches(images, kernel, window), (images, kernel)


def _backward(
    window: Window, saved: tuple[Images, Kernel], gradient: Features
) -> tuple[Images, Kernel]:
    # Cut again, and not before now: patches are several times the size of their images.
    (images, kernel), gradient = barrier((saved, gradient))
    squares, gradient = patches.cut(images, window), _rows(gradient)
    to_kernel = _outer_sum(squares.reshape(len(gradient), -1), gradient).reshape(kernel.shape)
    to_squares = (gradient @ _rows(kernel).T).reshape(squares.shape)
    # Together, so that the kernel is updated in place and not copied for a reader still to come.
    to_squares, to_kernel = barrier((to_squares, to_kernel))
    return patches.add_up(to_squares, window, images.shape), to_kernel


_by_patches.defvjp(_forward, _backward)


def _rows(array: Float[Array, "... channels"]) -> Float[Array, "rows channels"]:
    return array.reshape(-1, array.shape[-1])


def _outer_sum(
    left: Float[Array, "pixels inputs"], right: Float[Array, "pixels outputs"]
) -> Float[Array, "inputs outputs"]:
    """leftᵀ right, by whichever way has less to transpose."""
    (pixels, inputs), (_, outputs) = left.shape, right.shape
    if pixels * inputs <= (pixels + inputs) * outputs:
        return patches.transposed(left) @ right
    return patches.transposed(barrier(patches.transposed(right) @ left))
