"""The sweep as a list of members."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

POLICIES = ("onh", "periphery")


@dataclasses.dataclass(frozen=True)
class Crop:
    policy: str = "none"
    diameter: float = 0.0  # in percent of the frame's width

    @property
    def name(self) -> str:
        return "none" if self.policy == "none" else f"{self.policy}{self.diameter:.10g}"


@dataclasses.dataclass(frozen=True)
class Member:
    task: str
    crop: Crop
    seed: int  # counts the runs of one setting from 0

    @property
    def name(self) -> str:
        return f"{self.task}-{self.crop.name}-seed{self.seed}"

    def random_seed(self, study_seed: int) -> int:
        """Mixed, so that studies with neighbouring seeds share no run."""
        return int(np.random.SeedSequence([study_seed, self.seed]).generate_state(1)[0]) >> 1

    def columns(self) -> dict[str, object]:
        return {
            "model": self.name,
            "task": self.task,
            **dataclasses.asdict(self.crop),
            "seed": self.seed,
            "mode": "retrain",
        }


def crops(config: ConfigDict) -> list[Crop]:
    """The unmasked setting first."""
    return [
        Crop(),
        *(
            Crop(policy, float(diameter))
            for policy in POLICIES
            for diameter in sorted(config.sweep[policy])
        ),
    ]


def members(config: ConfigDict) -> list[Member]:
    runs = {"glaucoma": config.sweep.seeds, "vcdr": config.sweep.vcdr_seeds or config.sweep.seeds}
    return [
        Member(task, crop, seed)
        for task in config.tasks
        for seed in range(runs[task])
        for crop in crops(config)
    ]
