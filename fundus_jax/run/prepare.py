"""The stage `prepare`: records, folds, and photos.csv, which accounts for every row."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fundus_jax.data import cohort, new_photographs, records
from fundus_jax.data.cohort import FOLD_COLUMNS, Cohort, kept
from fundus_jax.data.pictures import duplicates, stereo, survey
from fundus_jax.data.reading import Dataset
from fundus_jax.errors import InputError, first_few
from fundus_jax.report import review, summary
from fundus_jax.run import migrations
from fundus_jax.run.folder import RunFolder
from fundus_jax.spec import splits
from fundus_jax.spec.study import Study
from fundus_jax.spec.tasks import BUILT_IN, MEASURED_VCDR
from fundus_jax.tables.columns import COVARIATE, GROUP
from fundus_jax.tables.writing import write_table

MOST_LOST = 0.2
MOST_WITHOUT_RETINA = 0.6  # some cameras export a picture of the outer eye with each photograph
COLUMNS = [
    *("image", "patient", "status", "reason", "split", "eye"),
    *("disc_x", "disc_y", "disc_diameter", "disc_source"),
    *(*BUILT_IN, "age", "sex", "site", "mean_deviation", "field_of_view"),
    *("identical_to", "record", "dataset", "copy_of", "note", "stereo_half"),
    *("disc_certainty", "eye_source", "eye_certainty", "width", "height"),
    *(*FOLD_COLUMNS, "disc_reach", "camera", "corrected", *survey.MEASURES),
]


def prepare(
    study: Study, datasets: Sequence[Dataset], folder: RunFolder, has_stereo: bool
) -> list[Cohort]:
    tables: list[pd.DataFrame] = []
    cohorts: list[Cohort] = []
    try:
        for dataset in datasets:
            is_own, name = dataset is datasets[0], dataset.photos.dataset.iloc[0]
            pinned = folder.pinned() if is_own else None
            photos = _in_halves(dataset.photos, pinned, has_stereo)
            chosen = photos[photos.surveyed]
            version = records.name_for(chosen, study.record_size, study.view_degrees)
            version = version if pinned is None else folder.stored()["records"]
            home = records.home_of(folder.path, "" if is_own else name)
            builder = dataset.source.builder(data_dir=home, config=version)
            labelled = photos.reason == ""
            stored, surveyed = Path(builder.data_path), builder.survey(chosen, study.view_degrees)
            surveyed = migrations.with_measures(surveyed, chosen, _needed(study, dataset), stored)
            tables.append(photos := cohort.with_survey(photos, surveyed))
            _check_losses(photos[labelled], stored, folder)
            photos = cohort.without_poor(photos, study.least_quality)
            tables[-1] = photos = _with_duplicates(photos, dataset, pinned)
            if is_own:
                tables[-1] = photos = _with_folds(photos, study, pinned)
                _check_folds(kept(photos), study)
                folder.pin(photos, version)
                if pinned is None:  # later tasks leave the folds as they are
                    folder.update(stratified_by=study.stratifier.noun * study.stratifier.is_class)
            else:
                tables[-1] = photos = photos.assign(split="test")
                own = cohorts[0].photos
                cohort.check_unseen(
                    kept(photos), own[(own.split != "test") | (study.splits.folds > 1)]
                )
            cohorts.append(Cohort(kept(photos), stored))
    finally:  # a refusal is when the reasons are needed most
        if tables:
            _write(pd.concat(tables, ignore_index=True), study, folder.path)
    new_photographs.write_known(cohorts, folder.path)
    for prepared, table in zip(cohorts, tables, strict=True):
        print(summary.cohort(prepared.photos, len(table)))
    return cohorts


def _needed(study: Study, dataset: Dataset) -> list[str]:
    """Of the survey's measures."""
    covariates = [name for name in study.covariates if COVARIATE + name not in dataset.photos]
    needs_cups = MEASURED_VCDR in study.tasks or any(map(MEASURED_VCDR.is_of, covariates))
    return ["quality"] * (study.least_quality > 0) + [MEASURED_VCDR.label] * needs_cups


