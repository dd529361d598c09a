"""Max pooling that remembers each winner, so that its gradient needs no search and no scatter."""

import functools

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float, Int

from fundus_jax.models.cpu import patches
from fundus_jax.models.plain import Features, Images

Saved = tuple[Int[Array, "batch rows columns channels"], Float[Array, "batch height width 0"]]


@jax.custom_vjp
def max_pool(images: Images) -> Features:
    return functools.reduce(jnp.maximum, _taps(images))


def _taps(images: Images) -> list[Features]:
    batch, height, width, channels = images.shape
    padded = barrier(jnp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-jnp.inf))
    return [
        jax.lax.slice(padded, (0, y, x, 0), (batch, y + height, x + width, channels), (1, 2, 2, 1))
        for y in range(3)
        for x in range(3)
    ]


def _forward(images: Images) -> tuple[Features, Saved]:
    taps = _taps(images)
    largest = barrier(functools.reduce(jnp.maximum, taps))
    # Of equal pixels, which fill every masked region, only the first gets the gradient.
    winner = jnp.zeros(largest.shape, jnp.int8)
    for number, tap in reversed(list(enumerate(taps))):
        winner = jnp.where(tap == largest, number, winner)
    largest, winner = barrier((largest, winner))
    return largest, (winner, images[..., :0])


def _backward(saved: Saved, gradient: Features) -> tuple[Images]:
    winner, empty = saved
    won = winner[..., None, :] == jnp.arange(9, dtype=jnp.int8)[:, None]
    to_taps = jnp.where(won, barrier(gradient)[..., None, :], 0)
    return (patches.add_up(to_taps, 2, (*empty.shape[:3], gradient.shape[3])),)


max_pool.defvjp(_forward, _backward)
