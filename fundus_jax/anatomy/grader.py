"""Whether a picture shows a retina, and how much of it can be judged."""

from typing import NamedTuple

from scipy.special import expit

from fundus_jax.anatomy.disc import Disc
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.locator import CLOSE_UP
from fundus_jax.anatomy.retina import Retina
from fundus_jax.anatomy.shipped import GRADER, Model

GRADABLE = 0.4  # the quality of a 3.9 on HYGD's scale of 1 to 10
CLEAR = 4.0  # a logit; nearer to zero, a close-up of the disc has a vote too
LEAST = -2.0  # for the two together. It leans to keeping, as the locator has seen a disc.


class Grade(NamedTuple):
    retina: float  # the logit that it shows one
    quality: float  # from 0 to 1


def grade(retina: Retina, frame: Frame | None = None, model: Model = GRADER) -> Grade:
    """What is hardly a retina has a low quality, however sharp it is."""
    is_retina, quality = model(retina.cut(frame or Frame.whole(retina.field), model.size)).tolist()
    return Grade(is_retina, float(expit(quality) * expit(is_retina + CLEAR)))


def shows_retina(retina: Retina, whole: Grade, disc: Disc | None) -> bool:
    if abs(whole.retina) > CLEAR or not disc:
        return whole.retina > LEAST
    side = min(CLOSE_UP * disc.diameter, retina.field.width)
    return whole.retina + grade(retina, Frame.centred(disc.x, disc.y, side)).retina > LEAST
