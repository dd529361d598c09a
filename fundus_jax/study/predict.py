"""The prediction stage: each member under its own mask, and the unmasked ones under every mask."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tqdm

from fundus_jax.files import replacing
from fundus_jax.study import plan
from fundus_jax.study.experiment import Experiment
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import Crop, Member, crops
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.loop import WEIGHTS_FILE
from fundus_jax.views.crop import Mask

HELD_OUT = ("validation", "test")


@dataclasses.dataclass(frozen=True)
class Trial:
    """A trained member, shown photographs under a crop."""

    member: Member
    crop: Crop

    def columns(self) -> dict[str, object]:
        mode = "retrain" if self.crop == self.member.crop else "occlusion"
        return {**self.member.columns(), **dataclasses.asdict(self.crop), "mode": mode}

    def file(self, folder: RunFolder) -> Path:
        return folder.model(self.member.name) / "outputs" / f"{self.crop.name}.npy"


def predict_members(
    experiment: Experiment, members: Sequence[Member], folder: RunFolder
) -> pd.DataFrame:
    """This task's rows of predictions.csv. Outputs are kept, so that none is computed twice."""
    trials = [
        Trial(member, crop)
        for member in members
        for crop in (crops(experiment.config) if member.crop == Crop() else [member.crop])
    ]
    if pending := [trial for trial in trials if not trial.file(folder).exists()]:
        _run(experiment, pending, folder)
    photos = experiment.photos(HELD_OUT)
    cases = photos[["dataset", "split", "image", "patient"]].assign(label=photos[experiment.task])
    tables = [
        cases.assign(
            **trial.columns(), prediction=experiment.predictions(np.load(trial.file(folder)))
        )
        for trial in trials
    ]
    return pd.concat(tables)[[*trials[0].columns(), *cases.columns, "prediction"]]


def _run(experiment: Experiment, trials: Sequence[Trial], folder: RunFolder) -> None:
    batches = experiment.batches(HELD_OUT)
    with tqdm.tqdm(
        desc=f"Predicting {experiment.task}", total=len(trials), unit=" settings"
    ) as bar:
        # A model is always given the size of input that it was trained on.
        for side, group in experiment.groups(
            trials, lambda trial: plan.window(experiment.config, trial.member.crop)
        ):
            learner, ensemble = experiment.learner(side), Ensemble(len(group))
            weights = [
                learner.network.load(folder.model(trial.member.name) / WEIGHTS_FILE)
                for trial in group
            ]
            masks = [Mask.of(trial.crop.policy, trial.crop.diameter) for trial in group]
            stacked = ensemble.stack(weights), ensemble.stack(masks)
            outputs, _ = ensemble.predict(learner, stacked, batches.in_order(), batches.count)
            for trial, output in zip(group, outputs, strict=True):
                with replacing(trial.file(folder)) as scratch, scratch.open("wb") as file:
                    np.save(file, output)
            bar.update(len(group))
