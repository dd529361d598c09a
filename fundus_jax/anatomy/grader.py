"""Whether a picture shows a retina, and how much of it can be judged."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.locator import CLOSE_UP, Sighting
from fundus_jax.anatomy.retina import Retina
from fundus_jax.anatomy.shipped import GRADER

GRADABLE = 0.4  # the quality of a 3.9 on HYGD's scale of 1 to 10
FEATURELESS = 0.1  # an even patch of colour has less, and its logit of a retina means nothing
# Logits of a retina
CLEAR = 4.0  # above this, nothing else is asked
HOPELESS = -6.0  # nor below this
WITHOUT_DISC = 1.5  # what it takes where no disc shows
DOUBTFUL = -2.0  # or this, with a retina's colour and texture


class Grade(NamedTuple):
    retina: float  # the logit that it shows one
    quality: float  # from 0 to 1


def grade(retina: Retina, frame: Frame | None = None) -> Grade:
    """What is hardly a retina has a low quality, however sharp it is."""
    is_retina, quality = GRADER(
        retina.cut(frame or Frame.whole(retina.field), GRADER.size)
    ).tolist()
    return Grade(is_retina, float(expit(quality) * expit(is_retina + CLEAR)))


def shows_retina(retina: Retina, whole: Grade, found: Sighting | None) -> bool:
    if not (found and found.is_found):
        if whole.retina > WITHOUT_DISC:
            return whole.quality > FEATURELESS
        # The grader was trained on pictures with a disc, and doubts a retina without one.
        return whole.retina > DOUBTFUL and whole.quality > GRADABLE and _is_warm_and_smooth(retina)
    return whole.retina > CLEAR or votes(retina, whole, found) > 0


def _is_warm_and_smooth(retina: Retina) -> bool:
    x, y, *_ = retina.field.ellipse
    middle = retina.cut(Frame.centred(x, y, 0.6 * retina.field.width), 64)
    red, green, blue = cv2.split(np.log(middle + np.float32(10)))
    roughness = abs(green - cv2.GaussianBlur(green, (0, 0), 2)).mean()
    return bool(((red > green) & (green > blue)).mean() > 0.9 and roughness < 0.07)


def votes(retina: Retina, whole: Grade, found: Sighting) -> float:
    """A logit from the whole, a close-up of the disc, and vessels that tell the eye's side."""
    disc, side = found.disc, min(CLOSE_UP * found.disc.diameter, retina.field.width)
    close = grade(retina, Frame.centred(disc.x, disc.y, side))
    return whole.retina + close.retina + found.certainty**2 * abs(found.right_eye)
