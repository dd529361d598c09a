"""What a manifest's cells mean: labels, eyes, numbers and paths, as people type them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fundus_jax.data.paths import Finder
from fundus_jax.errors import InputError, first_few

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-")
WORDS: Mapping[str, Mapping[object, Sequence[str]]] = {
    "glaucoma": {
        1.0: ("1", "yes", "y", "true", "glaucoma", "gon+", "positive"),
        0.0: ("0", "no", "n", "false", "normal", "healthy", "gon-", "negative"),
    },
    "eye": {"right": ("od", "r", "right"), "left": ("os", "l", "left")},
    "split": {
        "train": ("train", "training"),
        "validation": ("validation", "val", "valid"),
        "test": ("test", "testing"),
    },
}
LABELS = {"glaucoma": 1.0, "normal": 0.0, "excluded": np.nan}  # the parts of data.labels
RANGES = {
    "vcdr": (0, 1),
    "field_of_view": (5, 200),
    "disc_x": (0, 100_000),
    "disc_y": (0, 100_000),
    "disc_diameter": (1, 100_000),
}
TEXT = ("image", "patient", "age", "sex", "site", "mean_deviation", "disc_mask")
COLUMNS = (*TEXT, *WORDS, *RANGES)


def parse(
    rows: pd.DataFrame, folder: Path, tasks: Sequence[str], labels: Mapping[str, str]
) -> pd.DataFrame:
    """Every manifest column, with `path`, `mask_path`, and a `reason` where the row cannot be used.

    Paths are relative to `folder`, or to a `folder` column. `labels` gives some words of the
    glaucoma column one of the meanings in LABELS.
    """
    if absent := [name for name in ("image", *tasks) if name not in rows]:
        raise InputError(
            f"The data has no column '{absent[0]}', which this study needs. If the table calls it "
            f"something else, name it with --config.data.columns.{absent[0]}=HEADER."
        )
    cells = rows.reindex(columns=COLUMNS).astype(str).fillna("")
    # A label that this study does not use cannot stop it.
    cells[[label for label in ("glaucoma", "vcdr") if label not in tasks]] = ""

    photos = cells[list(TEXT)].copy()
    words = _plain_words(pd.Series(list(labels), dtype=str))
    meanings = _plain_words(cells.glaucoma).map(dict(zip(words, labels.values(), strict=True)))
    unmapped = _words(cells.glaucoma.mask(meanings.notna(), ""))
    photos["glaucoma"] = unmapped.astype(float).fillna(meanings.map(LABELS).astype(float))
    for name in ("eye", "split"):
        photos[name] = _words(cells[name]).fillna("").astype(str)
    for name in RANGES:
        photos[name] = _numbers(cells[name])
    _refuse(
        cells.disc_x + ", " + cells.disc_y,
        photos.disc_x.isna() != photos.disc_y.isna(),
        "The disc's centre needs both disc_x and disc_y",
    )

    photos["reason"] = ""
    finder, folders = Finder(), rows.get("folder", [folder] * len(rows))
    masks = cells.disc_mask.mask(is_missing(cells.disc_mask), "")
    for column, names in {"path": cells.image, "mask_path": masks}.items():
        files = pd.Series(map(finder.files, folders, names), cells.index)
        _refuse(
            names,
            files.map(len) > 1,
            "Some names fit several files, which differ in extension or letter case; "
            "write them in full",
        )
        photos[column] = [first for first, *_ in files]
    unlabelled = photos[list(tasks)].isna().all(axis=1)
    photos.loc[unlabelled, "reason"] = f"no {' or '.join(tasks)} label"
    left_out = unlabelled & (meanings == "excluded")
    photos.loc[left_out, "reason"] = "the label '" + cells.glaucoma[left_out] + "' is excluded"
    photos.loc[photos.image == "", "reason"] = "no file name"
    if "patient" in rows:
        _check_patients(photos.patient[photos.reason == ""])
    else:
        photos["patient"] = photos.image
    return photos


def _plain(cells: pd.Series) -> pd.Series:
    return cells.str.normalize("NFKC").str.casefold()


def _plain_words(cells: pd.Series) -> pd.Series:
    """A spreadsheet may write 1 as 1.0 or 1,00, and people write GON - for GON-."""
    plain = _plain(cells).str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-", regex=True)
    return plain.str.replace(r"\s+|(?<=\d)[.,]0+$", "", regex=True)


def is_missing(cells: pd.Series) -> pd.Series:
    return _plain(cells).isin(MISSING)


def _refuse(cells: pd.Series, wrong: pd.Series, problem: str, advice: str = "") -> None:
    if wrong.any():
        found = first_few(f"'{cell}' in row {row}" for row, cell in cells[wrong].items())
        raise InputError(f"{problem}. Found {found}.{advice}")


def _words(cells: pd.Series) -> pd.Series:
    meanings = WORDS[str(cells.name)]
    values = _plain_words(cells).map(
        {word: value for value, words in meanings.items() for word in words}
    )
    expected = ", or ".join(map("/".join, meanings.values()))
    wrong = values.isna() & ~is_missing(cells)
    advice = ""
    if cells.name == "glaucoma" and wrong.any():
        advice = (
            f" Say what {first_few(map(repr, cells[wrong].unique()), 10)} means with "
            "--config.data.labels.glaucoma=WORD,WORD, .normal=WORD or .excluded=WORD."
        )
    _refuse(cells, wrong, f"The {cells.name} column takes {expected}, or an empty cell", advice)
    return values


def _numbers(cells: pd.Series) -> pd.Series:
    low, high = RANGES[str(cells.name)]
    if high > 1000:
        _refuse(
            cells,
            cells.str.fullmatch(r"[1-9][.,]\d{3}"),
            f"Write {cells.name} without a thousands separator",
        )
    values = pd.to_numeric(
        _plain(cells).str.replace(",", ".").str.removesuffix("°"), errors="coerce"
    ).astype(np.float64)
    _refuse(
        cells,
        ~values.between(low, high) & ~is_missing(cells),
        f"The {cells.name} column takes numbers from {low} to {high}",
    )
    return values


def _check_patients(patients: pd.Series) -> None:
    """A guess here could put one person's eyes on both sides of the split."""
    _refuse(
        patients,
        is_missing(patients),
        "Every photograph needs its patient, since the table has a patient column",
    )
    plain = _plain(patients).str.replace(r"\s+", "", regex=True)
    spellings = patients.groupby(plain).transform("nunique")
    _refuse(
        patients,
        (spellings > 1) & ~patients.duplicated(),
        "Some patient ids differ only in letter case or spacing; spell each patient one way",
    )
