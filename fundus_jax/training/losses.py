"""One loss for each photograph of a batch."""

import jax
import optax
from jaxtyping import Array, Float

PerPhotograph = Float[Array, " batch"]
Maps = Float[Array, "batch size size"]


def cross_entropy(logits: PerPhotograph, labels: PerPhotograph) -> PerPhotograph:
    return optax.sigmoid_binary_cross_entropy(logits, labels)


def squared_error(outputs: PerPhotograph, targets: PerPhotograph) -> PerPhotograph:
    return optax.squared_error(outputs, targets)


def segmentation(logits: Maps, masks: Maps) -> PerPhotograph:
    """Cross-entropy plus 1 - Dice, which makes a small disc count as much as a large one."""
    probabilities = jax.nn.sigmoid(logits)
    smoothing = 20  # pixels; lets a photograph with no disc score well
    overlap = 2 * (probabilities * masks).sum(axis=(1, 2)) + smoothing
    dice = overlap / ((probabilities + masks).sum(axis=(1, 2)) + smoothing)
    return optax.sigmoid_binary_cross_entropy(logits, masks).mean(axis=(1, 2)) + 1 - dice
