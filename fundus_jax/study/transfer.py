"""The stages of Christopher's study that follow `prepare`. Each returns the files that it wrote."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import jax.numpy as jnp
import pandas as pd
from jaxtyping import PyTree
from ml_collections import ConfigDict

from fundus_jax import process
from fundus_jax.data import people
from fundus_jax.data.cohort import Cohort
from fundus_jax.data.folds import splits_of
from fundus_jax.data.tables import write_table
from fundus_jax.evaluation import clinical, folds
from fundus_jax.evaluation.results import Results
from fundus_jax.files import save_arrays
from fundus_jax.models.catalogue import glorot_weights, network
from fundus_jax.models.network import Weights
from fundus_jax.report import summary
from fundus_jax.study import cases
from fundus_jax.study.controls import baseline_predictions
from fundus_jax.study.crops import Crop
from fundus_jax.study.experiment import LOSSES, Experiment, starting_weights
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import FoldMember, Member, fold_members
from fundus_jax.study.predict import predict_members
from fundus_jax.study.train import train_members
from fundus_jax.training.loop import is_trained
from fundus_jax.training.step import Learner
from fundus_jax.views.square import SquareView


class FoldExperiment(Experiment):
    def __init__(self, config: ConfigDict, cohorts: Sequence[Cohort], member: FoldMember):
        own, *external = cohorts
        split = Cohort(own.photos.assign(split=splits_of(own.photos, member.seed)), own.records)
        super().__init__(member.settings(config), [split, *external], member.task)

    def learner(self, window: int) -> Learner:
        return Learner(network(self.config.model.name), SquareView(window), LOSSES[self.task])

    def variant(self, crop: Crop) -> PyTree:
        return jnp.int32(0)

    def test_variants(self, crop: Crop) -> list[PyTree]:
        return [jnp.int32(view) for view in range(self.config.test_views)]


class Transfer:
    def __init__(self, config: ConfigDict, folder: RunFolder):
        self._config, self._folder, self._members = config, folder, fold_members(config)
        self._untrained = [one for one in self._members if not is_trained(folder.model(one.name))]
        # ImageNet's weights are fetched now, so that a failure comes before any work.
        self._weights = {
            model: self._starting_weights(next(group))
            for model, group in itertools.groupby(self._untrained, lambda one: one.model)
        }

    def _starting_weights(self, member: FoldMember) -> Callable[[int], Weights]:
        if member.start == "native":
            return functools.partial(glorot_weights, network(member.network))
        return starting_weights(member.settings(self._config).model)

    def train(self, cohorts: Sequence[Cohort]) -> list[Path]:
        self._cohorts = cohorts
        for model, group in itertools.groupby(self._untrained, lambda one: one.model):
            experiments: dict[Member, Experiment] = {
                member: FoldExperiment(self._config, cohorts, member) for member in group
            }
            train_members(experiments, self._weights.pop(model), self._folder)
        process.release_memory()
        return [self._folder / "models"]

    def evaluate(self) -> list[Path]:
        config, folder, own = self._config, self._folder, self._cohorts[0]
        tables = [
            table
            for member in self._members
            for table in predict_members(
                FoldExperiment(config, self._cohorts, member), [member], folder
            )
        ]
        write_table(predictions := pd.concat(tables), folder / "predictions.csv")
        datasets, name = folds.pooled(predictions), own.photos.dataset.iloc[0]
        datasets[name] = datasets[name].join(self._traits()).rename_axis("photo").reset_index()
        results = folds.result_tables(datasets) | {"controls": self._controls()}
        write_table(results.pop("metrics"), folder / "metrics.csv")
        for title, table in results.items():
            write_table(table, folder / f"tables/{title}.csv")

        best = results["selection"].model.iloc[0]
        self._best_cases = clinical.tested_rows(datasets[name]).query("model == @best")
        chosen = [member for member in self._members if member.model == best]
        maps = cases.occlusion_maps(config, chosen, own, folder) if config.saliency else {}
        save_arrays(folder / "saliency.npz", maps)
        print(summary.architectures(Results(folder.path)))
        return [folder / name for name in ("predictions.csv", "metrics.csv", "tables")]

    def report(self) -> list[Path]:
        from fundus_jax.report.transfer import page  # Matplotlib is slow to import

        config, own = self._config, self._cohorts[0]
        gallery = cases.gallery(config, self._best_cases, own) if config.report.photographs else []
        patients = own.photos[["patient", "eye", "glaucoma", "age", "sex"]].join(self._traits())
        return page.write_report(Results(self._folder.path), patients, gallery)

    def _controls(self) -> pd.DataFrame:
        """The baselines' AUCs, in the same folds. The edge of the field can enter a square."""
        own, tables = self._cohorts[:1], []
        for member in self._members[: self._config.folds]:
            tables += baseline_predictions(FoldExperiment(self._config, own, member), own)
        if not tables:
            return pd.DataFrame(columns=["model", *clinical.FIGURE])
        rows = pd.concat(tables, ignore_index=True)
        figures = clinical.metrics_table(clinical.tested_rows(rows.assign(model=rows["mode"])))
        return figures.query("level == 'image' and metric == 'auc'").drop(columns="level")

    def _traits(self) -> pd.DataFrame:
        """For each photograph, the groups that `report.by` names, and any mean deviation."""
        photos = self._cohorts[0].photos
        traits = photos.filter(regex="^by ")
        loss = people.mean_deviations(photos.mean_deviation)
        return traits.assign(mean_deviation=loss) if loss.count() else traits
