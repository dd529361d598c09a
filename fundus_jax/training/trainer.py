"""The training stage: every member that has not ended, group by group."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
import tqdm

from fundus_jax.data.pictures.framing import Framing
from fundus_jax.models.network import Weights
from fundus_jax.runtime import hosts, machine, process
from fundus_jax.spec import cost
from fundus_jax.spec.members import Member
from fundus_jax.training import loop, outcome, probe, tuning
from fundus_jax.training.compiling import compile_ahead
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.feeds import Feed, Feeds
from fundus_jax.training.groups import distinct, grouped, layout_for
from fundus_jax.training.learners import learner_of, variants_of
from fundus_jax.training.starts import Start, Starts
from fundus_jax.training.step import Plateau

BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


def check_room(members: Sequence[Member]) -> None:
    """Refuses what these devices cannot train."""
    machine.check_gpus()
    for member in {member.program: member for member in members if not member.frozen}.values():
        cost.check_memory(member)
        layout_for(member, jax.devices()).group_size()


@dataclasses.dataclass
class Trainer:
    feeds: Feeds
    workdir: Path
    devices: Sequence[jax.Device] = dataclasses.field(default_factory=lambda: jax.devices())

    def train(self, done: Mapping[Member, int], starts: Starts) -> None:
        """`done` gives the steps that each member has behind it. Every host calls this alike."""
        for family, members in itertools.groupby(done, lambda member: member.family):
            own, start = {member: done[member] for member in members}, starts.pop(family)
            if not next(iter(own)).frozen:
                self._train_family(own, start)
            elif hosts.is_leader():
                probe.fit(list(own), self.feeds, self.workdir, self.notes)

    def _train_family(self, done: Mapping[Member, int], start: Start) -> None:
        feeds, first = self.feeds, next(iter(done))
        recipe = first.recipe
        plateau = Plateau(recipe.plateau_factor, recipe.plateau_epochs)
        schedule = loop.Schedule(
            recipe.epochs, recipe.learning_rate, plateau, recipe.checkpoint_seconds
        )
        steps = {
            member: recipe.epochs * feeds.of(member).training_and_validation[0].steps_per_epoch
            for member in done
        }
        for member in filter(done.get, done):
            print(f"Resuming {member.name} at step {done[member]} of {steps[member]}.")

        @functools.lru_cache(1)  # the crops of one run follow each other
        def weights(feed: Feed, seed: int) -> Weights:
            return feed.at_base_rate(start(seed))

        def trainee(member: Member) -> loop.Trainee:
            feed, seed = feeds.of(member), member.seed(feeds.study.seed)
            return loop.Trainee(
                member.folder(self.workdir),
                weights(feed, seed),
                seed,
                *feeds.for_training(member),
                variants_of(member.view)[0],
                self.notes(member),
            )

        def programs() -> Iterator[jax.stages.Lowered]:
            for members, ensemble in distinct(groups):
                trainees = list(map(trainee, members))
                yield from loop.programs(learner_of(members[0]), trainees, schedule, ensemble)

        def shared(member: Member) -> tuple[int, ...]:
            """A control's group stays one fold's, as its result then does not depend on others."""
            return steps[member], done[member], member.fold * (member.mode != "retrain")

        def seconds_of(members: Sequence[Member]) -> float:
            group = Ensemble(len(members), devices=jax.local_devices()[:1])
            trainees = list(map(trainee, members))
            return loop.step_seconds(learner_of(members[0]), trainees, schedule, group)

        def tuned(kin: list[Member], room: int) -> int:
            return tuning.most_per_device(kin, steps[kin[0]], room, seconds_of, self.workdir)

        groups = list(grouped(done, feeds, shared, self.devices, tuned))
        compile_ahead(programs)

        # The bar counts arithmetic, as a step on a small window is far quicker than one on a frame.
        work = {member: round(cost.step_work(member)) for member in done}
        with tqdm.tqdm(
            desc=f"Training {len(done)} {first.backbone.name} models for {first.task.name}",
            total=sum((steps[member] - done[member]) * work[member] for member in done),
            bar_format=BAR,
            smoothing=0,
            mininterval=1,
            disable=not hosts.is_leader(),
        ) as bar:
            for members, ensemble in groups:
                first, trainees = members[0], list(map(trainee, members))
                with _watching(members, work[first], bar) as on_step:
                    loop.train_group(
                        learner_of(first), trainees, schedule, on_step, done[first], ensemble
                    )
                for member in members:
                    if reason := outcome.failure(member.folder(self.workdir)):
                        bar.write(f"{member.name} failed: {reason}.")
                if cost.member_bytes(first) > 1e9:  # a small model would only lose time
                    process.release_memory()

    def notes(self, member: Member) -> dict[str, str]:
        """All that it takes to show the finished weights a photograph, and to read their output."""
        study, scale = self.feeds.study, self.feeds.of(member).scale
        preprocessing = {
            "model": member.backbone.name,
            "image_size": max(one.view.side for one in study.members),
            "protocol": "sealed" if member.view.sealed else "paper",
            "record_size": study.record_size,
            "view_degrees": study.view_degrees,
            "input_size": member.view.side,
            "corrected": member.view.corrected,
            "frozen": member.frozen,
            "framing": {
                name: value
                for name, value in self._framing._asdict().items()
                if not np.isnan(value)
            },
            "task": member.task.name,
            **dataclasses.asdict(scale),
        }
        return {
            "member": json.dumps({**member.columns(), "dataset": self.feeds.cohorts[0].name}),
            "preprocessing": json.dumps(preprocessing),
        }

    @functools.cached_property
    def _framing(self) -> Framing:
        return self.feeds.cohorts[0].framing(self.feeds.study.view_degrees)


@contextlib.contextmanager
def _watching(
    group: Sequence[Member], work: int, bar: tqdm.tqdm
) -> Iterator[Callable[[float], None]]:
    """Moves the bar at each step, and leaves the step's time for later plans, even if stopped."""
    moments: collections.deque[float] = collections.deque(maxlen=1000)

    def on_step(loss: float) -> None:
        moments.append(time.perf_counter())
        bar.set_postfix_str(f"{group[0].name}, loss {loss:.3f}", refresh=False)
        bar.update(len(group) * work)

    try:
        yield on_step
    finally:
        # The median leaves out the steps that waited for validation or a checkpoint.
        if len(moments) > 3 and jax.process_count() == 1:  # a plan is for one host
            cost.remember(group[0], float(np.median(np.diff(moments))) / len(group))
