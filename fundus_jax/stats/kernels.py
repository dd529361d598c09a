"""Metrics under many weightings at once. A bootstrap resample is a column of counts.

A kernel takes the cases, does what no resample changes, and returns a function of the counts.
"""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

Labels = Float[np.ndarray, " cases"]
Predictions = Float[np.ndarray, "models cases"]
Patients = Int[np.ndarray, " cases"]
Counts = UInt8[np.ndarray | Array, "patients resamples"]
Figures = dict[str, Float[Array, "models resamples"]]
Weighted = Callable[[Counts], Figures]

SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def classification(labels: Labels, predictions: Predictions, patients: Patients) -> Weighted:
    """AUC = P(positive > negative) + P(tie) / 2 (Hanley and McNeil 1982). NaN without both classes.

    Each positive outranks the first few negatives in order of score. Ties count half, because
    that number is taken twice: without the tied negatives, and with them.
    """
    positive = labels == 1
    order = predictions[:, ~positive].argsort(axis=1)
    outranked = [
        [np.searchsorted(scores[~positive][ranks], scores[positive], side) for side in SIDES]
        for scores, ranks in zip(predictions, order, strict=True)
    ]
    arrays = patients[~positive][order], patients[positive], np.array(outranked).mT
    return functools.partial(_auc, *jax.device_put(arrays))


@jax.jit
def _auc(
    negatives: Int[Array, "models negatives"],
    positives: Int[Array, " positives"],
    outranked: Int[Array, "models positives 2"],
    counts: Counts,
) -> Figures:
    zeros = jnp.zeros(counts.shape[1], jnp.int32)
    if not negatives.size:
        return {"auc": jnp.full((len(negatives), len(zeros)), jnp.nan)}

    # Scans, because XLA's CPU code for cumsum and for sums of gathered rows is far slower.
    def one_model(model: tuple[Array, Array]) -> Float[Array, " resamples"]:
        negatives, outranked = model
        # One more step, which adds anyone, so that the last row holds all negatives.
        _, below = jax.lax.scan(
            lambda total, patient: (total + counts[patient], total), zeros, jnp.append(negatives, 0)
        )

        def add_pairs(pairs: Array, positive: tuple[Array, Array]) -> tuple[Array, None]:
            patient, (strictly, with_ties) = positive
            return pairs + counts[patient].astype(float) * (
                below[strictly] + below[with_ties]
            ), None

        pairs, _ = jax.lax.scan(add_pairs, zeros.astype(float), (positives, outranked))
        return pairs / 2 / below[-1]

    drawn = counts[positives].astype(float).sum(axis=0)
    return {"auc": jax.lax.map(one_model, (negatives, outranked)) / drawn}


def regression(labels: Labels, predictions: Predictions, patients: Patients) -> Weighted:
    """R² = 1 - MSE / Var(label). The baseline predicts the mean label, as in Hemelings 2021."""
    return functools.partial(_errors, *jax.device_put((labels, predictions, patients)))


@jax.jit
def _errors(
    labels: Float[Array, " cases"],
    predictions: Float[Array, "models cases"],
    patients: Int[Array, " cases"],
    counts: Counts,
) -> Figures:
    weights = counts[patients].astype(float)
    weights /= weights.sum(axis=0)

    def mean(values: Float[Array, "rows cases"]) -> Float[Array, "rows resamples"]:
        return values @ weights

    def variance(values: Float[Array, "rows cases"]) -> Float[Array, "rows resamples"]:
        spread = mean(values**2) - mean(values) ** 2
        return jnp.where(spread > 1e-12 * mean(values**2), spread, jnp.nan)  # NaN if constant

    errors = predictions - labels
    # Centred, so that the variances lose no digits.
    truth, guess = (
        labels[None] - labels.mean(),
        predictions - predictions.mean(axis=1, keepdims=True),
    )
    covariance = mean(truth * guess) - mean(truth) * mean(guess)
    baseline = (weights * abs(truth.T - mean(truth))).sum(axis=0)
    return {
        "r2": 1 - mean(errors**2) / variance(truth),
        "pearson_r": covariance / jnp.sqrt(variance(truth) * variance(guess)),
        "mae": mean(abs(errors)),
        "mae_baseline": jnp.broadcast_to(baseline, covariance.shape),
    }


def means(labels: Labels, values: Predictions, patients: Patients) -> Weighted:
    """The mean over cases. The labels are not read."""
    return functools.partial(_means, *jax.device_put((values, patients)))


@jax.jit
def _means(
    values: Float[Array, "models cases"], patients: Int[Array, " cases"], counts: Counts
) -> Figures:
    weights = counts[patients].astype(float)
    return {"mean": values @ weights / weights.sum(axis=0)}
