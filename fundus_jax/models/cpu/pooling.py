"""Max pooling that remembers each winner, so that its gradient needs no search and no scatter."""

import functools

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float, Int

from fundus_jax.models.cpu import patches
from fundus_jax.models.plain import Features, Images

Saved = tuple[Int[Array, "batch rows columns channels"], Float[Array, "batch height width 0"]]


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def max_pool(images: Images, size: int = 3, padded: bool = True) -> Features:
    return functools.reduce(jnp.maximum, _taps(images, size, padded))


def _taps(images: Images, size: int, padded: bool) -> list[Features]:
    if padded:
        margin = (size // 2,) * 2
        images = jnp.pad(images, [(0, 0), margin, margin, (0, 0)], constant_values=-jnp.inf)
    images, (batch, height, width, channels) = barrier(images), images.shape
    rows, columns = height - size + 1, width - size + 1
    return [
        jax.lax.slice(images, (0, y, x, 0), (batch, y + rows, x + columns, channels), (1, 2, 2, 1))
        for y in range(size)
        for x in range(size)
    ]


def _forward(images: Images, size: int, padded: bool) -> tuple[Features, Saved]:
    taps = _taps(images, size, padded)
    largest = barrier(functools.reduce(jnp.maximum, taps))
    # Of equal pixels, which fill every masked region, only the first gets the gradient.
    winner = jnp.zeros(largest.shape, jnp.int8)
    for number, tap in reversed(list(enumerate(taps))):
        winner = jnp.where(tap == largest, number, winner)
    largest, winner = barrier((largest, winner))
    return largest, (winner, images[..., :0])


def _backward(size: int, padded: bool, saved: Saved, gradient: Features) -> tuple[Images]:
    winner, empty = saved
    won = winner[..., None, :] == jnp.arange(size**2, dtype=jnp.int8)[:, None]
    to_taps = jnp.where(won, barrier(gradient)[..., None, :], 0)
    shape = (*empty.shape[:3], gradient.shape[3])
    return (patches.add_up(to_taps, patches.Window(size, size, 2, padded), shape),)


max_pool.defvjp(_forward, _backward)
