"""Running one model's step for a group of members. This module alone knows about devices."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, PyTree

from fundus_jax.models.layers import operations
from fundus_jax.training.step import Batch, Learner, State, predict_step, train_step

MEMBER = "member"


def group_size(member_bytes: float, members_per_device: int = 0) -> int:
    """How many members train at once: as many as fit, unless `members_per_device` says."""
    devices = jax.local_devices()
    if not members_per_device:
        if devices[0].platform == "cpu":
            members_per_device = 1  # one member keeps all cores busy, and vmap slows its products
        else:
            usable = 0.8 * devices[0].memory_stats()["bytes_limit"]
            members_per_device = max(1, int(usable / member_bytes))
    return members_per_device * len(devices)


class Ensemble:
    """Members stacked along a leading axis, which is spread over the devices.

    A lone member gets no such axis: on a CPU it would cost a copy of all its state at every step.
    """

    def __init__(self, members: int):
        self.members = members
        per_device = math.ceil(members / jax.local_device_count())
        devices = jax.local_devices()[: math.ceil(members / per_device)]
        self._slots = per_device * len(devices)
        self._mesh = Mesh(np.array(devices), (MEMBER,)) if members > 1 else None

    def stack(self, trees: Sequence[PyTree]) -> PyTree:
        """Spare slots repeat the last member, and their results are never read."""
        if self._mesh is None:
            # Copies, because a step overwrites the state that it is given.
            return jax.device_put(jax.tree.map(np.array, trees[0]))
        padded = [*trees, *[trees[-1]] * (self._slots - self.members)]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *padded)
        return jax.device_put(stacked, NamedSharding(self._mesh, P(MEMBER)))

    def unstack(self, tree: PyTree) -> list[PyTree]:
        on_host = jax.device_get(tree)
        if self._mesh is None:
            return [on_host]
        return [jax.tree.map(lambda leaf, i=i: leaf[i], on_host) for i in range(self.members)]

    def lift(
        self,
        step: Callable[..., Any],
        constants: Hashable,
        donate: bool = False,
        own_batches: bool = False,
    ) -> Callable[..., Any]:
        """Turns `step(constants, member, batch, *shared)` into `lifted(members, batch, *shared)`.

        With `own_batches`, the batch is stacked like the members.
        """
        return _lift(step, constants, self._mesh, donate, own_batches)

    def stepper(
        self, learner: Learner, own_batches: bool = False
    ) -> Callable[[State, Batch, int], tuple[State, Array]]:
        """Returns a function that takes a training step, and gives the new state and the losses."""
        if self._mesh is not None or jax.default_backend() != "cpu":
            return self.lift(_forgetting, learner, donate=True, own_batches=own_batches)
        # XLA would ask the system for gigabytes of fresh pages at every step. Activations that
        # leave one step and are donated to the next stay in the same memory.
        take_step, activations = self.lift(_recycling, learner, donate=True), None

        def recycle(state: State, batch: Batch, step: int) -> tuple[State, Array]:
            nonlocal activations
            if activations is None:
                *_, shapes = _traced_once.eval_shape(learner, state, batch, step)
                activations = [jnp.empty_like(like) for like in shapes]
            (state, activations), loss = take_step((state, activations), batch, step)
            return state, loss

        return recycle

    def predict(
        self, learner: Learner, members: PyTree, batches: Iterable[Batch], count: int
    ) -> tuple[Float[np.ndarray, "members count ..."], Float[np.ndarray, "members count"]]:
        """Outputs and losses for stacked (weights, variant) on the first `count` photographs."""
        step = self.lift(predict_step, learner)
        results = [zip(*self.unstack(step(members, batch)), strict=True) for batch in batches]
        outputs, losses = (
            np.concatenate(part, axis=1)[:, :count] for part in zip(*results, strict=True)
        )
        return outputs, losses


_traced_once = jax.jit(train_step, static_argnums=0, inline=True)


def _forgetting(learner: Learner, state: State, *shared: Any) -> tuple[State, Array]:
    return train_step(learner, state, *shared)[:2]


def _recycling(
    learner: Learner, member: tuple[State, list[Array]], *shared: Any
) -> tuple[tuple[State, list[Array]], Array]:
    state, loss, activations = _traced_once(learner, member[0], *shared)
    return (state, activations), loss


@functools.cache  # groups of one shape share a compiled program
def _lift(
    step: Callable[..., Any],
    constants: Hashable,
    mesh: Mesh | None,
    donate: bool,
    own_batches: bool,
) -> Callable[..., Any]:
    def alone(member: PyTree, *shared: PyTree) -> PyTree:
        return step(constants, member, *shared)

    def together(members: PyTree, batch: PyTree, *shared: PyTree) -> PyTree:
        # Under plain jit a sharded member axis costs all-gathers; shard_map exchanges nothing.
        return jax.shard_map(
            jax.vmap(
                lambda member, batch, shared: alone(member, batch, *shared),
                (0, 0 if own_batches else None, None),
            ),
            mesh=mesh,
            in_specs=(P(MEMBER), P(MEMBER) if own_batches else P(), P()),
            out_specs=P(MEMBER),
            check_vma=False,
        )(members, batch, shared)

    return jax.jit(
        alone if mesh is None else together,
        donate_argnums=(0,) if donate else (),
        keep_unused=donate,  # a donated array lends its memory even if it is not read
        compiler_options=operations().COMPILER_OPTIONS,
    )
