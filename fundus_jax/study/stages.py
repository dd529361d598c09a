"""The order of the stages. Each skips what is done, so the same command always resumes."""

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


def run(config: ConfigDict, workdir: Path, last_stage: str = "report") -> None:
    """Runs the study up to and including `last_stage`."""
    stages = settings.STAGES[: settings.STAGES.index(last_stage) + 1]
    folder, dataset = RunFolder(workdir), settings.dataset_name(config)
    source = records.find_builder(config.data.source)
    with folder.locked():
        # All that can be refused is refused here, before any long work or any change to a result.
        folder.check(config)
        photos = _read_rows(config, source, folder).assign(dataset=dataset)
        untrained = [
            member for member in members(config) if not is_trained(folder.model(member.name))
        ]
        weights = starting_weights(config.model) if untrained and "train" in stages else None
        if "prepare" in stages:
            photos = cohort.identify_files(photos)
            folder.claim(config, records.fingerprint(photos))

        files = [_plan(config, photos, folder)]
        if "prepare" in stages:
            builder = source(photos, config.image_size, folder / "records")
            prepared = cohort.prepare(
                builder, photos, config.tasks, config.seed, folder / "photos.csv"
            )
            print(summary.cohort(prepared.photos, len(photos)))
            experiments = [Experiment(config, prepared, task) for task in config.tasks]
            files += [folder / "config.json", folder / "photos.csv"]
        if "train" in stages:
            for experiment in experiments:
                if weights and (
                    todo := [member for member in untrained if member.task == experiment.task]
                ):
                    train_members(experiment, todo, weights, folder, dataset)
            files += [folder / "models"]
        if "evaluate" in stages:
            files += _evaluate(config, experiments, folder)
        if "report" in stages:
            files += curves.save_figure(
                metrics.read_results(folder / "metrics.csv"), config.protocol, folder / "figures"
            )
        if "evaluate" in stages:
            print(summary.results(metrics.read_results(folder / "metrics.csv")))
        print(summary.closing(files, is_synthetic=not config.data.path))


def _read_rows(
    config: ConfigDict, source: type[records.FundusBuilder], folder: RunFolder
) -> pd.DataFrame:
    if config.data.path:
        path = Path(config.data.path).expanduser()
    else:
        print("No data.path was given, so this run uses the synthetic cohort.")
        size = max(192, config.image_size)
        path = synthetic.write_cohort(
            folder / "synthetic", config.data.synthetic_patients, size, config.seed
        )
    headers = {name: header for name, header in config.data.columns.items() if header}
    return cohort.read_rows(source, path, headers, config.tasks)


def _plan(config: ConfigDict, photos: pd.DataFrame, folder: RunFolder) -> Path:
    table = plan.plan_table(
        config, {task: photos[task].count() for task in config.tasks}, settings.dataset_name(config)
    )
    write_table(table, folder / "plan.csv")
    print(plan.describe(table, config, len(photos)))
    return folder / "plan.csv"


def _evaluate(config: ConfigDict, experiments: list[Experiment], folder: RunFolder) -> list[Path]:
    predictions_file, metrics_file = folder / "predictions.csv", folder / "metrics.csv"
    tables = [
        predict_members(
            experiment,
            [member for member in members(config) if member.task == experiment.task],
            folder,
        )
        for experiment in experiments
    ]
    write_table(pd.concat(tables, ignore_index=True), predictions_file)
    predictions = metrics.read_results(predictions_file)
    write_table(
        metrics.metrics_table(predictions, config.bootstrap.resamples, config.seed), metrics_file
    )
    return [predictions_file, metrics_file]
