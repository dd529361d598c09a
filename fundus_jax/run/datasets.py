"""From the settings to the tables' rows, and to the study that they allow."""

import contextlib
import copy
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from fundus_jax.data import corrections, records, synthetic
from fundus_jax.data.reading import Dataset, Reading
from fundus_jax.data.sources import Source
from fundus_jax.errors import InputError, first_few
from fundus_jax.run.folder import RunFolder
from fundus_jax.runtime import locks
from fundus_jax.spec import settings, splits, tasks
from fundus_jax.spec.study import Study, build
from fundus_jax.tables import patients, people


def paths(config: ConfigDict) -> list[Path]:
    """Of the tables and folders that `read` opens."""
    entries = [config.data.path, config.data.corrections, *config.data.external]
    texts = (text for entry in entries for text in (entry, entry.partition(":")[2]))
    return [Path(text).expanduser() for text in texts if text]


def assumed_tasks(config: ConfigDict) -> list[tasks.Task]:
    return list(map(tasks.assumed, config.tasks))


def read(config: ConfigDict, folder: RunFolder) -> list[Dataset]:
    """The study's own data, then the external sets."""
    datasets, reading = [_own(config, folder, config.tasks)], _reading(config)
    external = {entry: Source.external(entry) for entry in config.data.external}
    tables = sum(not source.is_public for source in external.values())
    for entry, source in external.items():
        name = source.name_unlike([one.photos.dataset.iloc[0] for one in datasets])
        try:
            datasets.append(_named(reading.external(source, datasets[0].tasks, name, tables), name))
            if name not in config.data.unrelated_ids:
                _check_other_patients(datasets[0], datasets[-1])
        except InputError as error:
            raise InputError(f"In data.external, {entry}: {error}") from error
    return _corrected(datasets, config.data.corrections) if config.data.corrections else datasets


def _corrected(datasets: Sequence[Dataset], path: str) -> list[Dataset]:
    names = [dataset.photos.dataset.iloc[0] for dataset in datasets[1:]]
    try:
        table = corrections.read(Path(path).expanduser(), names)
        return [
            one._replace(photos=corrections.applied(one.photos, table[table.dataset == name]))
            for one, name in zip(datasets, ["", *names], strict=True)
        ]
    except InputError as error:
        raise InputError(f"In data.corrections: {error}") from error


def read_again(config: ConfigDict, folder: RunFolder, names: Sequence[str]) -> Dataset:
    """The study's own data for other tasks, identified, without a word."""
    with contextlib.redirect_stdout(None):
        return identified(_own(config, folder, names))


def identified(dataset: Dataset) -> Dataset:
    return dataset._replace(photos=records.identified(dataset.photos))


def study_of(config: ConfigDict, own: Dataset | None, folder: RunFolder | None = None) -> Study:
    """A run that has begun keeps its folds, and a table's own split is one."""
    config = copy.deepcopy(config)
    if folder and folder.stored() and folder.is_bound():
        config.folds = folder.stored()["folds"]
    elif own and (own.photos.split != "").any():
        config.folds = config.folds or 1
    study = build(config, own.tasks if own else assumed_tasks(config))
    if own:  # what only a late stage needs is checked now
        for task in study.tasks:
            if len(study.tested_folds(task)) > 1 and not task.is_model_labelled:
                splits.check_cohort(own.photos[own.photos.reason == ""], task, study.splits.folds)
        if study.grades_severity:
            people.mean_deviations(own.photos.mean_deviation)
    return study


def _reading(config: ConfigDict) -> Reading:
    data = config.data
    return Reading(
        {name: header for name, header in data.columns.items() if header},
        data.labels.to_dict(),
        data.external_labels.to_dict(),
        data.no_patient_column,
        config.report.by,
        config.covariates,
    )


def _own(config: ConfigDict, folder: RunFolder, names: Sequence[str]) -> Dataset:
    path = config.data.path or _synthetic_table(config, folder)
    own = _reading(config).own(
        Source.named(config.data.source, str(path), config.data.folder), names
    )
    folds = config.folds or (folder.stored().get("folds", 0) if folder.is_bound() else 0)
    if folds > 1 and (own.photos.split != "").any():
        print("The split column is not used: with folds, the patients are dealt out anew.")
        own = own._replace(photos=own.photos.assign(split=""))
    return _named(own, settings.dataset_name(config))


def _named(dataset: Dataset, name: str) -> Dataset:
    return dataset._replace(photos=dataset.photos.assign(dataset=name))


def _check_other_patients(own: Dataset, external: Dataset) -> None:
    """Later visits of the same people share no photograph, and are no external test."""
    kinds = {one.source.builder.__name__ if one.source.is_public else "" for one in (own, external)}
    named = (
        one.photos.query("reason == '' and patient != image").patient for one in (own, external)
    )
    if len(kinds) == 1 and (ids := patients.shared(*named)):
        raise InputError(
            f"{len(ids)} of its patients are also in the study's own data, which would inflate its "
            f"figures: {first_few(ids)}. Remove them. If equal ids are different people, add "
            f'--config.data.unrelated_ids="{external.photos.dataset.iloc[0]}".'
        )


def _synthetic_table(config: ConfigDict, folder: RunFolder) -> Path:
    size, data = max(192, study_of(config, None).record_size), config.data
    with locks.shared_files(folder / "synthetic", waits=True):  # jobs may start together
        return synthetic.write_cohort(
            folder / "synthetic", data.synthetic_patients, size, config.seed, data.synthetic_signal
        )
