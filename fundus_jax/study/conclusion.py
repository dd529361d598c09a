"""What either paper's study does once its members are trained."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from fundus_jax.data.cohort import Cohort
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import Member


@dataclasses.dataclass
class Conclusion(abc.ABC):
    """`evaluate` and `report` return the files that they wrote."""

    config: ConfigDict
    folder: RunFolder
    cohorts: Sequence[Cohort]
    members: Sequence[Member]  # those that enter the results

    def train_controls(self) -> None:  # noqa: B027
        """Baselines need none: they are fitted as they are evaluated."""

    @abc.abstractmethod
    def evaluate(self) -> list[Path]: ...

    @abc.abstractmethod
    def report(self) -> list[Path]: ...
