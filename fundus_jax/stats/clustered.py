"""ROC statistics for photographs that are clustered in patients, without resampling.

Obuchowski 1997, Biometrics 53:567. With one photograph a patient, this is DeLong's method.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

Z = 1.959963984540054  # the normal distribution's 97.5th percentile
PRIOR_PATIENTS = 1.0  # see Auc.figure

PerPatient = Float[np.ndarray, " patients"]
Matrix = Float[np.ndarray, "models models"]


class Figure(NamedTuple):
    value: float
    ci_low: float = math.nan
    ci_high: float = math.nan


class Mean(NamedTuple):
    """The mean of a value over photographs, and each patient's pull on it."""

    value: float
    pulls: PerPatient  # the sum of their deviations, over the number of photographs
    present: Bool[np.ndarray, " patients"]

    @property
    def variance(self) -> float:
        return _correction(self.present) * float(self.pulls @ self.pulls)


class Auc(NamedTuple):
    positives: Mean  # of the share of negatives that each outranks
    negatives: Mean  # of the share of positives that outrank each

    @property
    def value(self) -> float:
        return self.positives.value

    @property
    def error(self) -> float:
        return math.sqrt(max(covariances([self]).item(), 0))

    def figure(self, inflation: float = 1) -> Figure:
        """A score interval: the AUCs from which ours is within Z of their own standard errors.

        Those follow Hanley and McNeil's curve (Newcombe 2006, method 5), scaled to our clustered
        variance. Near 1, few patients are ranked wrongly, and so few tell that variance: the scale
        then stays near 1, and the interval does not collapse.
        """
        value, variance = self.value, self.error**2
        if math.isnan(value + variance):
            return Figure(value)
        cases, controls = (int(side.present.sum()) for side in self)

        def curve(auc: float) -> float:
            spread = ((cases + controls) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
            return auc * (1 - auc) * (1 + spread) / (cases * controls)

        telling = 2 * min(cases, controls) * value * (1 - value)
        scale = variance / curve(value) if variance > 1e-20 else 1
        scale = (telling * scale + PRIOR_PATIENTS) / (telling + PRIOR_PATIENTS)

        def excess(auc: float) -> float:
            return (auc - value) ** 2 - (Z * inflation) ** 2 * scale * curve(auc)

        inner = min(max(value, 1e-12), 1 - 1e-12)
        ends = (
            end if value == end else scipy.optimize.brentq(excess, end, inner) for end in (0, 1)
        )
        return Figure(value, *ends)


def mean(
    values: Float[np.ndarray, " cases"], patients: Int[np.ndarray, " cases"], count: int
) -> Mean:
    """`patients` numbers them from 0 to `count` - 1."""
    value = float(values.mean()) if len(values) else math.nan
    pulls = np.bincount(patients, values - value, count) / max(len(values), 1)
    return Mean(value, pulls, np.bincount(patients, minlength=count) > 0)


def auc(
    is_case: Bool[np.ndarray, " cases"],
    scores: Float[np.ndarray, " cases"],
    patients: Int[np.ndarray, " cases"],
    count: int,
) -> Auc:
    """NaN without both classes."""
    return Auc(
        mean(_outranked(scores[is_case], scores[~is_case]), patients[is_case], count),
        mean(1 - _outranked(scores[~is_case], scores[is_case]), patients[~is_case], count),
    )


def _outranked(
    scores: Float[np.ndarray, " cases"], others: Float[np.ndarray, " others"]
) -> Float[np.ndarray, " cases"]:
    """Ties count half."""
    others = np.sort(others)
    twice = others.searchsorted(scores, "left") + others.searchsorted(scores, "right")
    return twice / (2 * len(others) or math.nan)


def placements(
    is_case: Bool[np.ndarray, " cases"],
    scores: Float[np.ndarray, " cases"],
    folds: Int[np.ndarray, " cases"],
) -> Float[np.ndarray, " cases"]:
    """Each score as the share of its fold's negatives that it outranks.

    Folds' models have different offsets, which would lower a pooled AUC. If a fold lacks a class,
    as in leave-one-out, the scores stay as they are.
    """
    placed = np.empty(len(scores))
    for fold in np.unique(folds):
        if len(np.unique(is_case[rows := folds == fold])) < 2:
            return scores
        placed[rows] = _outranked(scores[rows], scores[rows & ~is_case])
    return placed


def chance_error(cases: int, controls: int) -> float:
    """The deviation of a guesser's AUC (Mann and Whitney 1947).

    A few patients can be ranked perfectly by luck, and their own variance is then zero.
    """
    return ((cases + controls + 1) / (12 * max(cases * controls, 1))) ** 0.5


def components(aucs: Sequence[Auc]) -> tuple[Matrix, Matrix, Matrix]:
    """Obuchowski's S10 / M, S01 / N and S11 / MN, for M positives and N negatives.

    The AUCs need not be of the same photographs: a patient who is absent pulls by zero.
    """
    positive, negative = (np.array([one[side].pulls for one in aucs]) for side in (0, 1))

    def products(first: np.ndarray, second: np.ndarray, present: list[np.ndarray]) -> np.ndarray:
        roots = np.sqrt([_correction(one) for one in present])
        return np.outer(roots, roots) * (first @ second.T)

    return (
        products(positive, positive, [one.positives.present for one in aucs]),
        products(negative, negative, [one.negatives.present for one in aucs]),
        products(
            positive, negative, [one.positives.present | one.negatives.present for one in aucs]
        ),
    )


def covariances(aucs: Sequence[Auc]) -> Matrix:
    of_positives, of_negatives, between = components(aucs)
    return of_positives + of_negatives + between + between.T


def _correction(present: Bool[np.ndarray, " patients"]) -> float:
    patients = int(present.sum())
    return patients / (patients - 1) if patients > 1 else math.nan


def wilson(share: float, variance: float, patients: int, inflation: float = 1) -> Figure:
    """Wilson's 95% interval, for the number of independent trials that has this variance.

    It stays within 0 and 1. At either end there is no variance, so each patient counts once.
    """
    if math.isnan(share + variance):
        return Figure(share)
    trials = share * (1 - share) / variance if 0 < share < 1 and variance > 1e-20 else patients
    trials /= inflation**2
    middle = (trials * share + Z**2 / 2) / (trials + Z**2)
    reach = Z * math.sqrt(trials * share * (1 - share) + Z**2 / 4) / (trials + Z**2)
    return Figure(share, max(middle - reach, 0), min(middle + reach, 1))


def proportion(
    hits: Bool[np.ndarray, " cases"],
    patients: Int[np.ndarray, " cases"],
    count: int,
    inflation: float = 1,
) -> Figure:
    share = mean(hits.astype(float), patients, count)
    return wilson(share.value, share.variance, int(share.present.sum()), inflation)


def sensitivity_at(
    specificity: float,
    is_case: Bool[np.ndarray, " cases"],
    scores: Float[np.ndarray, " cases"],
    patients: Int[np.ndarray, " cases"],
    count: int,
    inflation: float = 1,
) -> Figure:
    """The highest sensitivity with at least this specificity: a point of the ROC curve.

    The threshold is uncertain too. Its share of the error is how far the sensitivity moves when
    the specificity moves by its own standard error.
    """
    negatives = np.sort(scores[~is_case])
    if not 0 < len(negatives) < len(scores):
        return Figure(math.nan)

    def flagged(specificity: float, rows: np.ndarray) -> Mean:
        rank = math.ceil(round(specificity * len(negatives), 9))
        threshold = negatives[min(max(rank, 1), len(negatives)) - 1]
        return mean((scores[rows] > threshold).astype(float), patients[rows], count)

    found, slack = flagged(specificity, is_case), flagged(specificity, ~is_case).variance ** 0.5
    if math.isnan(slack):
        return Figure(found.value)
    looser, stricter = (flagged(specificity + way * slack, is_case).value for way in (-1, 1))
    variance = found.variance + ((looser - stricter) / 2) ** 2
    return wilson(found.value, variance, int(found.present.sum()), inflation)


def threshold_at(
    specificity: float, is_case: Bool[np.ndarray, " cases"], scores: Float[np.ndarray, " cases"]
) -> float:
    """A new negative exceeds it with the chance 1 - specificity, if there are enough of them."""
    negatives = scores[~is_case]
    return (
        float(np.quantile(negatives, specificity, method="weibull")) if len(negatives) else math.nan
    )


def youden_threshold(
    is_case: Bool[np.ndarray, " cases"], scores: Float[np.ndarray, " cases"]
) -> float:
    """It gives the highest sum of sensitivity and specificity. NaN without both classes."""
    levels, ranks = np.unique(scores, return_inverse=True)
    cases, controls = (
        np.bincount(ranks[rows], minlength=len(levels)) for rows in (is_case, ~is_case)
    )
    if not (cases.any() and controls.any()):
        return math.nan
    best = (controls.cumsum() * cases.sum() - cases.cumsum() * controls.sum()).argmax()
    return float(levels[best : best + 2].mean())  # halfway to the next score
