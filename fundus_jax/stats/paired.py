"""Testing differences between models that were scored on the same resamples."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from fundus_jax.stats.bootstrap import Resampled

PerPair = Float[np.ndarray, " pairs"]


class Difference(NamedTuple):
    difference: PerPair
    ci_low: PerPair
    ci_high: PerPair
    p_value: PerPair


def paired_differences(
    first: Resampled, second: Resampled, patients: int, comparisons: int, least_error: PerPair
) -> Difference:
    """Student's t with the bootstrap's standard error, adjusted by Bonferroni's method.

    Percentiles would not do: so far out in the tails they rest on a handful of resamples.
    """
    difference = first.value - second.value
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        error = np.maximum(np.nanstd(first.draws - second.draws, axis=1), least_error)
        score = np.where(difference == 0, 0, abs(difference) / error)
    reach = error * scipy.special.stdtrit(patients - 1, 1 - 0.025 / comparisons)
    p_value = np.minimum(2 * comparisons * scipy.special.stdtr(patients - 1, -score), 1)
    return Difference(difference, difference - reach, difference + reach, p_value)


def chance_auc_error(cases: int, controls: int) -> float:
    """The deviation of a guesser's AUC (Mann and Whitney 1947).

    A few patients can be ranked perfectly by luck, and the bootstrap then sees no error at all.
    """
    return ((cases + controls + 1) / (12 * max(cases * controls, 1))) ** 0.5
