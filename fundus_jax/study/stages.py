"""The order of the stages. Each skips what is done, so the same command always resumes."""

import itertools
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.data import cohort, records, synthetic
from fundus_jax.data.tables import write_table
from fundus_jax.evaluation import metrics
from fundus_jax.report import curves, summary
from fundus_jax.study import plan, settings
from fundus_jax.study.experiment import Experiment, starting_weights
from fundus_jax.study.folder import RunFolder
from fundus_jax.study.members import members
from fundus_jax.study.predict import predict_members
from fundus_jax.study.train import train_members
from fundus_jax.training.loop import is_trained

Source = type[records.FundusBuilder]


def run(config: ConfigDict, workdir: Path, last_stage: str = "report") -> None:
    """Runs the study up to and including `last_stage`."""
    stages = settings.STAGES[: settings.STAGES.index(last_stage) + 1]
    folder = RunFolder(workdir)
    source = records.find_builder(config.data.source)
    with folder.locked():
        # What can be refused is refused first, before any long work or any change to a result.
        folder.check(config)
        photos = _read_rows(config, source, folder)
        untrained = [one for one in members(config) if not is_trained(folder.model(one.name))]
        weights = starting_weights(config.model) if untrained and "train" in stages else None
        if "prepare" in stages:
            photos = cohort.identify_files(photos)
            folder.claim(config, rows=records.fingerprint(photos))

        files = _plan(config, photos, folder)
        if "prepare" in stages:
            experiments = _prepare(config, source, photos, folder)
            files += [folder / "config.json", folder / "photos.csv"]
        if weights:
            for task, todo in itertools.groupby(untrained, lambda member: member.task):
                train_members(experiments[task], list(todo), weights, folder)
        if "train" in stages:
            files += [folder / "models"]
        if "evaluate" in stages:
            files += _evaluate(config, experiments, folder)
        if "report" in stages:
            figures = metrics.read_results(folder / "metrics.csv")
            files += curves.save_figure(figures, config.protocol, folder / "figures")
        print(summary.closing(files, is_synthetic=not config.data.path))


def _read_rows(config: ConfigDict, source: Source, folder: RunFolder) -> pd.DataFrame:
    if config.data.path:
        path = Path(config.data.path).expanduser()
    else:
        print("No data.path was given, so this run uses the synthetic cohort.")
        patients, size = config.data.synthetic_patients, max(192, config.image_size)
        path = synthetic.write_cohort(folder / "synthetic", patients, size, config.seed)
    headers = {name: header for name, header in config.data.columns.items() if header}
    photos = cohort.read_rows(source, path, headers, config.tasks)
    return photos.assign(dataset=settings.dataset_name(config))


def _plan(config: ConfigDict, photos: pd.DataFrame, folder: RunFolder) -> list[Path]:
    table = plan.plan_table(config, {task: photos[task].count() for task in config.tasks})
    write_table(table, folder / "plan.csv")
    print(plan.describe(table, config, len(photos)))
    return [folder / "plan.csv"]


def _prepare(
    config: ConfigDict, source: Source, photos: pd.DataFrame, folder: RunFolder
) -> dict[str, Experiment]:
    builder = source(photos, config.image_size, folder / "records")
    prepared = cohort.prepare(builder, photos, config.tasks, config.seed, folder / "photos.csv")
    folder.claim(config, split=records.fingerprint(prepared.photos, ["digest", "split"]))
    print(summary.cohort(prepared.photos, len(photos)))
    return {task: Experiment(config, prepared, task) for task in config.tasks}


def _evaluate(
    config: ConfigDict, experiments: dict[str, Experiment], folder: RunFolder
) -> list[Path]:
    tables = [
        predict_members(experiments[task], list(group), folder)
        for task, group in itertools.groupby(members(config), lambda member: member.task)
    ]
    write_table(pd.concat(tables, ignore_index=True), folder / "predictions.csv")
    predictions = metrics.read_results(folder / "predictions.csv")
    figures = metrics.metrics_table(predictions, config.bootstrap.resamples, config.seed)
    write_table(figures, folder / "metrics.csv")
    print(summary.results(figures))
    return [folder / "predictions.csv", folder / "metrics.csv"]
