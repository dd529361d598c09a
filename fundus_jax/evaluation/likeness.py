"""Whether a new photograph looks like those that a run was trained on."""

import dataclasses
import math

import cv2
import numpy as np
import pandas as pd
import scipy.stats
from jaxtyping import Float

from fundus_jax.data import records
from fundus_jax.data.cohort import Cohort
from fundus_jax.evaluation import pixels
from fundus_jax.runtime import parallel

UNLIKE = "unlike the run's photographs in colour, contrast or sharpness"
SAMPLE = 300
CHANCE = 0.002  # that a photograph like the run's is called unlike, were the figures normal
NOISE = 0.02  # of a figure, which is a logarithm; so that a constant one does not decide alone
SIDE = 256  # larger records are halved

Figures = Float[np.ndarray, "*photographs figures"]


@dataclasses.dataclass(frozen=True)
class Likeness:
    centre: Figures
    precision: Float[np.ndarray, "figures figures"]
    limit: float

    @classmethod
    def of(cls, cohort: Cohort) -> "Likeness":
        stored, numbers = records.open_records(cohort.records), cohort.photos.record.tolist()
        sample = numbers[:: math.ceil(len(numbers) / SAMPLE)]
        return cls.fitted(
            np.array(parallel.on_all_cores(lambda n: figures(stored[n]), sample, "Measuring"))
        )

    @classmethod
    def fitted(cls, known: Figures) -> "Likeness":
        """The limit is Hotelling's for a new case, or the farthest 1% if the tails are longer."""
        known = known[np.isfinite(known).all(axis=1)]
        count, width = known.shape
        if count <= width + 1:
            return cls(np.zeros(width), np.zeros((width, width)), math.inf)
        spread = np.cov(known.T) + NOISE**2 * np.eye(width)
        fit = cls(known.mean(axis=0), np.linalg.inv(spread), 0)
        scale = width * (count**2 - 1) / (count * (count - width))
        usual = scale * scipy.stats.f.isf(CHANCE, width, count - width)
        return dataclasses.replace(fit, limit=max(usual, np.quantile(fit.distance(known), 0.99)))

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Likeness":
        return cls(table.centre.to_numpy(), table[pixels.PIXELS].to_numpy(), table.limit.iloc[0])

    def table(self) -> pd.DataFrame:
        named = {"figure": pixels.PIXELS, "centre": self.centre, "limit": self.limit}
        return pd.DataFrame(named).join(pd.DataFrame(self.precision, columns=pixels.PIXELS))

    def distance(self, found: Figures) -> Float[np.ndarray, " *photographs"]:
        """Mahalanobis's, squared."""
        return ((found - self.centre) @ self.precision * (found - self.centre)).sum(axis=-1)

    def warning(self, record: records.Record) -> str:
        return UNLIKE if self.distance(figures(record)) > self.limit else ""


def figures(record: records.Record) -> Figures:
    """Of the whole field, so that a disc crop has them too."""
    layers = np.dstack([record["image"], pixels.in_field(record) * np.uint8(255)])
    for _ in range(math.ceil(math.log2(len(layers) / SIDE))):
        layers = np.asarray(cv2.resize(layers, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.array(pixels.appearance(layers[..., :3], layers[..., 3] / 255))
