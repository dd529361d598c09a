"""The order of the stages. Each skips what is done, so the same command always resumes."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.data import cohort, folds, people, records, sources, synthetic
from fundus_jax.data.tables import write_table
from fundus_jax.errors import InputError
from fundus_jax.report import summary
from fundus_jax.study import STAGES, plan, settings
from fundus_jax.study.folder import RunFolder


class Dataset(NamedTuple):
    source: sources.Source
    photos: pd.DataFrame


def run(config: ConfigDict, workdir: Path, last_stage: str = "report") -> None:
    """Runs the study up to and including `last_stage`."""
    stages = STAGES[: STAGES.index(last_stage) + 1]
    folder = RunFolder(workdir)
    with folder.locked():
        # What can be refused is refused first, before any long work or any change to a result.
        folder.check(config)
        if not config.data.path:
            print("No data.path was given, so this run uses the synthetic cohort.")
        if config.data.path or "prepare" in stages:
            datasets = _read_datasets(config, folder)
            photos = datasets[0].photos
            rows, labelled = len(photos), {task: photos[task].count() for task in config.tasks}
        else:  # a plan needs no eyes drawn
            rows = 2 * config.data.synthetic_patients
            labelled = dict.fromkeys(config.tasks, rows)
        if "train" in stages:
            # Flax, Orbax and Grain take seconds to import, which earlier stages do not wait for.
            from fundus_jax.study.sweep import Sweep
            from fundus_jax.study.transfer import Transfer

            sweep = (
                Transfer(config, folder) if config.study == "transfer" else Sweep(config, folder)
            )
        if "prepare" in stages:
            datasets = [
                Dataset(source, cohort.identify_files(photos, config.data.stereo))
                for source, photos in datasets
            ]
            folder.claim(config, rows=records.fingerprint(datasets[0].photos))

        table = plan.plan_table(config, labelled)
        write_table(table, folder / "plan.csv")
        print(plan.describe(table, config, rows))
        files = [folder / "plan.csv"]
        if "prepare" in stages:
            prepared = _prepare(config, datasets, folder)
            files += [folder / "config.json", folder / "photos.csv", folder / "review.html"]
        if "train" in stages:
            files += sweep.train(prepared)
        if "evaluate" in stages:
            files += sweep.evaluate()
        if "report" in stages:
            files += sweep.report()
        print(summary.closing(files, is_synthetic=not config.data.path))


def _read_datasets(config: ConfigDict, folder: RunFolder) -> list[Dataset]:
    """The study's own data, then the external sets."""
    data, name, labels = config.data, settings.dataset_name(config), config.data.labels.to_dict()
    path = data.path or synthetic.write_cohort(
        folder / "synthetic",
        data.synthetic_patients,
        max(192, settings.record_size(config)),
        config.seed,
        data.synthetic_signal,
    )
    headers = {name: header for name, header in data.columns.items() if header}
    source = sources.Source.named(data.source, str(path))
    photos = sources.read_own(source, headers, config.tasks, labels)
    if config.study == "transfer":
        photos = _for_folds(config, source, headers, photos)
    datasets = [Dataset(source, photos.assign(dataset=name))]
    for entry in data.external:
        source, photos = sources.read_external(entry, headers, config.tasks, labels)
        name = source.name_unlike([one.photos.dataset.iloc[0] for one in datasets])
        datasets.append(Dataset(source, photos.assign(dataset=name)))
    return datasets


def _for_folds(
    config: ConfigDict, source: sources.Source, headers: dict[str, str], photos: pd.DataFrame
) -> pd.DataFrame:
    """Checks now what only the last stage needs, and adds the columns that `report.by` names."""
    folds.check_folds(photos[photos.reason == ""].groupby("patient").glaucoma.max(), config.folds)
    people.mean_deviations(photos.mean_deviation)
    for name in config.report.by:
        if (cells := sources.read_groups(source, headers, name)) is None:
            print(f"The data has no column '{name}', so there are no figures by it.")
        else:
            photos = photos.assign(**{f"by {name}": people.groups(cells, name)})
    if (photos.split != "").any():
        print("The split column is not used: in cross-validation, every patient is tested once.")
    return photos.assign(split="")


def _prepare(config: ConfigDict, datasets: list[Dataset], folder: RunFolder) -> list[cohort.Cohort]:
    if not folder.has_models():  # else the models' split must stand
        records.discard_unreviewed(folder / "records")
    homes = ["records", *(f"records/external/{one.photos.dataset.iloc[0]}" for one in datasets[1:])]
    builders = [
        source.builder(photos, settings.record_size(config), folder / home)
        for (source, photos), home in zip(datasets, homes, strict=True)
    ]
    cohorts = cohort.prepare(builders, config.tasks, config.folds, config.seed, folder.path)
    parts = cohort.FOLD_COLUMNS if config.folds else ["split"]
    folder.claim(config, split=records.fingerprint(cohorts[0].photos, ["digest", *parts]))
    if config.sweep.sector and any((one.photos.eye == "").any() for one in cohorts):
        raise InputError(
            "Sectors need each eye's side, which the records in this workdir lack. "
            "Choose another --workdir."
        )
    for prepared, dataset in zip(cohorts, datasets, strict=True):
        print(summary.cohort(prepared.photos, len(dataset.photos)))
    return cohorts
