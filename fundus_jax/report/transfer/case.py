"""A photograph in the gallery."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Case(NamedTuple):
    kind: str
    label: str
    prediction: float
    image: Float[np.ndarray, "size size 3"]
