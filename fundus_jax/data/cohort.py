"""From a source's rows to photos.csv, in which every row is kept or excluded with its reason."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fundus_jax.data import manifest, parallel, splits
from fundus_jax.data.photographs import digest
from fundus_jax.data.records import FundusBuilder
from fundus_jax.data.tables import write_table
from fundus_jax.errors import InputError, first_few

MOST_LOST = 0.2
PHOTOS_COLUMNS = [
    *("image", "patient", "status", "reason", "split", "eye"),
    *("disc_x", "disc_y", "disc_diameter", "disc_source"),
    *("glaucoma", "vcdr", "age", "sex", "site", "mean_deviation", "field_of_view"),
    *("identical_to", "record", "dataset"),
]


@dataclasses.dataclass(frozen=True)
class Cohort:
    photos: pd.DataFrame  # the kept rows of photos.csv
    records: Path


def read_rows(
    source: type[FundusBuilder], path: Path, headers: Mapping[str, str], tasks: Sequence[str]
) -> pd.DataFrame:
    """Reads and checks the table, and opens no photograph."""
    if not path.exists():
        raise InputError(f"Cannot find {path}, which data.path names.")
    photos = manifest.parse(
        source.rows(path, headers), path if path.is_dir() else path.parent, tasks
    )
    usable = photos[photos.reason == ""]
    for task in tasks:
        splits.check_cohort(usable, task)
    splits.check_own_split(usable, "patient")
    return photos


def identify_files(photos: pd.DataFrame) -> pd.DataFrame:
    """Adds each file's digest, and deals with rows that show the same photograph."""
    files = list(zip(photos.path, photos.mask_path, strict=True))
    digests = parallel.on_all_cores(
        lambda pair: [path and digest(path) for path in pair], files, "Reading files"
    )
    photos = photos.join(pd.DataFrame(digests, photos.index, ["digest", "mask_digest"]))

    readable = photos[(photos.reason == "") & (photos.digest != "")]
    copies = readable.groupby("digest")
    photos["identical_to"] = copies.image.transform("first")[readable.digest.duplicated()]
    repeated = readable.duplicated(["path", "patient", "glaucoma", "vcdr"])
    photos.loc[readable.index[repeated], "reason"] = "repeats an earlier row"
    conflicting = copies.glaucoma.transform("nunique") > 1
    photos.loc[readable.index[conflicting], "reason"] = (
        "identical photographs have different glaucoma labels"
    )
    return photos


def prepare(
    builder: FundusBuilder, photos: pd.DataFrame, tasks: Sequence[str], seed: int, table: Path
) -> Cohort:
    """Writes the records, splits the photographs and writes `table`."""
    photos = photos.assign(disc_source="")
    surveyed = builder.prepare()
    photos.loc[surveyed.index, surveyed.columns] = surveyed
    is_kept = photos.reason == ""
    photos["status"] = is_kept.map({True: "kept", False: "excluded"})
    photos["record"] = (is_kept.cumsum() - 1).astype("Int64").where(is_kept)
    photos["split"] = photos.split.where(is_kept, "")
    try:
        _check_losses(surveyed.reason, photos.path, table, Path(builder.data_path))
        for task in tasks:
            splits.check_cohort(photos[is_kept], task)
        photos.loc[is_kept, "split"] = splits.assign_splits(photos[is_kept], seed)
        for task in tasks:
            splits.check_parts(photos[is_kept], task)
    finally:  # a refusal is when the reasons are needed most
        shown = photos.round({"disc_x": 1, "disc_y": 1, "disc_diameter": 1}).astype(
            {"glaucoma": "Int64"}
        )
        write_table(shown[PHOTOS_COLUMNS], table)
    return Cohort(photos[is_kept], Path(builder.data_path))


def _check_losses(reasons: pd.Series, paths: pd.Series, table: Path, records: Path) -> None:
    lost = reasons[reasons != ""]
    if len(lost) > MOST_LOST * len(reasons):
        # The cause may pass, as when a drive was gone, so the next run must look again.
        shutil.rmtree(records, ignore_errors=True)
        counts = first_few(
            (f"{reason} ({count})" for reason, count in lost.value_counts().items()), 3
        )
        raise InputError(
            f"{len(lost)} of {len(reasons)} photographs cannot be used, which is over a fifth: "
            f"{counts}. "
            f"The first is {paths[lost.index[0]]}; {table} gives each row's reason."
        )
