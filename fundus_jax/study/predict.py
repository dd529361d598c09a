"""The prediction stage: each member under its own mask, and the unmasked ones under every mask."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tqdm

from fundus_jax.data.batches import Batches
from fundus_jax.data.records import fingerprint
from fundus_jax.files import replacing
from fundus_jax.study import plan
from fundus_jax.study.experiment import Experiment
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import Crop, Member, crops
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.loop import WEIGHTS_FILE
from fundus_jax.views.crop import Mask

CASE = ["dataset", "split", "image", "patient"]


@dataclasses.dataclass(frozen=True)
class Trial:
    """A trained member, shown photographs under a crop."""

    member: Member
    crop: Crop

    def columns(self) -> dict[str, object]:
        mode = "retrain" if self.crop == self.member.crop else "occlusion"
        return {**self.member.columns(), **dataclasses.asdict(self.crop), "mode": mode}

    def file(self, folder: RunFolder, test_set: str) -> Path:
        return folder.model(self.member.name) / "outputs" / test_set / f"{self.crop.name}.npy"


def predict_members(
    experiment: Experiment, members: Sequence[Member], folder: RunFolder
) -> pd.DataFrame:
    """This task's rows of predictions.csv. Outputs are kept, so that none is computed twice."""
    trials = [
        Trial(member, crop)
        for member in members
        for crop in (crops(experiment.config) if member.crop == Crop() else [member.crop])
    ]
    tables = []
    for cohort in experiment.held_out:
        photos = cohort.photos
        # The run's own data cannot change, but an external set can.
        test_set = "" if cohort is experiment.held_out[0] else fingerprint(photos)
        if pending := [trial for trial in trials if not trial.file(folder, test_set).exists()]:
            _run(experiment, pending, experiment.batches(cohort), folder, test_set)
        columns = [*CASE, "stereo_half"] if experiment.config.data.stereo else CASE
        cases = photos[columns].assign(label=photos[experiment.task])
        for trial in trials:
            outputs = np.load(trial.file(folder, test_set))
            tables.append(
                cases.assign(**trial.columns(), prediction=experiment.predictions(outputs))
            )
    return pd.concat(tables)[[*trials[0].columns(), *cases.columns, "prediction"]]


def _run(
    experiment: Experiment,
    trials: Sequence[Trial],
    batches: Batches,
    folder: RunFolder,
    test_set: str,
) -> None:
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
                with replacing(trial.file(folder, test_set)) as scratch, scratch.open("wb") as file:
                    np.save(file, output)
            bar.update(len(group))
