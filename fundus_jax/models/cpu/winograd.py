"""3 x 3 convolutions in a quarter of the multiplications: F(4 x 4, 3 x 3) of Lavin and Gray 2016.

For each 4 x 4 tile, output = Aᵀ [(G kernel) · (B patch)]. The transforms are matrix products too.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float

from fundus_jax.models.cpu.patches import pixels_at, transposed
from fundus_jax.models.plain import Features, Images, Kernel

Tiles = Float[Array, "cells tiles channels"]

TILE, PATCH = 4, 6
# These round less than the usual 0, ±1, ±2.
POINTS = (0, 1, -1, 2, -0.5)


def _evaluation(terms: int) -> Float[np.ndarray, "36 coefficients"]:
    """Evaluates a polynomial in two variables at each pair of POINTS and infinity."""
    one_axis = np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])
    return np.kron(one_axis, one_axis)


A, G, B = (
    matrix.astype(np.float32)
    for matrix in (_evaluation(TILE), _evaluation(3), np.linalg.inv(_evaluation(PATCH)).T.round(12))
)


@jax.custom_vjp
def convolve(images: Images, kernel: Kernel) -> Features:
    patches = _transform(B, _cut(images, PATCH))
    return _join(_transform(A.T, patches @ _transform(G, _taps(kernel))), images.shape)


def _forward(images: Images, kernel: Kernel) -> tuple[Features, tuple[Images, Kernel]]:
    return convolve(images, kernel), (images, kernel)


def _backward(saved: tuple[Images, Kernel], gradient: Features) -> tuple[Images, Kernel]:
    """Convolves the gradient with the kernel turned round. Its patches serve both results."""
    (images, kernel), gradient = barrier((saved, gradient))
    turned = G[:, ::-1]
    patches = _transform(B, _cut(gradient, PATCH))
    to_images = jnp.einsum("pto,pio->pti", patches, _transform(turned, _taps(kernel)))
    to_kernel = _transform(A, transposed(_cut(images, TILE))) @ patches
    return barrier(
        (
            _join(_transform(A.T, to_images), images.shape),
            _transform(turned.T, to_kernel).reshape(kernel.shape),
        )
    )


convolve.defvjp(_forward, _backward)


def _taps(kernel: Kernel) -> Float[Array, "9 inputs outputs"]:
    return kernel.reshape(9, *kernel.shape[2:])


def _transform(matrix: Float[np.ndarray, "new cells"], tiles: Tiles) -> Tiles:
    return (matrix @ tiles.reshape(len(tiles), -1)).reshape(-1, *tiles.shape[1:])


def _grid(shape: tuple[int, ...]) -> tuple[int, int, int]:
    return shape[0], math.ceil(shape[1] / TILE), math.ceil(shape[2] / TILE)


def _cut(maps: Images, side: int) -> Tiles:
    """The square of `side` pixels around each tile."""
    batch, rows, columns = _grid(maps.shape)
    # A spare tile of zeros: cells a power of two apart would evict each other from the cache.
    cell, tile = jnp.ogrid[: side**2, : batch * rows * columns + 1]
    margin = (side - TILE) // 2
    y = TILE * (tile // columns % rows) + cell // side - margin
    x = TILE * (tile % columns) + cell % side - margin
    return pixels_at(maps, tile // (rows * columns), y, x)


def _join(tiles: Tiles, shape: tuple[int, ...]) -> Features:
    batch, rows, columns = _grid(shape)
    squares = tiles[:, :-1].reshape(TILE, TILE, batch, rows, columns, -1)
    maps = squares.transpose(2, 3, 0, 4, 1, 5).reshape(batch, TILE * rows, TILE * columns, -1)
    return maps[:, : shape[1], : shape[2]]
