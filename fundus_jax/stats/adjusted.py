"""What a model's output tells of the label at equal shortcuts. docs/verdict.md has the rule.

All arrays have one row for each patient.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # it loads its parts when they are used, and scipy.stats is slow to load
from jaxtyping import Float, Int

from fundus_jax.stats import logistic

ALPHA = 0.025  # one-sided
KNOTS = (0.05, 0.35, 0.65, 0.95)  # quantiles
PATIENTS_PER_TERM, FEWEST_PER_CLASS = 2, 10
SHRINKAGE = 20  # or many terms would fit a few cases by chance, and leave nothing to compare

Values = Float[np.ndarray, " rows"]
Terms = Float[np.ndarray, "rows terms"]


class Separation(NamedTuple):
    """The label's slope in the output, in deviations of what is left of the output."""

    value: float
    pulls: Float[np.ndarray, " patients"]  # HC3's; their norm is the slope's error
    freedom: int

    @property
    def error(self) -> float:
        """With that of the deviation."""
        return math.sqrt(self.pulls @ self.pulls + self.value**2 / (2 * self.freedom))


def natural_spline(values: Values) -> Float[np.ndarray, "rows terms"]:
    """Three terms that are cubic between four knots and straight beyond, and one for NaN."""
    known = values[~np.isnan(values)]
    if len(distinct := np.unique(known)) < 2:
        return np.isnan(values)[:, None].astype(float)
    knots = np.quantile(known, KNOTS)
    if len(np.unique(knots)) < len(KNOTS):
        knots = np.quantile(distinct, KNOTS)
    filled = (np.nan_to_num(values, nan=np.median(known)) - knots[0]) / (knots[3] - knots[0])
    knots = (knots - knots[0]) / (knots[3] - knots[0])
    cubes = np.maximum(filled[:, None] - knots, 0) ** 3
    bends = (cubes[:, :3] - cubes[:, 3:]) / (1 - knots[:3])
    return np.column_stack([filled, bends[:, :2] - bends[:, 2:], np.isnan(values)])


def normal_scores(values: Values, folds: Int[np.ndarray, " rows"]) -> Values:
    scores = np.empty(len(values))
    for fold in np.unique(folds):
        rows = folds == fold
        scores[rows] = scipy.special.ndtri(scipy.stats.rankdata(values[rows]) / (rows.sum() + 1))
    return scores


def standardised(terms: Terms) -> Float[np.ndarray, "rows varying"]:
    spread = terms.std(axis=0)
    varies = spread > 1e-9
    return (terms - terms.mean(axis=0))[:, varies] / spread[varies]


def separation(
    outputs: Values, labels: Values, terms: Terms, folds: Int[np.ndarray, " rows"], is_class: bool
) -> Separation | None:
    """None if there are too few patients for the terms, or if those give the label away."""
    if is_class and (rarer := min(labels.sum(), (1 - labels).sum())) < FEWEST_PER_CLASS:
        return None
    terms = standardised(terms)
    if is_class:
        weights = logistic.weights(terms, labels, 1 + SHRINKAGE * terms.shape[1] / rarer)
        terms = np.column_stack([terms, scipy.special.expit(weights[0] + terms @ weights[1:])])
    else:
        labels = normal_scores(labels, np.zeros_like(folds))
    basis = _orthonormal(np.column_stack([terms, folds[:, None] == np.unique(folds)]))
    if len(labels) < PATIENTS_PER_TERM * (basis.shape[1] + 1):
        return None
    outputs = normal_scores(outputs, folds)
    outputs, labels = (one - basis @ (basis.T @ one) for one in (outputs, labels))
    if (spread := labels @ labels) < 1e-6:
        return None
    slope, freedom = labels @ outputs / spread, len(labels) - basis.shape[1] - 1
    residuals = outputs - slope * labels
    if (deviation := math.sqrt(residuals @ residuals / freedom)) < 1e-9:
        return Separation(0.0, labels / spread, freedom)  # the output never varies
    leverage = (basis**2).sum(axis=1) + labels**2 / spread
    pulls = labels / spread * residuals / np.maximum(1 - leverage, 1e-6)
    return Separation(slope / deviation, pulls / deviation, freedom)


def _orthonormal(terms: Terms) -> Float[np.ndarray, "rows rank"]:
    sizes, directions = np.linalg.eigh(terms.T @ terms)
    kept = sizes > 1e-10 * sizes[-1]
    return terms @ (directions[:, kept] / np.sqrt(sizes[kept]))


def critical_value(family: Sequence[Separation]) -> float:
    """The largest of their t statistics stays below it with the chance 1 - ALPHA."""
    student = scipy.special.stdtrit(min(one.freedom for one in family), 1 - ALPHA)
    if len(family) == 1:
        return float(student)
    pulls = np.array([one.pulls / np.linalg.norm(one.pulls) for one in family])
    draws = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(family)), pulls @ pulls.T, 10_000, check_valid="ignore", method="eigh"
    )
    largest = np.quantile(draws.max(axis=1), 1 - ALPHA)
    return float(max(1, largest / scipy.special.ndtri(1 - ALPHA)) * student)


def as_figure(separation: float, is_class: bool) -> float:
    """An AUC, or a correlation."""
    if is_class:
        return float(scipy.special.ndtr(separation / math.sqrt(2)))
    return separation / math.hypot(1, separation)


def detectable(patients: int, cases: int | None, inflation: float, terms: int = 50) -> float:
    """The adjusted figure that is found in four studies of five. `cases` is None if measured."""
    spread = patients if cases is None else cases * (patients - cases) / max(patients, 1)
    if patients < PATIENTS_PER_TERM * terms or not spread:
        return math.nan
    error = inflation * patients / (patients - terms) / math.sqrt(spread)
    return as_figure((2.3 + 0.84) * error, cases is not None)