def _in_halves(photos: pd.DataFrame, pinned: pd.DataFrame | None, has_stereo: bool) -> pd.DataFrame:
    """Adds `surveyed`: every row with a file is, so that the records serve any task."""
    photos = photos.assign(**dict.fromkeys(FOLD_COLUMNS, np.nan), line=photos.index)
    if pinned is None:
        photos = photos.assign(surveyed=photos.image != "", left_out="")
        return stereo.split_pairs(photos, has_stereo)
    photos = stereo.in_halves(photos, pinned.row, pinned.stereo_half)
    reasons = pinned.left_out.mask(pinned.left_out == "", photos.reason)
    return photos.assign(surveyed=pinned.surveyed == 1, left_out=pinned.left_out, reason=reasons)


def _with_duplicates(
    photos: pd.DataFrame, dataset: Dataset, pinned: pd.DataFrame | None
) -> pd.DataFrame:
    usable = photos[photos.record.notna()]
    pictures = duplicates.group_copies(usable) if pinned is None else pinned.picture
    return cohort.with_duplicates(photos.assign(picture=pictures), dataset.tasks)


def _with_folds(photos: pd.DataFrame, study: Study, pinned: pd.DataFrame | None) -> pd.DataFrame:
    if (kept(photos).split != "").any():
        splits.check_own_split(kept(photos), "picture")
    usable = photos[photos.record.notna()]
    strata = usable[study.stratifier.label] * study.stratifier.is_class
    dealt = study.splits.assign(usable, strata, study.seed) if pinned is None else pinned
    photos = photos.assign(**dealt[FOLD_COLUMNS].astype(float))
    return photos.assign(split=splits.parts_in(photos, 0))


def _check_folds(photos: pd.DataFrame, study: Study) -> None:
    for task in study.tasks:
        splits.check_cohort(photos, task)
        for fold in study.tested_folds(task):
            splits.check_parts(photos, task, fold)


def _check_losses(labelled: pd.DataFrame, stored: Path, folder: RunFolder) -> None:
    if (is_other := labelled.reason == survey.NO_RETINA).mean() <= MOST_WITHOUT_RETINA:
        labelled = labelled[~is_other]
    if len(lost := labelled[labelled.reason != ""]) > MOST_LOST * len(labelled):
        # The cause may pass, as when a drive was gone, so the next run must look again.
        if "external" in stored.relative_to(folder.path).parts or not folder.is_bound():
            shutil.rmtree(stored, ignore_errors=True)
        counts = (f"{reason} ({count})" for reason, count in lost.reason.value_counts().items())
        raise InputError(
            f"{len(lost)} of {len(labelled)} photographs of {lost.dataset.iloc[0]} cannot be used, "
            f"which is over a fifth: {first_few(counts, 3)}. "
            f"The first is {lost.path.iloc[0]}; {folder / 'photos.csv'} gives each row's reason."
        )


def _write(photos: pd.DataFrame, study: Study, workdir: Path) -> None:
    is_kept = photos.reason == ""
    photos = photos.round(survey.DIGITS).assign(
        status=is_kept.map({True: "kept", False: "excluded"}),
        split=photos.split.where(is_kept, ""),
        stereo_half=photos.stereo_half.where(photos.stereo_half > 0),
        **photos[["record", *FOLD_COLUMNS]].where(is_kept, axis=0),
    )
    classes = [task.label for task in study.tasks if task.is_class]
    whole = [*classes, "stereo_half", "width", "height", *FOLD_COLUMNS]
    photos = photos.astype(dict.fromkeys(whole, "Int64"))
    asked = [name for name in photos if name.startswith((GROUP, COVARIATE))]
    columns = dict.fromkeys([*COLUMNS, *(task.label for task in study.tasks), *asked])
    write_table(photos.reindex(columns=list(columns)), workdir / "photos.csv")
    review.write_page(photos, workdir / "review.html")
