"""One photograph's field of view, disc, side, cup and quality, or the reason why it is excluded."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fundus_jax.anatomy import cup, grader, widefield
from fundus_jax.anatomy.cup import Cup
from fundus_jax.anatomy.disc import Disc, disc_in_mask
from fundus_jax.anatomy.locator import SURE, Locator
from fundus_jax.anatomy.retina import Retina
from fundus_jax.data.pictures import duplicates, stereo
from fundus_jax.data.pictures.masks import read_mask
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import PhotographError
from fundus_jax.spec.tasks import MEASURED_VCDR

DOUBTFUL_SIDE = (
    "the picture looks like the other eye's, so it is upside down or mirrored, or its side is wrong"
)
POOR_QUALITY = "poor quality, so it may be ungradable"
NO_RETINA = "no retina in the picture"
ULTRA_WIDE = "an ultra-widefield picture"
CONTRADICTION = 3.0  # a logit; of 470 real photographs none passes it, and 460 if upside down
DISC = ["disc_x", "disc_y", "disc_diameter"]
MEASURES = ["quality", MEASURED_VCDR.label]
DIGITS = dict.fromkeys([*DISC, "disc_reach"], 1) | {"disc_certainty": 3, "eye_certainty": 3}
# Stored with the records, in this order
COLUMNS = [
    *("reason", "disc_x", "disc_y", "disc_diameter", "disc_source"),
    *("disc_certainty", "eye", "eye_source", "eye_certainty", "width", "height", "sketch"),
    *("note", "disc_reach", *MEASURES),
]


@dataclasses.dataclass
class Finding:
    reason: str = ""  # why the photograph cannot be used
    photograph: Photograph | None = None
    retina: Retina | None = None
    disc: Disc | None = None
    outline: Disc | None = None  # as a mask or the locator gave it
    disc_source: str = ""  # manifest, mask or locator
    disc_certainty: float = math.nan  # only where the locator was asked
    eye: str = ""
    eye_source: str = ""  # manifest, dicom or locator
    eye_certainty: float = math.nan
    quality: float = math.nan
    cup: Cup | None = None
    notes: list[str] = dataclasses.field(default_factory=list)  # doubts that exclude nothing

    def columns(self) -> list[object]:
        photograph, disc = self.photograph, None if self.reason else self.disc
        place = disc.transformed(1, photograph.left) if disc and photograph else None
        return [
            self.reason,
            *(dataclasses.astuple(place)[:3] if place else [math.nan] * 3),
            *(self.disc_source, self.disc_certainty, self.eye, self.eye_source, self.eye_certainty),
            *((photograph.width, photograph.height) if photograph else [math.nan] * 2),
            duplicates.sketch(self.retina) if self.retina else None,
            "; ".join(self.notes),
            self.outline.reach_from(disc.x, disc.y) if self.outline and disc else math.nan,
            round(self.quality, 3),
            round(self.cup.ratio, 3) if self.cup else math.nan,
        ]

    @property
    def disc_share(self) -> float:
        """The disc's diameter over the field's width."""
        return self.disc.diameter / self.retina.field.width if self.disc and self.retina else np.nan

    def without_pixels(self) -> "Finding":
        """Small enough to keep for many photographs. `inspect` gives them back."""
        return dataclasses.replace(self, photograph=None, retina=None)

    def infer_eye(self, right_eye: float) -> None:
        if not self.eye:
            self.eye, self.eye_source = "right" if right_eye > 0 else "left", "locator"
            self.eye_certainty = math.tanh(abs(right_eye) / 2)  # 0 at even odds
        elif (right_eye if self.eye == "left" else -right_eye) > CONTRADICTION:
            self.notes.append(DOUBTFUL_SIDE)


def table(rows: Sequence[Sequence[object]], index: pd.Index) -> pd.DataFrame:
    """Of stored columns. Those that were added since are empty."""
    stored = pd.DataFrame(rows, index).reindex(columns=range(len(COLUMNS)))
    return stored.set_axis(COLUMNS, axis=1)


def has_sure_side(photos: pd.DataFrame) -> pd.Series:
    """Which rows can be mirrored into right eyes, or cut into sectors."""
    is_doubted = photos.note.astype(str).str.contains(DOUBTFUL_SIDE, regex=False)
    return (photos.eye != "") & ~is_doubted


def inspect(row: Mapping[Any, Any]) -> Finding:
    """If the row has an earlier `finding`, its photograph is only opened again."""
    if isinstance(earlier := row.get("finding"), Finding):
        with contextlib.suppress(PhotographError):  # the file may be gone by now
            photograph = Photograph.open(row["path"]).half(row["stereo_half"])
            return dataclasses.replace(earlier, photograph=photograph, retina=photograph.retina())
    finding = Finding(eye=row["eye"], eye_source=row["eye"] and "manifest")
    try:
        finding.photograph = photograph = Photograph.open(row["path"]).half(row["stereo_half"])
        if photograph.eye and not finding.eye:
            finding.eye, finding.eye_source = photograph.eye, "dicom"
        finding.retina = retina = photograph.retina()
        if not row["stereo_half"]:
            stereo.check_single(retina)
        if photograph.pages > 1:
            finding.notes.append("only the first page of the file is used")
        half = row["stereo_half"]
        if row["mask_path"]:
            finding.outline = _disc_from_mask(row["mask_path"], photograph, half)
        disc, source = _given_disc(row, photograph, finding.outline)
        if disc and not retina.field.holds(disc.x, disc.y):
            raise PhotographError(
                f"the disc at ({photograph.left + disc.x:.0f}, {disc.y:.0f}) "
                "lies outside the field of view"
            )
    except PhotographError as error:
        finding.reason = str(error)
        return finding
    grade = grader.grade(retina)
    finding.quality = grade.quality
    if disc:
        finding.disc, finding.disc_source = disc, source
        _complete(finding, retina, disc)
    else:
        _locate(finding, retina, grade)
    if finding.disc and np.isfinite(finding.disc.diameter):
        finding.cup = cup.measure(retina, finding.disc)
    if finding.disc and finding.quality < grader.GRADABLE:
        finding.notes.append(POOR_QUALITY)
    return finding


def inspect_file(path: str, **given: object) -> Finding:
    """A photograph that has no row in a table. `given` holds any of a row's columns."""
    nothing = {"mask_path": "", "eye": "", "stereo_half": 0}
    no_disc = dict.fromkeys(DISC, math.nan)
    return inspect({"path": path, **nothing, **no_disc, **given})


