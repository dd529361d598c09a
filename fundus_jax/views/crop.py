"""What a remove-and-retrain member sees: a record, masked, corrected and augmented."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from fundus_jax.spec.crops import Crop
from fundus_jax.spec.members import View
from fundus_jax.views.augmentation import augment
from fundus_jax.views.geometry import Grid, inside_field
from fundus_jax.views.illumination import subtract_background

Record = Mapping[str, Array]
Pixels = Bool[Array, "window window"]

LEFT_EYE = 1  # in a record's `eye`


class Mask(NamedTuple):
    """A circle. Arrays and not constants, so that one compiled program serves every mask."""

    diameter: Float[Array, ""]  # as a fraction of the frame's width
    keep_inside: Bool[Array, ""]

    @classmethod
    def of(cls, policy: str, percent: float) -> "Mask":
        return cls(jnp.float32(percent / 100), jnp.bool_(policy == "periphery"))

    def encloses(self, grid: Grid, record: Record) -> Pixels:
        return in_circle(grid, record, self.diameter)


class Region(NamedTuple):
    """A sector of a ring."""

    diameter: Float[Array, ""]
    keep_inside: Bool[Array, ""]
    inner_diameter: Float[Array, ""]
    sector: Float[Array, " 2"]

    def encloses(self, grid: Grid, record: Record) -> Pixels:
        ring = in_circle(grid, record, self.diameter)
        ring &= ~in_circle(grid, record, self.inner_diameter)
        return ring & grid.in_sector(disc_centre(record), record["eye"] == LEFT_EYE, self.sector)


def mask_of(crop: Crop) -> Mask | Region:
    if not crop.region:
        return Mask.of(crop.policy, crop.diameter)
    inner, sector = crop.inner_diameter_and_sector()
    return Region(
        jnp.float32(crop.diameter / 100),
        jnp.bool_(crop.keeps_inside),
        jnp.float32(inner / 100),
        jnp.float32(sector),
    )


def disc_centre(record: Record) -> Float[Array, " 2"]:
    """On a pixel's centre, a mask has the same outline in every photograph."""
    return jnp.floor(record["disc"]) + 0.5


def in_circle(grid: Grid, record: Record, diameter: Float[Array, ""]) -> Pixels:
    return grid.within(disc_centre(record), jnp.full(2, diameter * len(record["image"]) / 2))


def _cut(record: Mapping[str, Any], rows: Any, columns: Any) -> Any:
    return record["image"].take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def only_window(record: Mapping[str, Any], side: int) -> dict[str, Any]:
    """On the host: a record with just the pixels that a window on its disc needs.

    Its `image` has no columns, and only tells the frame's size.
    """
    columns, rows = np.floor(record["disc"]).astype(int)[:, None] + np.arange(side) - side // 2
    return {**record, "window": _cut(record, rows, columns), "image": record["image"][:, :0].copy()}


@dataclasses.dataclass(frozen=True)
class CropView:
    window: int
    sealed: bool
    corrected: bool = True

    @classmethod
    def of(cls, view: View, window: int = 0) -> "CropView":
        return cls(window or view.side, view.sealed, view.corrected)

    def layout(self, record: Record, mask: Mask | Region) -> tuple[Grid, Pixels]:
        """Which pixels of the record the input is made of, and which of those are visible."""
        # A window on the disc does not tell where in the photograph the disc was.
        centred = jnp.logical_and(self.sealed, mask.keep_inside) & (mask.diameter <= 1)
        corner = jnp.where(centred, disc_centre(record) - self.window // 2, 0.5)
        grid = Grid(*corner[:, None] + jnp.arange(self.window))
        in_field = inside_field(grid, record["ellipses"], record["box"], len(record["image"]))
        return grid, in_field & (mask.encloses(grid, record) == mask.keep_inside)

    def __call__(
        self, record: Record, mask: Mask | Region, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, "window window 3"], Float[Array, ""]]:
        """Returns the network's input and its target. Without a key, nothing is random."""
        grid, visible = self.layout(record, mask)
        columns, rows = (jnp.floor(axis).astype(int) for axis in grid)
        image = (record["window"] if "window" in record else _cut(record, rows, columns)) / 255
        # As published, the blur runs over everything and smears hidden pixels into view.
        weight = (visible if self.sealed else jnp.ones_like(visible)).astype(jnp.float32)
        if self.corrected:
            image = subtract_background(image, weight, sigma=record["field_radius"] / 30)
        image = jnp.where(visible[..., None], image, 0)

        # Augmenting comes last, so it cannot bring back what was hidden.
        if key is not None:
            size, disc = len(record["image"]), disc_centre(record)
            from_disc = Grid((grid.x - disc[0]) / size, (grid.y - disc[1]) / size)
            image = augment(jnp.dstack([image, visible]), from_disc, size, key)
        return image, record["target"]
