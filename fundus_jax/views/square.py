"""What Christopher's models see: a square around the disc, in plain colour, in one of ten views."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fundus_jax.views.crop import Record
from fundus_jax.views.geometry import Grid, inside_field

SHIFTS = (
    (0, 0),
    (-0.05, -0.05),
    (0.05, -0.05),
    (-0.05, 0.05),
    (0.05, 0.05),
)  # of the square's side
VIEWS = 2 * len(SHIFTS)  # odd ones are mirrored


@dataclasses.dataclass(frozen=True)
class SquareView:
    """The square spans 15°, or about two diameters of the disc."""

    size: int

    def __call__(
        self, record: Record, view: Int[Array, ""], key: PRNGKeyArray | None
    ) -> tuple[Float[Array, "size size 3"], Float[Array, ""]]:
        """With a key, the view is drawn at random."""
        if key is not None:
            view = jax.random.randint(key, (), 0, VIEWS)
        side, stored = record["field_radius"], len(record["image"])
        centre = record["disc"] + side * jnp.array(SHIFTS)[view // 2]
        steps = ((jnp.arange(self.size) + 0.5) / self.size - 0.5) * jnp.array(
            [[1 - 2 * (view % 2)], [1]]
        )
        grid = Grid(*centre[:, None] + side * steps)

        # Each pixel is a weighted mean of those that it covers, in each axis a matrix product.
        reach = jnp.maximum(side / self.size, 1)
        across, down = (
            jnp.maximum(1 - abs(axis[:, None] - jnp.arange(stored) - 0.5) / reach, 0)
            for axis in grid
        )
        across, down = (
            one / jnp.maximum(one.sum(axis=1, keepdims=True), 1e-6) for one in (across, down)
        )
        with jax.default_matmul_precision("highest"):
            planes = down @ (jnp.moveaxis(record["image"] / 255, 2, 0) @ across.T)
        visible = inside_field(grid, record["ellipses"], record["box"], stored)
        return jnp.where(visible[..., None], jnp.moveaxis(planes, 0, 2), 0), record["target"]
