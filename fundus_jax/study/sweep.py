"""The stages that follow `prepare`. Each returns the files that it wrote."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.data.cohort import Cohort
from fundus_jax.data.tables import write_table
from fundus_jax.evaluation import metrics
from fundus_jax.report import curves, summary
from fundus_jax.study.experiment import Experiment, starting_weights
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import Member, members
from fundus_jax.study.predict import predict_members
from fundus_jax.study.train import train_members
from fundus_jax.training.loop import is_trained


class Sweep:
    def __init__(self, config: ConfigDict, folder: RunFolder):
        self._config, self._folder = config, folder
        self._untrained = [one for one in members(config) if not is_trained(folder.model(one.name))]
        if self._untrained:
            self._weights = starting_weights(config.model)

    def train(self, cohorts: Sequence[Cohort]) -> list[Path]:
        for experiment, group in self._by_task(cohorts, self._untrained):
            train_members(experiment, group, self._weights, self._folder)
        return [self._folder / "models"]

    def evaluate(self, cohorts: Sequence[Cohort]) -> list[Path]:
        config, folder = self._config, self._folder
        tables = [
            predict_members(experiment, group, folder)
            for experiment, group in self._by_task(cohorts, members(config))
        ]
        write_table(pd.concat(tables, ignore_index=True), folder / "predictions.csv")
        predictions = metrics.read_results(folder / "predictions.csv")
        figures = metrics.metrics_table(predictions, config.bootstrap.resamples, config.seed)
        write_table(figures, folder / "metrics.csv")
        print(summary.results(figures))
        return [folder / "predictions.csv", folder / "metrics.csv"]

    def report(self) -> list[Path]:
        figures = metrics.read_results(self._folder / "metrics.csv")
        return curves.save_figure(figures, self._config.protocol, self._folder / "figures")

    def _by_task(
        self, cohorts: Sequence[Cohort], chosen: Sequence[Member]
    ) -> Iterator[tuple[Experiment, list[Member]]]:
        for task, group in itertools.groupby(chosen, lambda member: member.task):
            yield Experiment(self._config, cohorts, task), list(group)
