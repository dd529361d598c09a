"""Metrics under many weightings at once. A bootstrap resample is a column of counts."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Labels = Float[Array, " cases"]
Predictions = Float[Array, "models cases"]
Patients = Int[Array, " cases"]
Counts = Float[Array, "patients resamples"]
Figures = dict[str, Float[Array, "models resamples"]]


def classification(
    labels: Labels, predictions: Predictions, patients: Patients, counts: Counts
) -> Figures:
    """AUC = P(positive > negative) + P(tie) / 2 (Hanley and McNeil 1982). NaN without both classes.

    One pass in order of score counts the pairs that are in the right order. Ties count half
    because the pass is made twice: once with tied positives first, and once with them last.
    """

    def ordered_pairs(scores: Labels, tie_break: Labels) -> Float[Array, " resamples"]:
        def visit(
            totals: tuple[Array, Array], case: tuple[Array, Array]
        ) -> tuple[tuple[Array, Array], None]:
            (negatives, pairs), (label, patient) = totals, case
            count = counts[patient]
            return (negatives + (1 - label) * count, pairs + label * count * negatives), None

        order = jnp.lexsort((tie_break, scores))
        zeros = jnp.zeros_like(counts[0])
        (_, pairs), _ = jax.lax.scan(visit, (zeros, zeros), (labels[order], patients[order]))
        return pairs

    def both_ways(scores: Labels) -> Float[Array, " resamples"]:
        return jax.vmap(ordered_pairs, (None, 0))(scores, jnp.stack([labels, -labels])).mean(axis=0)

    positives, negatives = _totals(jnp.stack([labels, 1 - labels]), patients, counts)
    return {"auc": jax.lax.map(both_ways, predictions) / (positives * negatives)}


def regression(
    labels: Labels, predictions: Predictions, patients: Patients, counts: Counts
) -> Figures:
    """R² = 1 - MSE / Var(label). The baseline predicts the mean label, as in Hemelings 2021."""
    cases = _totals(jnp.ones_like(labels)[None], patients, counts)

    def mean(values: Predictions) -> Float[Array, "models resamples"]:
        return _totals(values, patients, counts) / cases

    def variance(values: Predictions) -> Float[Array, "models resamples"]:
        spread = mean(values**2) - mean(values) ** 2
        return jnp.where(spread > 1e-12 * mean(values**2), spread, jnp.nan)  # NaN if constant

    errors = predictions - labels
    # Centred, so that the variances lose no digits.
    truth, guess = (
        labels[None] - labels.mean(),
        predictions - predictions.mean(axis=1, keepdims=True),
    )
    covariance = mean(truth * guess) - mean(truth) * mean(guess)
    baseline = (counts[patients] * abs(truth.T - mean(truth))).sum(axis=0) / cases
    return {
        "r2": 1 - mean(errors**2) / variance(truth),
        "pearson_r": covariance / jnp.sqrt(variance(truth) * variance(guess)),
        "mae": mean(abs(errors)),
        "mae_baseline": jnp.broadcast_to(baseline, covariance.shape),
    }


def _totals(
    values: Float[Array, "rows cases"], patients: Patients, counts: Counts
) -> Float[Array, "rows resamples"]:
    return jax.ops.segment_sum(values.T, patients, len(counts)).T @ counts
