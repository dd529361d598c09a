"""A whole study as one value. Each config's `get_study` builds it, and one pipeline runs it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from fundus_jax.errors import InputError
from fundus_jax.runtime import loading
from fundus_jax.spec.crops import Crop
from fundus_jax.spec.members import Member, Recipe
from fundus_jax.spec.splits import Splits
from fundus_jax.spec.tasks import Task


class Gradients(NamedTuple):
    """Saliency maps of every member."""

    with_randomised: bool = True  # also of a network with random weights
    sample: float = 0  # if set, only of the unmasked members, on this share of their photographs


class Occlusion(NamedTuple):
    """Occlusion maps of each task's best model."""

    windows: int  # along each side
    photographs: int = 0  # the most of each class; 0 means all


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study:
    question: str = "Where is the evidence in “{dataset}”?"
    tasks: Sequence[Task]
    members: Sequence[Member]
    controls: Sequence[Member] = ()  # outline models, which one host trains after the members
    splits: Splits
    seed: int
    record_size: int
    view_degrees: float
    least_quality: float = 0

    level: str = "patient"  # of a class's main AUC; or `image`
    baselines: bool = False  # regressions on single shortcuts, for tables/controls.csv
    comparisons: Sequence[str] = ("pairs",)  # see evaluation/comparisons.py
    groups: Sequence[str] = ()  # columns to give figures by
    detailed_groups: bool = False  # every metric, by severity too, and tests between groups
    covariates: Sequence[str]
    resamples: int
    attribution: Gradients | Occlusion | None = None

    # Names of modules in report/sections/, or functions like their `blocks`
    sections: Sequence[str | Callable[..., Any]] = ("answer", "networks", "cohort", "methods")
    shows_photographs: bool
    paper: str = ""  # that it follows
    departures: Sequence[str] = ()  # from that paper

    @classmethod
    def of(cls, config: ConfigDict, **own: Any) -> "Study":
        """Takes from the config what means the same in every study."""
        common = {
            "seed": config.seed,
            "record_size": config.image_size,
            "view_degrees": config.data.view_degrees,
            "least_quality": config.data.least_quality,
            "groups": config.report.by,
            "covariates": config.covariates,
            "resamples": config.bootstrap.resamples,
            "shows_photographs": config.report.photographs,
        }
        return cls(**(common | own))

    @functools.cached_property
    def has_sectors(self) -> bool:
        return any(crop.policy == "sector" for crop in self.crops)

    @functools.cached_property
    def crops(self) -> list[Crop]:
        """The unmasked one first."""
        return list(dict.fromkeys([Crop(), *(member.crop for member in self.members)]))

    @property
    def stratifier(self) -> Task:
        """The first class. Without one, folds only balance who has a label."""
        return next((task for task in self.tasks if task.is_class), self.tasks[0])

    @property
    def grades_severity(self) -> bool:
        return self.detailed_groups and any(task.has_severity for task in self.tasks)

    def level_of(self, task: Task) -> str:
        return self.level if task.is_class else "image"

    def tested_folds(self, task: Task) -> list[int]:
        return sorted({member.fold for member in self.members if member.task == task})


def recipe_of(config: ConfigDict) -> Recipe:
    return Recipe(**config.train)


def build(config: ConfigDict, tasks: Sequence[Task]) -> Study:
    module = loading.load("configs", config.study)
    if not hasattr(module, "get_study"):
        raise InputError(f"{config.study} has no get_study function.")
    study = module.get_study(config, tuple(tasks))
    for member in study.members:
        if config.image_size < (least := member.backbone.least_size):
            raise InputError(f"{member.backbone.name} needs an image_size of at least {least}.")
    if len({member.name for member in study.members}) < len(study.members):
        raise InputError("Two tasks or networks have names that are too alike. Rename one.")
    return study
