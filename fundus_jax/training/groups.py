"""Putting members that run one program into groups that fit the devices."""

import collections
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import tqdm

from fundus_jax.data.cohort import Cohort
from fundus_jax.spec import cost
from fundus_jax.spec.members import Member
from fundus_jax.training.batches import Batches
from fundus_jax.training.compiling import compile_ahead
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.feeds import Feeds
from fundus_jax.training.layout import Layout, worth_stacking
from fundus_jax.training.learners import learner_of, variants_of
from fundus_jax.training.step import Batch


class Group(NamedTuple):
    members: list[Member]
    ensemble: Ensemble

    def one_pass(self, batches: Batches) -> Iterator[Batch]:
        """Which all members share."""
        return self.ensemble.feed([batches], Batches.in_order, batches.resident)


def layout_for(member: Member, devices: Sequence[jax.Device] = (), reserved: float = 0) -> Layout:
    """Without `devices`, it is for evaluation, on this host's."""
    recipe, here = member.recipe, jax.local_devices()
    parts = recipe.devices_per_member
    if not devices and parts > len(here):  # it was trained across hosts, or on another machine
        parts = math.gcd(parts, len(here))
    return Layout(
        devices or here,
        recipe.batch_size,
        cost.activation_bytes(member),
        cost.state_bytes(member),
        recipe.members_per_device,
        parts,
        # Evaluation is too short to repay a program for each size of stack.
        worth_stacking(recipe.batch_size, member.view.side) if devices else 1,
        reserved,
    )


def grouped(
    members: Iterable[Member],
    feeds: Feeds,
    shared: Callable[[Member], Hashable],
    devices: Sequence[jax.Device] = (),
    tuned: Callable[[list[Member], int], int] | None = None,
) -> Iterator[Group]:
    """A group's members also agree on `shared`. `tuned` says how many a device best takes."""
    alike: dict[Hashable, list[Member]] = collections.defaultdict(list)
    for member in members:
        alike[member.program, shared(member)].append(member)
    for kin in alike.values():
        layout = layout_for(kin[0], devices, feeds.resident_bytes or feeds.window_bytes(kin[0]))
        if tuned:
            most = tuned(kin, layout.sharing(len(kin)))
            layout = dataclasses.replace(layout, most_per_device=most)
        for start in range(0, len(kin), size := layout.group_size()):
            group = kin[start : start + size]
            yield Group(group, Ensemble(len(group), layout.batch_parts(len(group)), devices))


def distinct(groups: Iterable[Group]) -> Iterable[Group]:
    """One of those that run the same compiled program."""
    return {(one.members[0].program, len(one.members)): one for one in groups}.values()


def unfinished(
    files: Mapping[Member, Path],
    feeds: Feeds,
    photos: Callable[[Member], Cohort],
    label: str,
    program: Callable[[Group], Any] | None,
) -> Iterator[Group]:
    """Groups that lack a file. They stay whole, so that a resumed run rounds as an unbroken one.

    `program` gives the step that each will take on its members' `photos`, to compile it ahead.
    """
    groups = grouped(files, feeds, lambda member: member.fold)
    left = [group for group in groups if not all(files[one].exists() for one in group.members)]

    def programs() -> Iterator[jax.stages.Lowered]:
        for group in distinct(left):
            first = group.members[0]
            shapes = learner_of(first).network.shapes, variants_of(first.view)[0]
            batch = next(group.one_pass(feeds.of(first).batches(photos(first))))
            yield program(group).lower(group.ensemble.stacked_shapes(shapes), batch)  # type: ignore[misc]

    if program:
        compile_ahead(programs)
    yield from tqdm.tqdm(left, label, unit=" groups", delay=1)
