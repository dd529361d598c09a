"""Running one model's step for a group of members, on a mesh with a member and a data axis."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, PyTree

from fundus_jax.models.gpu.convolution import STACK
from fundus_jax.models.layers import operations
from fundus_jax.models.split_batch import AXIS as DATA
from fundus_jax.runtime import hosts, parallel
from fundus_jax.runtime.devices import platform
from fundus_jax.training.resident import Resident, looked_up
from fundus_jax.training.step import Batch, Learner, State, predict_step, train_step

MEMBER = "member"
Item = TypeVar("Item")


class Ensemble:
    """Members stacked along a leading axis, which is spread over the devices.

    Each member's batch is split over `parts` devices, which all hold its state. A lone member on
    one device gets no leading axis: on a CPU it would cost a copy of all its state at every step.
    """

    def __init__(self, members: int, parts: int = 1, devices: Sequence[jax.Device] = ()):
        """Without `devices`, it uses this host's."""
        devices = devices or jax.local_devices()
        self.members = members
        self._spans_hosts = len(devices) > jax.local_device_count()
        rows = len(devices) // parts
        per_row = math.ceil(members / rows)
        if not self._spans_hosts:  # else every host must take part
            rows = math.ceil(members / per_row)
        # Spare slots repeat the last member, and their results are never read.
        self._slots = np.minimum(np.arange(rows * per_row), members - 1)
        grid = np.reshape(devices[: rows * parts], (rows, parts))
        self._mesh = Mesh(grid, (MEMBER, DATA)) if members > 1 or grid.size > 1 else None
        is_here = np.isin(grid, jax.local_devices()).any(axis=1)
        self._here = sorted(set(self._slots[is_here.repeat(per_row)].tolist()))

    def stack(
        self,
        items: Sequence[Item],
        make: Callable[[Item], PyTree] = lambda tree: tree,
        axes: tuple[str, ...] = (MEMBER,),
    ) -> PyTree:
        """Each member's tree is made of its item, on the hosts that hold that member."""
        trees = [make(items[member]) for member in self._here]
        if (mesh := self._mesh) is None:
            # Copies, because a step overwrites the state that it is given.
            return jax.device_put(jax.tree.map(np.array, trees[0]))

        def stacked(*leaves: Array) -> Array:
            of = dict(zip(self._here, map(np.asarray, leaves), strict=True))

            def block(place: Any) -> np.ndarray:
                return np.stack([of[member][place[1:]] for member in self._slots[place[0]]])

            shape = len(self._slots), *np.shape(leaves[0])
            return jax.make_array_from_callback(shape, NamedSharding(mesh, P(*axes)), block)

        return jax.tree.map(stacked, *trees)

    def stacked_shapes(self, tree: PyTree) -> PyTree:
        """What `stack` would make of trees like this one, without the memory."""
        slots = (len(self._slots),) if self._mesh else ()
        sharding = NamedSharding(self._mesh, P(MEMBER)) if self._mesh else None
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((*slots, *leaf.shape), leaf.dtype, sharding=sharding),
            tree,
        )

    def unstack(self, tree: PyTree) -> list[PyTree]:
        """Every member's tree, on every host. All hosts must call it."""
        if self._mesh is None:
            return [jax.device_get(tree)]
        if self._spans_hosts:  # array by array, so that no device holds all members at once
            everywhere = jax.jit(_same, out_shardings=NamedSharding(self._mesh, P()))
            tree = jax.tree.map(lambda leaf: np.array(everywhere(leaf)), tree)
        on_host = jax.device_get(tree)
        return [jax.tree.map(lambda leaf, i=i: leaf[i], on_host) for i in range(self.members)]

    def own(self, tree: PyTree) -> dict[int, PyTree]:
        """The trees of members whose first device is this host's. Nothing passes between hosts."""
        if self._mesh is None:
            return {0: jax.device_get(tree)}

        def held(leaf: Array) -> dict[int, np.ndarray]:
            shards = [shard for shard in leaf.addressable_shards if shard.replica_id == 0]
            blocks = jax.device_get([shard.data for shard in shards])
            return {
                slot: array
                for shard, block in zip(shards, blocks, strict=True)
                for slot, array in enumerate(block, shard.index[0].start or 0)
            }

        leaves, structure = jax.tree.flatten(tree)
        arrays = list(map(held, leaves))
        return {
            member: jax.tree.unflatten(structure, [of[member] for of in arrays])
            for member in arrays[0].keys() & range(self.members)
        }

    def feed(
        self,
        sources: Sequence[Item],
        stream: Callable[[Item], Iterable[Batch]],
        resident: Resident | None = None,
    ) -> Iterator[Batch]:
        """Batches from each member's source. Unless all share one, they are stacked."""
        batches = self._placed(sources, stream)
        if resident:
            return map(functools.partial(looked_up, resident.on(self._mesh)), batches)
        # An accelerator's next batch is stacked and uploaded while it takes a step.
        return batches if platform() == "cpu" else parallel.ahead(map(self._uploaded, batches))

    def _uploaded(self, batch: Batch) -> Batch:
        return batch if self._mesh else jax.device_put(batch)

    def _placed(
        self, sources: Sequence[Item], stream: Callable[[Item], Iterable[Batch]]
    ) -> Iterator[Batch]:
        if len(set(sources)) == 1:
            yield from map(self._shared, stream(sources[0]))
            return
        needed = list(dict.fromkeys(sources[member] for member in self._here))
        for batches in zip(*map(stream, needed), strict=True):
            yield self.stack(sources, dict(zip(needed, batches, strict=True)).get, (MEMBER, DATA))

    def _shared(self, batch: Batch) -> Batch:
        if self._mesh is None:
            return batch
        split = NamedSharding(self._mesh, P(DATA))
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, split, leaf.__getitem__), batch
        )

    def poll(self, value: Item) -> list[Item]:
        """Waits for each of the group's hosts, and returns their values."""
        return hosts.gather(value) if self._spans_hosts else [value]

    def lift(
        self,
        step: Callable[..., Any],
        constants: Hashable,
        donate: bool = False,
        own_batches: bool = False,
    ) -> Callable[..., Any]:
        """Turns `step(constants, member, batch, *shared)` into `lifted(members, batch, *shared)`.

        With `own_batches`, the batch is stacked like the members. A step without one takes None.
        """
        return _lift(step, constants, self._mesh, donate, own_batches)

    def stepper(
        self, learner: Learner, own_batches: bool = False
    ) -> Callable[[State, Batch, int], tuple[State, Array]]:
        """Returns a function that takes a training step, and gives the new state and the losses."""
        if self._mesh is not None or platform() != "cpu":
            return self.lift(_plain_step, learner, donate=True, own_batches=own_batches)
        # XLA would ask the system for gigabytes of fresh pages at every step. Activations that
        # leave one step and are donated to the next stay in the same memory.
        take_step, activations = self.lift(_step_reusing_memory, learner, donate=True), None

        def recycle(state: State, batch: Batch, step: int) -> tuple[State, Array]:
            nonlocal activations
            if activations is None:
                *_, shapes = _traced_once.eval_shape(learner, state, batch, step)
                activations = [jnp.empty_like(like) for like in shapes]
            (state, activations), loss = take_step((state, activations), batch, step)
            return state, loss

        return recycle

    def predict(
        self,
        learner: Learner,
        members: PyTree,
        batches: Iterable[Batch],
        own_batches: bool = False,
    ) -> tuple[Float[np.ndarray, "members rows ..."], Float[np.ndarray, "members rows"]]:
        """Outputs and losses for stacked (weights, variant)."""
        step = self.lift(predict_step, learner, own_batches=own_batches)
        # Fetched at the end, so that the device never waits for the next batch.
        results = self.unstack([step(members, batch) for batch in batches])
        outputs, losses = (
            np.stack([np.concatenate([batch[part] for batch in own]) for own in results])
            for part in (0, 1)
        )
        return outputs, losses


