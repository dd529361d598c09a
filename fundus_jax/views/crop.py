"""What a remove-and-retrain member sees: a record, masked, corrected and augmented."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from fundus_jax.views.augmentation import augment
from fundus_jax.views.geometry import Grid, inside_field, spared_by_mask
from fundus_jax.views.illumination import subtract_background


class Mask(NamedTuple):
    """Arrays and not constants, so that one compiled program serves every mask."""

    diameter: Float[Array, ""]  # as a fraction of the frame's width
    keep_inside: Bool[Array, ""]

    @classmethod
    def of(cls, policy: str, percent: float) -> "Mask":
        return cls(jnp.float32(percent / 100), jnp.bool_(policy == "periphery"))


@dataclasses.dataclass(frozen=True)
class CropView:
    window: int
    sealed: bool

    def __call__(
        self, record: Mapping[str, Array], mask: Mask, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, "window window 3"], Float[Array, ""]]:
        """Returns the network's input and its target. Without a key, nothing is random."""
        size = record["image"].shape[0]
        # On a pixel's centre, the mask has the same outline in every photograph.
        disc = jnp.floor(record["disc"]) + 0.5
        # A window on the disc does not tell where in the photograph the disc was.
        centred = jnp.logical_and(self.sealed, mask.keep_inside)
        corner = jnp.where(centred, disc.astype(int) - self.window // 2, 0)
        columns, rows = corner[:, None] + jnp.arange(self.window)
        image = (
            record["image"].take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip") / 255
        )

        grid = Grid(columns + 0.5, rows + 0.5)
        visible = inside_field(grid, record["ellipses"], record["box"], size)
        visible &= spared_by_mask(grid, disc, mask.diameter * size / 2, mask.keep_inside)
        # As published, the blur runs over everything and smears hidden pixels into view.
        weight = (visible if self.sealed else jnp.ones_like(visible)).astype(jnp.float32)
        image = subtract_background(image, weight, sigma=record["field_radius"] / 30)
        image = jnp.where(visible[..., None], image, 0)

        # Augmenting comes last, so it cannot bring back what was hidden.
        if key is not None:
            from_disc = Grid((grid.x - disc[0]) / size, (grid.y - disc[1]) / size)
            image = augment(jnp.dstack([image, visible]), from_disc, size, key)
        return image, record["target"]
