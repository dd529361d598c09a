"""Photographs that come without a table: how each is framed for a finished run's models."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fundus_jax.data import records
from fundus_jax.data.cohort import FOLD_COLUMNS, Cohort
from fundus_jax.data.pictures import cameras, stereo, survey
from fundus_jax.data.pictures.framing import Framing
from fundus_jax.data.pictures.photographs import digest
from fundus_jax.errors import InputError
from fundus_jax.runtime import parallel
from fundus_jax.runtime.ledger import LEDGER_FILE
from fundus_jax.spec.splits import PARTS, parts_in
from fundus_jax.tables.columns import RANGES
from fundus_jax.tables.writing import write_table

KNOWN_FILE = "framing.csv"
TEXT, NUMBERS = ["eye", "seen_in"], [*survey.DISC, "field_of_view", "disc_share", *FOLD_COLUMNS]
MOST_FILES = 10**6


def write_known(cohorts: Sequence[Cohort], run: Path) -> None:
    """Keeps what the table said of each file, so that it is always framed as in the study."""
    known = pd.concat(cohort.photos for cohort in cohorts).drop_duplicates("digest")
    known = known.rename(columns={"split": "seen_in"})
    write_table(known[["digest", *TEXT, *NUMBERS]], run / KNOWN_FILE)


def seen_in(rows: pd.DataFrame, folds: Iterable[int]) -> pd.Series:
    """The most that a model of one of these folds has seen of each file, if the run knows it."""
    parts = [parts_in(rows, fold).map(PARTS.index) for fold in folds]
    return (
        pd.concat(parts, axis=1)
        .min(axis=1)
        .map(PARTS.__getitem__)
        .where(rows.fold.notna(), rows.seen_in)
    )


def files_in(folder: Path, besides: Path) -> pd.DataFrame:
    """`image` and `path` of every file, in subfolders too. Links to folders are followed once."""
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. --photos takes a folder of photographs.")
    paths: list[str] = []
    visited = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        places = {os.path.realpath(os.path.join(parent, name)): name for name in sorted(folders)}
        folders[:] = [name for place, name in places.items() if place not in visited]
        visited.update(places)
        paths += [os.path.join(parent, name) for name in sorted(set(names) - {LEDGER_FILE})]
        if len(paths) > MOST_FILES:
            raise InputError(f"{folder} holds over {MOST_FILES:,} files. Give it in parts.")
    paths = [path for path in paths if os.path.abspath(path) != os.path.abspath(besides)]
    if not paths:
        raise InputError(f"There is no file in {folder}.")
    images = [os.fsencode(os.path.relpath(path, folder)) for path in paths]
    readable = [name.decode(errors="backslashreplace") for name in images]
    return pd.DataFrame({"image": readable, "path": pd.Series(paths, dtype=object)})


def _refuse(error: OSError) -> None:
    raise error  # os.walk would pass over a folder that it cannot read


def identified(files: pd.DataFrame, run: Path, has_stereo: bool = False) -> pd.DataFrame:
    """Adds the columns that the survey takes. They are filled for files that the run knows."""
    digests = parallel.on_all_cores(digest, files.path.tolist(), "Reading files")
    rows = files.assign(digest=digests, reason="", mask_path="")
    rows = stereo.split_pairs(rows, has_stereo)
    if (run / KNOWN_FILE).exists():
        known = pd.read_csv(run / KNOWN_FILE, dtype=str)
        known = known.astype(dict.fromkeys(known.columns.intersection(NUMBERS), float))
        rows = rows.merge(known, "left", "digest")
    rows = rows.reindex(columns=rows.columns.union([*TEXT, *NUMBERS], sort=False))
    return rows.assign(**{name: rows[name].astype(object).fillna("") for name in TEXT})


def framed(
    rows: pd.DataFrame, trained_on: Callable[[], Framing], degrees: float | None
) -> pd.DataFrame:
    """Fills in the scale: as given, else the run's, unless the discs show another camera."""
    if degrees is not None:
        low, high = RANGES["field_of_view"]
        if not low <= degrees <= high:
            raise InputError(
                f"field_of_view must be from {low} to {high} degrees, and is {degrees}."
            )
        return rows.assign(field_of_view=degrees, scale="given")
    is_new, framing, rows = rows.seen_in == "", trained_on(), rows.assign(scale="run")
    rows.loc[is_new, list(framing._fields)] = list(framing)
    scales = cameras.scales(rows[is_new])
    rows["finding"] = scales.finding
    for (share, count), camera in scales.groupby(["share", "count"]):
        if not cameras.agree(share, framing.disc_share, count):
            rows.loc[camera.index, [*framing._fields, "scale"]] = [
                *Framing(disc_share=share),
                "discs",
            ]
    return rows


def examined(
    rows: pd.DataFrame,
    size: int,
    view_degrees: float,
    doubt: Callable[[records.Record], str] = lambda _: "",
) -> Iterator[tuple[dict[str, object], records.Record | None]]:
    """Each row's survey and, unless that gives a reason, its record. `doubt` may add a note."""

    def examine(row: Mapping[Any, Any]) -> tuple[dict[str, object], records.Record | None]:
        found = survey.inspect(row)
        record = records.make_record(
            found, row["field_of_view"], row["disc_share"], size, view_degrees
        )
        if record and (note := doubt(record)):
            found.notes = [*found.notes, note]
        return dict(zip(survey.COLUMNS, found.columns(), strict=True)), record

    return parallel.in_order(examine, rows.to_dict("records"), "Scoring")
