"""Moving pixels: cutting maps into overlapping squares, adding those up again, and transposing."""

import itertools
import math

import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Bool, Float, Int

from fundus_jax.models.plain import Images

Patches = Float[Array, "batch rows columns taps inputs"]


def cut(images: Images, size: int, stride: int) -> Patches:
    """The square that a convolution reads for each of its outputs."""
    if size == stride == 1:
        return images[..., None, :]
    batch, height, width, _ = images.shape
    image, y, x, tap = jnp.ogrid[:batch, :height:stride, :width:stride, : size**2]
    return pixels_at(images, image, y + tap // size - size // 2, x + tap % size - size // 2)


def add_up(patches: Patches, stride: int, shape: tuple[int, ...]) -> Images:
    """The transpose of `cut`. Each pixel fetches from the patches that hold it: no scatter."""
    batch, rows, columns, taps, _ = patches.shape
    size = math.isqrt(taps)
    if size == stride == 1:
        return patches.reshape(shape)
    image, y, x = jnp.ogrid[:batch, : shape[1], : shape[2]]
    y, x, total = y + size // 2, x + size // 2, jnp.zeros(shape, patches.dtype)
    for up, left in itertools.product(range(math.ceil(size / stride)), repeat=2):
        row, column = y // stride - up, x // stride - left
        down, across = y - stride * row, x - stride * column
        holds = _within(row, rows) & _within(column, columns) & (down < size) & (across < size)
        patch = (image * rows + row) * columns + column
        total += _take(patches, patch * taps + down * size + across, holds)
    return total


def pixels_at(
    maps: Images, image: Int[Array, "..."], y: Int[Array, "..."], x: Int[Array, "..."]
) -> Float[Array, "... inputs"]:
    """Zero beyond the edges, and beyond the last image."""
    batch, height, width, _ = maps.shape
    inside = _within(image, batch) & _within(y, height) & _within(x, width)
    return barrier(_take(maps, (image * height + y) * width + x, inside))


def transposed(
    matrices: Float[Array, "*stack rows columns"],
) -> Float[Array, "*stack columns rows"]:
    """Transposed in memory. Left alone, XLA would only relabel the axes, and copy elsewhere."""
    row_major = Layout(tuple(range(matrices.ndim)))
    matrices = with_layout_constraint(matrices, row_major)
    return barrier(with_layout_constraint(matrices.mT, row_major))


def _within(index: Int[Array, "..."], length: int) -> Bool[Array, "..."]:
    return (index >= 0) & (index < length)


def _take(
    array: Float[Array, "... channels"], row: Int[Array, "..."], wanted: Bool[Array, "..."]
) -> Float[Array, "... channels"]:
    row = barrier(jnp.where(wanted, row, -1))
    rows = array.reshape(-1, array.shape[-1])
    taken = rows.at[jnp.maximum(row, 0)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(row[..., None] >= 0, taken, 0)
