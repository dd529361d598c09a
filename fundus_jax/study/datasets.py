"""The stage `prepare`: from the settings to cohorts with records."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.data import cohort, folds, new_photographs, people, records, sources, synthetic
from fundus_jax.errors import InputError
from fundus_jax.report import summary
from fundus_jax.study import locks, settings
from fundus_jax.study.folder import RunFolder


class Dataset(NamedTuple):
    source: sources.Source
    photos: pd.DataFrame


def read(config: ConfigDict, folder: RunFolder) -> list[Dataset]:
    """The study's own data, then the external sets."""
    data, name, labels = config.data, settings.dataset_name(config), config.data.labels.to_dict()
    path = data.path or _synthetic_table(config, folder)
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


def _synthetic_table(config: ConfigDict, folder: RunFolder) -> Path:
    size, data = max(192, settings.record_size(config)), config.data
    with locks.shared_files(folder / "synthetic", waits=True):  # jobs may start together
        return synthetic.write_cohort(
            folder / "synthetic", data.synthetic_patients, size, config.seed, data.synthetic_signal
        )


def identified(config: ConfigDict, datasets: list[Dataset]) -> list[Dataset]:
    return [
        Dataset(source, cohort.identify_files(photos, config.data.stereo))
        for source, photos in datasets
    ]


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


def prepare(config: ConfigDict, datasets: list[Dataset], folder: RunFolder) -> list[cohort.Cohort]:
    if not folder.is_bound():  # else the models' split must stand
        records.discard_unreviewed(folder / "records")
    homes = ["records", *(f"records/external/{one.photos.dataset.iloc[0]}" for one in datasets[1:])]
    builders = [
        source.builder(photos, settings.record_size(config), folder / home)
        for (source, photos), home in zip(datasets, homes, strict=True)
    ]
    cohorts = cohort.prepare(builders, config.tasks, config.folds, config.seed, folder.path)
    parts = cohort.FOLD_COLUMNS if config.folds else ["split"]
    folder.claim_split(config, records.fingerprint(cohorts[0].photos, ["digest", *parts]))
    if config.sweep.sector and any((one.photos.eye == "").any() for one in cohorts):
        raise InputError(
            "Sectors need each eye's side, which the records in this workdir lack. "
            "Choose another --workdir."
        )
    new_photographs.write_known(cohorts, folder.path)
    for prepared, dataset in zip(cohorts, datasets, strict=True):
        print(summary.cohort(prepared.photos, len(dataset.photos)))
    return cohorts
