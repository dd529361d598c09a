"""One photograph's field of view and disc, or the reason why it is excluded."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import pandas as pd

from fundus_jax.anatomy.disc import LOCATOR_SIZE, Disc, disc_in_mask
from fundus_jax.anatomy.field import Field, find_field
from fundus_jax.data import parallel
from fundus_jax.data.framing import Frame
from fundus_jax.data.photographs import Photograph, read_mask
from fundus_jax.errors import PhotographError

# Fine enough for most records, which then need no second decoding. It does not follow
# image_size, so that studies of every size find the same discs.
DECODED_SIDE = 700
DISC_SAMPLE = 200  # photographs; their median disc is within about 1% of the cohort's


@dataclasses.dataclass
class Finding:
    reason: str = ""  # why the photograph cannot be used
    photograph: Photograph | None = None
    field: Field | None = None
    disc: Disc | None = None
    disc_source: str = ""  # manifest, mask or locator


def median_disc_share(photos: pd.DataFrame) -> float:
    """The disc's diameter over the field's width; NaN if no diameter is known.

    Framing needs it first, so taking it from all photographs would decode each of them twice.
    """

    def share(row: Mapping[Any, Any]) -> float:
        found = inspect(row)
        return found.disc.diameter / found.field.width if found.disc and found.field else np.nan

    sample = photos[photos.digest != ""].sort_values("digest").head(DISC_SAMPLE)
    shares = parallel.on_all_cores(share, sample.to_dict("records"), "Measuring discs")
    return float(pd.Series(shares, dtype=float).median())


def inspect(row: Mapping[Any, Any]) -> Finding:
    try:
        photograph = Photograph.open(row["path"])
        pixels, reduction = photograph.decode(
            min(photograph.width, photograph.height) / DECODED_SIDE
        )
        # Shrinking by two is many times faster than by any other factor.
        while min(pixels.shape[:2]) >= 2 * LOCATOR_SIZE:
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            reduction *= 2
        field = find_field(pixels, photograph.width, photograph.height)
        disc, source = _given_disc(row, photograph)
        if disc and not field.holds(disc.x, disc.y):
            raise PhotographError(
                f"the disc at ({disc.x:.0f}, {disc.y:.0f}) lies outside the field of view"
            )
    except PhotographError as error:
        return Finding(str(error))
    finding = Finding("", photograph, field, disc, source)
    if not disc or np.isnan(disc.diameter):
        # JAX takes a second to import, which a table that gives every disc need not wait for.
        from fundus_jax.anatomy.locator import shipped_locator

        thumbnail = Frame.whole(field).extract(pixels, reduction, LOCATOR_SIZE)
        _adopt(finding, disc_in_mask(shipped_locator().segment(thumbnail)))
    return finding


def _given_disc(row: Mapping[Any, Any], photograph: Photograph) -> tuple[Disc | None, str]:
    """A typed centre overrules the mask, since that is how a user corrects one."""
    masked = _disc_from_mask(row["mask_path"], photograph) if row["mask_path"] else None
    if np.isnan(row["disc_x"]):
        return masked, "mask"
    diameter = (
        masked.diameter if masked and np.isnan(row["disc_diameter"]) else row["disc_diameter"]
    )
    return Disc(row["disc_x"], row["disc_y"], diameter), "manifest"


def _disc_from_mask(path: str, photograph: Photograph) -> Disc:
    mask = read_mask(path)
    height, width = mask.shape
    scale = photograph.width / width
    if abs(scale * height / photograph.height - 1) > 0.01:
        raise PhotographError(
            f"disc mask: it is {width} x {height}, "
            f"and the photograph {photograph.width} x {photograph.height}"
        )
    disc = disc_in_mask(mask)
    if disc is None:
        raise PhotographError("disc mask: it is empty")
    return disc.transformed(scale)


def _adopt(finding: Finding, in_thumbnail: Disc | None) -> None:
    assert finding.field
    frame = Frame.whole(finding.field)
    found = in_thumbnail and in_thumbnail.transformed(
        frame.side / LOCATOR_SIZE, frame.left, frame.top
    )
    if given := finding.disc:
        # The size counts only if the locator found the disc that the user meant.
        if found and np.hypot(found.x - given.x, found.y - given.y) < found.diameter / 2:
            finding.disc = dataclasses.replace(given, diameter=found.diameter)
    elif found and finding.field.holds(found.x, found.y):
        finding.disc, finding.disc_source = found, "locator"
    else:
        finding.reason, finding.disc_source = "no disc found", ""
