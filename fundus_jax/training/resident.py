"""Records that stay in a device's memory, so that the host sends a step only their numbers.

A GPU takes a step on small windows sooner than a host reads one batch of whole records.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Int

from fundus_jax.views.crop import only_window

Arrays = Mapping[str, Array]

CHUNK = 64  # records that the host holds at a time


class Resident:
    """The records are read when they are first needed. Each device that needs them gets a copy."""

    def __init__(self, records: Sequence[Mapping[str, Any]], window: int = 0):
        """With a `window`, it keeps only a square of that side on each disc."""
        self._records, self._window = records, window
        self._copies: dict[jax.Device, Arrays] = {}

    def on(self, mesh: Mesh | None) -> Arrays:
        """All records, stacked, on every device of the mesh, or else on the default device."""
        if mesh is None:
            return self._stacked
        for device in set(mesh.local_devices) - self._copies.keys():
            self._copies[device] = jax.device_put(self._stacked, device, may_alias=True)
        return jax.tree.map(
            lambda *copies: jax.make_array_from_single_device_arrays(
                copies[0].shape, NamedSharding(mesh, P()), copies
            ),
            *(self._copies[device] for device in mesh.local_devices),
        )

    def _read(self, number: int) -> Mapping[str, Any]:
        record = self._records[number]
        return only_window(record, self._window) if self._window else record

    @functools.cached_property
    def _stacked(self) -> Arrays:
        count = len(self._records)
        size = min(CHUNK, count)
        stacked = {
            name: jnp.zeros((count, *np.shape(value)), jnp.result_type(value))
            for name, value in self._read(0).items()
        }
        for start in (*range(0, count - size, size), count - size):  # one shape, one compilation
            chunk = [self._read(number) for number in range(start, start + size)]
            stacked = _filled(stacked, jax.tree.map(lambda *rows: np.stack(rows), *chunk), start)
        return stacked


@functools.partial(jax.jit, donate_argnums=0)
def _filled(stacked: Arrays, chunk: Arrays, start: Int[Array, ""]) -> Arrays:
    return jax.tree.map(
        lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, start, 0),
        stacked,
        chunk,
    )


@jax.jit
def looked_up(stacked: Arrays, batch: Arrays) -> Arrays:
    """Apart from the step, whose compiled program then serves cohorts of any size."""
    rows = {name: array[batch["record"]] for name, array in stacked.items()}
    return {**rows, "target": batch["target"]}
