"""A batch whose parts lie on several devices. For a whole batch, these do nothing."""

import jax
from jaxtyping import PyTree, Shaped

AXIS = "data"


def parts() -> int:
    """Of the batch that is being traced: the size of the enclosing `shard_map`'s data axis."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[AXIS] if AXIS in mesh.manual_axes else 1


def mean(tree: PyTree) -> PyTree:
    """Turns means over this part into means over the batch."""
    return jax.lax.pmean(tree, AXIS) if parts() > 1 else tree


def joined(tree: PyTree) -> PyTree:
    """Turns this part's rows into the batch's."""
    return jax.lax.all_gather(tree, AXIS, tiled=True) if parts() > 1 else tree


def keys(key: Shaped[jax.Array, ""], rows: int) -> Shaped[jax.Array, " rows"]:
    """One for each of this part's rows. A photograph's key does not depend on the split."""
    drawn = jax.random.split(key, parts() * rows)
    return drawn.reshape(-1, rows)[jax.lax.axis_index(AXIS)] if parts() > 1 else drawn