def _first(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[0], tree)


def _same(array: Array) -> Array:
    return array


_traced_once = jax.jit(train_step, static_argnums=0, inline=True)


def _plain_step(learner: Learner, state: State, *shared: Any) -> tuple[State, Array]:
    return train_step(learner, state, *shared)[:2]


def _step_reusing_memory(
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

    def on_one_device(members: PyTree, batch: PyTree, shared: tuple[PyTree, ...]) -> PyTree:
        if len(jax.tree.leaves(members)[0]) > 1:
            axes = (0, 0 if own_batches else None)
            each = jax.vmap(lambda *own: alone(*own, *shared), axes, axis_name=STACK)
            return each(members, batch)
        # Even over one member, vmap would replace cuDNN's gradients by slower convolutions.
        member, batch = _first(members), _first(batch) if own_batches else batch
        return jax.tree.map(lambda leaf: leaf[None], alone(member, batch, *shared))

    def together(members: PyTree, batch: PyTree, *shared: PyTree) -> PyTree:
        # Under plain jit a sharded member axis costs all-gathers; shard_map exchanges nothing.
        return jax.shard_map(
            on_one_device,
            mesh=mesh,
            in_specs=(P(MEMBER), P(MEMBER, DATA) if own_batches else P(DATA), P()),
            out_specs=P(MEMBER),
            check_vma=False,
        )(members, batch, shared)

    return jax.jit(
        alone if mesh is None else together,
        donate_argnums=(0,) if donate else (),
        keep_unused=donate,  # a donated array lends its memory even if it is not read
        compiler_options=operations().COMPILER_OPTIONS,
    )
