"""Whether a picture shows a retina, and how much of it can be judged."""

from typing import NamedTuple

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
        return whole.retina > WITHOUT_DISC and whole.quality > FEATURELESS
    return whole.retina > CLEAR or votes(retina, whole, found) > 0


def votes(retina: Retina, whole: Grade, found: Sighting) -> float:
    """A logit from the whole, a close-up of the disc, and vessels that tell the eye's side."""
    disc, side = found.disc, min(CLOSE_UP * found.disc.diameter, retina.field.width)
    close = grade(retina, Frame.centred(disc.x, disc.y, side))
    return whole.retina + close.retina + found.certainty**2 * abs(found.right_eye)
