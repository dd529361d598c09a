"""Finding the optic disc and the side of the eye with the shipped U-Net.

A look at the whole field proposes places. A close-up of one outlines the disc, or rejects it.
"""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from fundus_jax.anatomy.disc import Disc, disc_in_mask
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.retina import Retina
from fundus_jax.anatomy.shipped import LOCATOR, Model

SIZE = LOCATOR.size
CLOSE_UP = 3.0  # a close-up's side, in diameters of the disc
# Certainty is the probability of disc, blurred by these shares of the picture's side.
WIDE_BLUR, CLOSE_BLUR = 0.02, 0.06
SURE = 0.85  # below this, other places and the mirror image are tried too
LEAST_CERTAINTY = 0.5
EDGE = 0.4  # the probability at an outline; an unsure edge had better lie outside the disc
PLACES = 3
CLEAR_SIDE = 2.0  # a logit

Map = Float[np.ndarray, "size size"]


class Look(NamedTuple):
    frame: Frame
    disc: Map  # each pixel's probability of lying in the disc
    right_eye: Map  # a logit, which means something on the disc only

    def averaged(self, other: "Look") -> "Look":
        return Look(
            self.frame, (self.disc + other.disc) / 2, (self.right_eye + other.right_eye) / 2
        )


@dataclasses.dataclass(frozen=True)
class Sighting:
    disc: Disc  # in pixels of the original
    certainty: float
    right_eye: float  # a logit
    frame: Frame
    mask: Bool[np.ndarray, "size size"]  # in the frame

    @property
    def is_found(self) -> bool:
        return self.certainty >= LEAST_CERTAINTY


def sightings(look: Look, blur: float, count: int) -> list[Sighting]:
    """The regions around the surest places, the surest first."""
    certainty, found = cv2.GaussianBlur(look.disc, (0, 0), blur * SIZE), []
    for _ in range(count):
        peak = float(certainty.max())
        if peak < 0.02:
            break
        above = look.disc > min(EDGE, 0.6 * peak)
        _, regions = cv2.connectedComponents(above.astype(np.uint8))
        mask = regions == regions.flat[np.where(above, certainty, -1).argmax()]
        disc = disc_in_mask(mask)
        assert disc
        side = float(look.right_eye[mask].mean())
        found.append(Sighting(look.frame.to_original(disc, SIZE), peak, side, look.frame, mask))
        reach = round(max(disc.diameter, 4 * blur * SIZE))
        cv2.circle(certainty, (int(disc.x), int(disc.y)), reach, (0,), cv2.FILLED)
    return found


def _around(disc: Disc, whole: Frame) -> Frame:
    """A diameter that is too small, or NaN, gives way to that of a small disc."""
    diameter = float(np.fmax(disc.diameter, whole.side / 12))
    return Frame.centred(disc.x, disc.y, CLOSE_UP * diameter)


@dataclasses.dataclass(frozen=True)
class Locator:
    model: Model = LOCATOR

    def locate(self, retina: Retina, within: Frame | None = None) -> Sighting | None:
        """The likeliest disc, however unlikely."""
        whole = within or Frame.whole(retina.field)
        look = self._look(retina, whole, mirrored=False)
        best = self._best(retina, whole, sightings(look, WIDE_BLUR, 1))
        if not best or best.certainty < SURE or abs(best.right_eye) < CLEAR_SIDE:
            look = look.averaged(self._look(retina, whole, mirrored=True))
            best = self._best(retina, whole, sightings(look, WIDE_BLUR, PLACES), thorough=True)
        return best

    def outline(self, retina: Retina, x: float, y: float) -> Sighting | None:
        """The disc at a known centre, or None if none shows there."""
        whole = Frame.whole(retina.field)
        wide = sightings(self._look(retina, whole, False), WIDE_BLUR, PLACES)
        near = [one.disc.diameter for one in wide if one.disc.holds(x, y)]
        # A disc at 45°, at 30°, in a crop and at 60°
        for diameter in (*near[:1], *(retina.field.width / parts for parts in (7, 4, 2, 11))):
            found = self._close_up(retina, whole, Disc(x, y, diameter), thorough=True)
            if found and found.disc.holds(x, y):
                return found
        found = self.locate(retina)  # a click can miss a small disc
        is_near = found and np.hypot(found.disc.x - x, found.disc.y - y) < found.disc.diameter
        return found if is_near else None

    def right_eye(self, retina: Retina, disc: Disc, expected: str = "") -> float:
        """The logit that a known disc is a right eye's. It looks longer to contradict a side."""
        frames = (whole := Frame.whole(retina.field)), _around(disc, whole)
        logits = []
        for frame, mirrored in zip(frames * 2, (False, True, True, False), strict=True):
            look = self._look(retina, frame, mirrored)
            place = np.subtract((disc.x, disc.y), (frame.left, frame.top)) * SIZE / frame.side
            column, row = place.astype(int).clip(0, SIZE - 1)
            logits.append(look.right_eye[row, column])
            mean = np.mean(logits)
            if {"right": mean > 0, "left": mean < 0, "": abs(mean) > 2 * CLEAR_SIDE}[expected]:
                break
        return float(np.mean(logits))

    def _best(
        self, retina: Retina, whole: Frame, places: list[Sighting], thorough: bool = False
    ) -> Sighting | None:
        """The wide look and the close-up must both see a disc, and both vote on the side."""
        checked = [
            dataclasses.replace(
                close,
                certainty=(wide.certainty * close.certainty) ** 0.5,
                right_eye=(wide.right_eye + close.right_eye) / 2,
            )
            for wide in places
            if (close := self._close_up(retina, whole, wide.disc, thorough))
            and retina.field.holds(close.disc.x, close.disc.y)
        ]
        return max(checked, key=lambda one: one.certainty, default=None)

    def _close_up(
        self, retina: Retina, whole: Frame, guess: Disc, thorough: bool
    ) -> Sighting | None:
        for _ in range(2):  # once more if the guess framed the disc badly
            frame = _around(guess, whole)
            side = frame.side
            # Mirrored, so that it errs otherwise than the wide look.
            look = self._look(retina, frame, mirrored=True)
            if thorough:
                look = look.averaged(self._look(retina, frame, mirrored=False))
            if not (found := sightings(look, CLOSE_BLUR, 1)):
                return None
            guess = found[0].disc
            shift = np.hypot(guess.x - frame.left - side / 2, guess.y - frame.top - side / 2)
            if 0.8 < CLOSE_UP * guess.diameter / side < 1.25 and shift < side / 10:
                break
        return found[0]

    def _look(self, retina: Retina, frame: Frame, mirrored: bool) -> Look:
        picture, way = retina.cut(frame, SIZE), -1 if mirrored else 1
        logits = self.model(np.ascontiguousarray(picture[:, ::way]))[:, ::way]
        disc = scipy.special.expit(logits[..., 0])
        return Look(frame.snapped(retina.reduction), disc, way * logits[..., 1])