def _locate(finding: Finding, retina: Retina, grade: grader.Grade) -> None:
    sighting = Locator().locate(retina) if grade.retina > grader.HOPELESS else None
    if not (shows_retina := grader.shows_retina(retina, grade, sighting)):
        sighting = None
    finding.disc_certainty = sighting.certainty if sighting else 0
    is_sure = sighting and sighting.certainty >= SURE and not widefield.is_tiny(sighting, retina)
    if not is_sure and widefield.is_ultra_wide(retina):
        finding.reason = ULTRA_WIDE
    elif sighting and sighting.is_found:
        finding.disc, finding.disc_source = sighting.disc, "locator"
        finding.outline = sighting.disc
        right_eye = sighting.right_eye
        if finding.eye == ("left" if right_eye > 0 else "right"):  # look closer before doubting it
            right_eye = Locator().right_eye(retina, sighting.disc, finding.eye)
        finding.infer_eye(right_eye)
    else:
        finding.reason = "no disc found" if shows_retina else NO_RETINA


def _complete(finding: Finding, retina: Retina, disc: Disc) -> None:
    """Adds what is missing to a disc whose centre is given, and checks the side."""
    if np.isnan(disc.diameter) and (sighting := Locator().outline(retina, disc.x, disc.y)):
        finding.disc = disc = dataclasses.replace(disc, diameter=sighting.disc.diameter)
        finding.outline = sighting.disc
    if np.isnan(disc.diameter):
        finding.notes.append("no disc shows at the given centre, so its diameter is unknown")
    finding.infer_eye(Locator().right_eye(retina, disc, finding.eye))


def _given_disc(
    row: Mapping[Any, Any], photograph: Photograph, masked: Disc | None
) -> tuple[Disc | None, str]:
    """A typed centre overrules the mask, since that is how a user corrects one."""
    half = row["stereo_half"]
    x = row["disc_x"] - photograph.left
    if np.isnan(x) or (half and not 0 <= x < photograph.width):  # it is the other half's
        return masked, "mask"
    diameter = (
        masked.diameter if masked and np.isnan(row["disc_diameter"]) else row["disc_diameter"]
    )
    return Disc(x, row["disc_y"], diameter), "manifest"


def _disc_from_mask(path: str, photograph: Photograph, half: int) -> Disc | None:
    mask = read_mask(path, half)
    height, width = mask.shape
    scale = photograph.width / width
    if abs(scale * height / photograph.height - 1) > 0.01:
        raise PhotographError(
            f"disc mask: it is {width} x {height}, "
            f"and the photograph {photograph.width} x {photograph.height}"
        )
    disc = disc_in_mask(mask)
    if not disc and not half:
        raise PhotographError("disc mask: it is empty")
    return disc and disc.transformed(scale)
