"""A first, coarse look at every photograph: its field of view and its disc, or why it is excluded.

Framing has to wait for this, because it may need the whole cohort's median disc.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from fundus_jax.anatomy.disc import LOCATOR_SIZE, Disc, disc_in_mask
from fundus_jax.anatomy.field import Field, find_field
from fundus_jax.data import parallel
from fundus_jax.data.framing import Frame
from fundus_jax.data.photographs import Photograph, Pixels, read_mask
from fundus_jax.errors import PhotographError


@dataclasses.dataclass
class Finding:
    reason: str = ""  # why the photograph cannot be used
    field: Field | None = None
    disc: Disc | None = None
    disc_source: str = ""  # manifest, mask or locator


def survey(photos: pd.DataFrame) -> list[Finding]:
    locator = functools.cache(_load_locator)
    findings = []
    for chunk in parallel.in_chunks(_inspect, photos.to_dict("records"), "Finding discs"):
        if wanting := [
            (finding, thumbnail) for finding, thumbnail in chunk if thumbnail is not None
        ]:
            masks = locator()([thumbnail for _, thumbnail in wanting])
            for (finding, _), mask in zip(wanting, masks, strict=True):
                _adopt(finding, disc_in_mask(mask))
        findings += [finding for finding, _ in chunk]
    return findings


def _load_locator() -> Callable[[Sequence[Pixels]], list[Bool[np.ndarray, "size size"]]]:
    # Flax takes a second to import, which a table that gives every disc need not wait for.
    from fundus_jax.anatomy.locator import Locator

    return Locator().segment


def median_disc_share(findings: Iterable[Finding]) -> float:
    """The disc's diameter over the field's width; NaN if no diameter is known."""
    shares = [
        found.disc.diameter / found.field.width for found in findings if found.disc and found.field
    ]
    return float(pd.Series(shares, dtype=float).median())


def _inspect(row: Mapping[Any, Any]) -> tuple[Finding, Pixels | None]:
    """Also returns a thumbnail for the locator, if the row leaves the disc's place or size open."""
    try:
        photograph = Photograph.open(row["path"])
        pixels, reduction = photograph.decode(
            min(photograph.width, photograph.height) / LOCATOR_SIZE
        )
        field = find_field(pixels, photograph.width, photograph.height)
        disc, source = _given_disc(row, photograph)
        if disc and not field.holds(disc.x, disc.y):
            raise PhotographError(
                f"the disc at ({disc.x:.0f}, {disc.y:.0f}) lies outside the field of view"
            )
    except PhotographError as error:
        return Finding(str(error)), None
    finding = Finding("", field, disc, source)
    if disc and not np.isnan(disc.diameter):
        return finding, None
    return finding, Frame.whole(field).extract(pixels, reduction, LOCATOR_SIZE)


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
