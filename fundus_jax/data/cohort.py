"""From a table's rows to a cohort, in which every row is kept or excluded with its reason."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fundus_jax.data.pictures import cameras, duplicates
from fundus_jax.data.pictures.framing import Framing
from fundus_jax.data.pictures.survey import MEASURES, has_sure_side
from fundus_jax.data.records import open_records, stored_disc_share
from fundus_jax.errors import InputError, first_few
from fundus_jax.spec.splits import parts_in
from fundus_jax.spec.tasks import Task

FOLD_COLUMNS = ["fold", "validates"]


@dataclasses.dataclass(frozen=True)
class Cohort:
    photos: pd.DataFrame  # one data set's kept rows of photos.csv
    records: Path

    @property
    def name(self) -> str:
        return self.photos.dataset.iloc[0]

    def in_fold(self, fold: int) -> "Cohort":
        """The study's own cohort, with the `split` that this fold's models have."""
        return Cohort(self.photos.assign(split=parts_in(self.photos, fold)), self.records)

    def part(self, task: Task, *splits: str) -> "Cohort":
        labelled = self.photos.dropna(subset=task.label)
        return Cohort(labelled[labelled.split.isin(splits)], self.records)

    def with_sure_sides(self) -> "Cohort":
        return Cohort(self.photos[has_sure_side(self.photos)], self.records)

    def framing(self, view_degrees: float) -> Framing:
        degrees = self.photos.field_of_view.astype(float).unique()
        if len(degrees) > 1 or math.isnan(degrees[0]):
            return Framing(disc_share=stored_disc_share(self.records))
        stored, step = open_records(self.records), math.ceil(len(self.photos) / cameras.SAMPLE)
        sample = (stored[number] for number in self.photos.record.tolist()[::step])
        shares = pd.Series([record["disc_diameter"] / len(record["image"]) for record in sample])
        kept = min(1, view_degrees / degrees[0]) or 1  # of the field's width, in a record
        return Framing(float(degrees[0]), float(kept * shares.median()))


def kept(photos: pd.DataFrame) -> pd.DataFrame:
    return photos[photos.reason == ""]


def with_survey(photos: pd.DataFrame, surveyed: pd.DataFrame) -> pd.DataFrame:
    """Adds what the survey found, and each row's `record`. Unlabelled rows have one too."""
    found = surveyed.pop("reason").reindex(photos.index)
    photos = photos.drop(columns=MEASURES, errors="ignore")
    photos = photos.reindex(columns=photos.columns.union(surveyed.columns, sort=False))
    for name, column in surveyed.items():
        photos[name] = column.reindex(photos.index).astype(object).fillna(photos[name])
    reasons = photos.reason.mask(photos.reason == "", found.fillna(""))
    is_missing = (photos.reason != "") & (photos.path != "") & (photos.digest == "")
    return photos.infer_objects().assign(
        record=((found == "").cumsum() - 1).astype("Int64").where(found == ""),
        reason=reasons.mask(is_missing, "file not found; " + reasons),
        note=photos.note.astype(object).fillna("").astype(str),
    )


def without_poor(photos: pd.DataFrame, least_quality: float) -> pd.DataFrame:
    is_poor = (photos.quality < least_quality) & (photos.reason == "")
    return photos.assign(reason=photos.reason.mask(is_poor, f"a quality below {least_quality:g}"))


def with_duplicates(photos: pd.DataFrame, tasks: Sequence[Task]) -> pd.DataFrame:
    """Names the first of each `picture`, and drops labels that repeat or contradict each other.

    It does so task by task, so that a further task changes no other's rows.
    """
    usable, photos = photos[photos.record.notna()], photos.copy()
    first = usable.groupby("picture").image.transform("first")
    photos["identical_to"] = usable.groupby("digest").image.transform("first")[
        usable.digest.duplicated()
    ]
    photos["copy_of"] = (
        first[first != usable.image].reindex(photos.index).fillna(photos.identical_to)
    )
    labels = [task.label for task in tasks]
    # A row without any label of its own came this far only for its measured cup.
    reasons = pd.Series("no cup could be measured", photos.index)
    for task in tasks:
        rows = kept(photos).dropna(subset=task.label)
        is_repeated = rows.duplicated(["path", "stereo_half", "patient", task.label])
        differs = rows.groupby("picture")[task.label].transform("nunique") > 1
        reasons[rows.index[is_repeated]] = "repeats an earlier row"
        if task.is_class:
            reasons[rows.index[differs]] = (
                f"copies of this photograph have different {task.noun} labels"
            )
        elif not task.is_model_labelled:
            notes = rows.note[differs] + f"; copies of this photograph have different {task.noun}s"
            photos.loc[notes.index, "note"] = notes.str.removeprefix("; ")
        photos.loc[rows.index[is_repeated | (differs & task.is_class)], task.label] = math.nan
    is_emptied = photos[labels].isna().all(axis=1) & (photos.reason == "")
    return photos.assign(reason=photos.reason.mask(is_emptied, reasons))


def check_unseen(external: pd.DataFrame, seen: pd.DataFrame) -> None:
    pictures = duplicates.group_copies(pd.concat([seen, external], keys=["seen", "external"]))
    originals = seen.image.groupby(pictures["seen"]).first()
    if len(shared := pictures["external"].map(originals).dropna()):
        pairs = (f"{external.image[row]} is {original}" for row, original in shared.items())
        raise InputError(
            f"The external set {external.dataset.iloc[0]} shares {len(shared)} photographs with "
            f"the training data, which would inflate its figures: {first_few(pairs, 3)}. "
            "Remove them from one of the two."
        )
