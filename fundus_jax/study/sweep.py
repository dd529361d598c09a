"""The stages of Hemelings' study that follow training."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fundus_jax.data.tables import write_table
from fundus_jax.evaluation import comparisons, metrics, sectors, visibility
from fundus_jax.evaluation.results import Results
from fundus_jax.files import save_arrays
from fundus_jax.report import summary
from fundus_jax.study import progress
from fundus_jax.study.conclusion import Conclusion
from fundus_jax.study.controls import OutlineExperiment, baseline_predictions
from fundus_jax.study.examples import example_crops
from fundus_jax.study.experiment import Experiment
from fundus_jax.study.explain import explain_members
from fundus_jax.study.held_out import predict_members
from fundus_jax.study.members import Member, outline_controls


class Sweep(Conclusion):
    @functools.cached_property
    def _experiments(self) -> list[Experiment]:
        tasks = dict.fromkeys(member.task for member in self.members)
        return [Experiment(self.config, self.cohorts, task) for task in tasks]

    @functools.cached_property
    def _outlines(self) -> dict[str, OutlineExperiment]:
        tasks = (experiment.task for experiment in self._experiments)
        return {task: OutlineExperiment(self.config, self.cohorts, task) for task in tasks}

    def train_controls(self) -> None:
        for task, outlines in self._outlines.items():
            controls = _of(task, outline_controls(self.config))
            if progress.pending(controls, self.folder):
                print(f"Training {len(controls)} {task} controls on the masks' outlines.")
                outlines.train(controls, self.folder)

    def evaluate(self) -> list[Path]:
        config, folder = self.config, self.folder
        write_table(self._predictions(), folder / "predictions.csv")
        results, resampling = Results(folder.path), (config.bootstrap.resamples, config.seed)
        predictions, kept = results.predictions, results.photos.query("status == 'kept'")
        write_table(metrics.metrics_table(predictions, *resampling), folder / "metrics.csv")
        tables = {
            "comparisons": comparisons.comparison_table(predictions, *resampling),
            "seeds": metrics.seed_table(predictions),
            "subgroups": metrics.subgroup_table(predictions, kept, *resampling),
            "disc_visible": visibility.visibility_table(
                self.cohorts, config.tasks, config.sweep.onh
            ),
            "sectors": self._saliency(),
        }
        for name, table in tables.items():
            write_table(table, folder / f"tables/{name}.csv")
        print(summary.results(results))
        return [folder / name for name in ("predictions.csv", "metrics.csv", "tables")]

    def report(self) -> list[Path]:
        from fundus_jax.report import page  # Matplotlib is slow to import

        examples = example_crops(self.config, self.cohorts[0])
        return page.write_report(Results(self.folder.path), examples)

    def _predictions(self) -> pd.DataFrame:
        config, tables = self.config, []
        for experiment in self._experiments:
            task = experiment.task
            tables += predict_members(experiment, _of(task, self.members), self.folder)
            if controls := _of(task, outline_controls(config)):
                tables += predict_members(self._outlines[task], controls, self.folder)
                tables += baseline_predictions(experiment, self.cohorts)
        return pd.concat(tables, ignore_index=True)

    def _saliency(self) -> pd.DataFrame:
        """Writes saliency.npz, and returns the sectors' shares."""
        maps: dict[str, np.ndarray] = {}
        tables = []
        for experiment in self._experiments if self.config.saliency else ():
            chosen = _of(experiment.task, self.members)
            drawn, shares = explain_members(experiment, chosen, self.folder)
            maps |= drawn
            tables += shares
        save_arrays(self.folder / "saliency.npz", maps)
        return pd.concat(tables or [pd.DataFrame()]).reindex(columns=sectors.COLUMNS)


def _of(task: str, chosen: Sequence[Member]) -> list[Member]:
    return [member for member in chosen if member.task == task]
