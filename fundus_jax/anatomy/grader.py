"""Whether a picture shows a retina, and how much of it can be judged."""

from typing import NamedTuple

import scipy.special

from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.retina import Retina
from fundus_jax.anatomy.shipped import GRADER, Model

GRADABLE = 0.4  # the quality of a 3.9 on HYGD's scale of 1 to 10
LEAST_RETINA = 0.5


class Grade(NamedTuple):
    retina: float  # the probability that it shows one
    quality: float  # from 0 to 1

    @property
    def shows_retina(self) -> bool:
        return self.retina >= LEAST_RETINA


def grade(retina: Retina, frame: Frame | None = None, model: Model = GRADER) -> Grade:
    square = retina.cut(frame or Frame.whole(retina.field), model.size)
    return Grade(*scipy.special.expit(model(square)).tolist())
