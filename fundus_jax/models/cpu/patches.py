"""Moving pixels: cutting maps into overlapping squares, adding those up again, and transposing."""

import itertools
import math
from typing import NamedTuple

import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Bool, Float, Int

from fundus_jax.models.plain import Images

Patches = Float[Array, "batch rows columns taps inputs"]


class Window(NamedTuple):
    """The rectangle that a convolution or a pooling reads for each of its outputs."""

    height: int
    width: int
    stride: int
    padded: bool

    @property
    def margins(self) -> tuple[int, int]:
        return self.padded * (self.height // 2), self.padded * (self.width // 2)

    @property
    def is_one_pixel(self) -> bool:
        return self.height == self.width == self.stride == 1

    def starts(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """The rows and columns of its top left corner."""
        above, left = self.margins
        return (
            slice(-above, shape[1] + above - self.height + 1, self.stride),
            slice(-left, shape[2] + left - self.width + 1, self.stride),
        )


def cut(images: Images, window: Window) -> Patches:
    if window.is_one_pixel:
        return images[..., None, :]
    rows, columns = window.starts(images.shape)
    image, y, x, tap = jnp.ogrid[: len(images), rows, columns, : window.height * window.width]
    return pixels_at(images, image, y + tap // window.width, x + tap % window.width)


def add_up(patches: Patches, window: Window, shape: tuple[int, ...]) -> Images:
    """The transpose of `cut`. Each pixel fetches from the patches that hold it: no scatter."""
    if window.is_one_pixel:
        return patches.reshape(shape)
    (batch, rows, columns, taps, _), (height, width, stride, _) = patches.shape, window
    image, y, x = jnp.ogrid[:batch, : shape[1], : shape[2]]
    y, x, total = y + window.margins[0], x + window.margins[1], jnp.zeros(shape, patches.dtype)
    for up, left in itertools.product(
        *(range(math.ceil(side / stride)) for side in (height, width))
    ):
        row, column = y // stride - up, x // stride - left
        down, across = y - stride * row, x - stride * column
        holds = _within(row, rows) & _within(column, columns) & (down < height) & (across < width)
        patch = (image * rows + row) * columns + column
        total += _take(patches, patch * taps + down * width + across, holds)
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
