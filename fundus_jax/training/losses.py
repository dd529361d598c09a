"""One loss for each photograph of a batch."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

PerPhotograph = Float[Array, " batch"]
Maps = Float[Array, "batch size size"]

SMOOTHING = 20  # pixels; lets a photograph with no disc score well


def cross_entropy(logits: PerPhotograph, labels: PerPhotograph) -> PerPhotograph:
    return optax.sigmoid_binary_cross_entropy(logits, labels)


def squared_error(outputs: PerPhotograph, targets: PerPhotograph) -> PerPhotograph:
    return optax.squared_error(outputs, targets)


def _segmentation(logits: Maps, masks: Maps) -> PerPhotograph:
    """Cross-entropy plus 1 - Dice, which makes a small disc count as much as a large one."""
    probabilities = jax.nn.sigmoid(logits)
    overlap = 2 * (probabilities * masks).sum(axis=(1, 2)) + SMOOTHING
    dice = overlap / ((probabilities + masks).sum(axis=(1, 2)) + SMOOTHING)
    # Where there is no disc, Dice hardly minds a confident mistake, so cross-entropy must.
    return 5 * optax.sigmoid_binary_cross_entropy(logits, masks).mean(axis=(1, 2)) + 1 - dice


def disc_and_side(
    logits: Float[Array, "batch size size 2"], targets: Float[Array, "batch size size 2"]
) -> PerPhotograph:
    """The second target is 1 on a right eye's disc, -1 on a left eye's, and otherwise 0."""
    sides = targets[..., 1]
    wrong_side = (abs(sides) * jax.nn.softplus(-jnp.sign(sides) * logits[..., 1])).sum(axis=(1, 2))
    side = wrong_side / (abs(sides).sum(axis=(1, 2)) + SMOOTHING)
    return _segmentation(logits[..., 0], targets[..., 0]) + 0.3 * side


def disc_and_cup(
    logits: Float[Array, "batch size size 2"], masks: Float[Array, "batch size size 2"]
) -> PerPhotograph:
    return _segmentation(logits[..., 0], masks[..., 0]) + 2 * _segmentation(
        logits[..., 1], masks[..., 1]
    )


def retina_and_quality(
    logits: Float[Array, "batch 2"], targets: Float[Array, "batch 2"]
) -> PerPhotograph:
    """A negative target is unknown."""
    return (optax.sigmoid_binary_cross_entropy(logits, targets) * (targets >= 0)) @ jnp.array(
        [1, 2]
    )
