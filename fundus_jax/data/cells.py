"""What a table's cells mean: words and numbers, as people type them.

Cells are text, and are indexed by their row's number in the file.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fundus_jax.errors import InputError, first_few

Meanings = Mapping[object, Sequence[str]]

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-")
GLAUCOMA: Meanings = {
    1.0: ("1", "yes", "y", "true", "glaucoma", "gon+", "positive"),
    0.0: ("0", "no", "n", "false", "normal", "healthy", "gon-", "negative"),
}
EYE: Meanings = {"right": ("od", "r", "right"), "left": ("os", "l", "left")}
SPLIT: Meanings = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid"),
    "test": ("test", "testing"),
}


def _plain(cells: pd.Series) -> pd.Series:
    dashes = "[\N{MINUS SIGN}\N{EN DASH}]"
    return cells.str.normalize("NFKC").str.casefold().str.replace(dashes, "-", regex=True)


def plain_words(cells: pd.Series) -> pd.Series:
    """A spreadsheet may write 1 as 1.0 or 1,00, and people write GON - for GON-."""
    return _plain(cells).str.replace(r"\s+|(?<=\d)[.,]0+$", "", regex=True)


def is_missing(cells: pd.Series) -> pd.Series:
    return _plain(cells).isin(MISSING)


def refuse(cells: pd.Series, wrong: pd.Series, problem: str, advice: str = "") -> None:
    if wrong.any():
        found = first_few(f"'{cell}' in row {row}" for row, cell in cells[wrong].items())
        raise InputError(f"{problem}. Found {found}. {advice}".strip())


def words(cells: pd.Series, meanings: Meanings, advice: str = "") -> pd.Series:
    """NaN where a cell is missing."""
    values = plain_words(cells).map(
        {word: value for value, spellings in meanings.items() for word in spellings}
    )
    expected = ", or ".join(map("/".join, meanings.values()))
    wrong = values.isna() & ~is_missing(cells)
    refuse(cells, wrong, f"The {cells.name} column takes {expected}", advice)
    return values


def numbers(cells: pd.Series, low: float, high: float, unit: str = "") -> pd.Series:
    """NaN where a cell is missing."""
    plain = _plain(cells).str.replace(",", ".").str.removesuffix(unit).str.strip()
    values = pd.to_numeric(plain, errors="coerce").astype(np.float64)
    wrong = ~values.between(low, high) & ~is_missing(cells)
    refuse(cells, wrong, f"The {cells.name} column takes numbers from {low:g} to {high:g}")
    return values


def check_patients(patients: pd.Series) -> None:
    """A guess here could count one person twice, or put their eyes on both sides of a split."""
    refuse(
        patients,
        is_missing(patients),
        "Every photograph needs its patient, since the table has a patient column",
    )
    distinct = patients.drop_duplicates()
    refuse(
        distinct,
        _plain(distinct).str.replace(r"\s+", "", regex=True).duplicated(keep=False),
        "Some patient ids differ only in letter case or spacing; spell each patient one way",
    )
