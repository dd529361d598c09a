"""The sweep as a list of members."""

import copy
import dataclasses

import numpy as np
from ml_collections import ConfigDict

from fundus_jax.study.settings import networks
from fundus_jax.views.policies import Crop, crops


@dataclasses.dataclass(frozen=True)
class Member:
    task: str
    crop: Crop
    seed: int  # counts the runs of one setting from 0
    mode: str = "retrain"  # or a control's name

    @property
    def name(self) -> str:
        ending = f"seed{self.seed}" if self.mode == "retrain" else self.mode
        return f"{self.task}-{self.crop.name}-{ending}"

    @property
    def family(self) -> str:
        """Members of one family have the same network, start and loss."""
        return self.task

    def random_seed(self, study_seed: int) -> int:
        """Mixed, so that studies with neighbouring seeds share no run."""
        return int(np.random.SeedSequence([study_seed, self.seed]).generate_state(1)[0]) >> 1

    def columns(self) -> dict[str, object]:
        return {
            "model": self.name,
            "task": self.task,
            **dataclasses.asdict(self.crop),
            "seed": self.seed,
            "mode": self.mode,
        }

    def settings(self, config: ConfigDict) -> ConfigDict:
        return config


@dataclasses.dataclass(frozen=True, kw_only=True)
class FoldMember(Member):
    """One of Christopher's models. Its seed is its fold."""

    network: str
    start: str  # native, or transfer from ImageNet

    @property
    def family(self) -> str:
        return f"{self.network}-{self.start}"

    @property
    def name(self) -> str:
        return f"{self.family}-fold{self.seed}"

    def columns(self) -> dict[str, object]:
        return {
            **super().columns(),
            "network": self.network,
            "start": self.start,
            "fold": self.seed,
        }

    def settings(self, config: ConfigDict) -> ConfigDict:
        """The study's, with this member's network alone."""
        own = copy.deepcopy(config)
        own.model.name, own.model.pretrained = self.network, self.start == "transfer"
        return own


@dataclasses.dataclass(frozen=True)
class Trial:
    """A trained member, shown photographs under a crop."""

    member: Member
    crop: Crop

    def columns(self) -> dict[str, object]:
        mode = self.member.mode if self.crop == self.member.crop else "occlusion"
        return {**self.member.columns(), **dataclasses.asdict(self.crop), "mode": mode}


def fold_members(config: ConfigDict) -> list[FoldMember]:
    return [
        FoldMember("glaucoma", Crop(), fold, network=network, start=start)
        for network in networks(config.model.name)
        for start in (["native", "transfer"] if config.model.pretrained else ["native"])
        for fold in range(config.folds)
    ]


def members(config: ConfigDict) -> list[Member]:
    if config.study == "transfer":
        return list(fold_members(config))
    runs = {"glaucoma": config.sweep.seeds, "vcdr": config.sweep.vcdr_seeds or config.sweep.seeds}
    return [
        Member(task, crop, seed)
        for task in config.tasks
        for seed in range(runs[task])
        for crop in crops(config)
    ]


def outline_controls(config: ConfigDict) -> list[Member]:
    tasks = config.tasks if config.controls else ()
    return [Member(task, crop, 0, "mask_only") for task in tasks for crop in crops(config)]
