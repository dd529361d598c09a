"""The small network of the `mask_only` controls."""

import jax
from flax import nnx
from jaxtyping import Array, Float

HIDDEN = 64


class Perceptron(nnx.Module):
    def __init__(self, inputs: int, rngs: nnx.Rngs):
        self.hidden = nnx.Linear(inputs, HIDDEN, rngs=rngs)
        self.head = nnx.Linear(HIDDEN, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(
        self, inputs: Float[Array, "batch inputs"], training: bool
    ) -> Float[Array, " batch"]:
        return self.head(jax.nn.relu(self.hidden(inputs)))[:, 0]
