"""Age and sex as people type them. A cell that cannot be read counts as unknown."""

import numpy as np
import pandas as pd

from fundus_jax.data.cells import is_missing

# 64, 64.5, 64 years, DICOM's 064Y, and the >89 or 90+ of anonymised tables.
AGE = r"(?i)^[<>≤≥]?=?\s*(\d+(?:[.,]\d+)?)\s*(?:\+|y[a-z./ ]*)?$"
OLDEST = 120
AGE_GROUPS = {
    "0-19": 20,
    "20-39": 40,
    "40-59": 60,
    "60-79": 80,
    "80 and over": np.inf,
}  # the paper's
SEXES = {"female": ("f", "w", "woman"), "male": ("m", "man")}
UNKNOWN = "unknown"


def ages(cells: pd.Series) -> pd.Series:
    years = cells.str.extract(AGE)[0].str.replace(",", ".").astype(float)
    return years.where(years <= OLDEST)


def age_groups(cells: pd.Series) -> pd.Series:
    groups = pd.cut(ages(cells), [0, *AGE_GROUPS.values()], right=False, labels=list(AGE_GROUPS))
    return groups.cat.add_categories(UNKNOWN).fillna(UNKNOWN)


def sexes(cells: pd.Series) -> pd.Series:
    """Other words, and codes such as 0 and 1, stay as they are."""
    meanings = {word: sex for sex, words in SEXES.items() for word in words}
    return categories(cells.str.casefold().replace(meanings))


def categories(cells: pd.Series) -> pd.Series:
    """Cells that differ only in letter case are spelled like the first of them."""
    cells = cells.mask(is_missing(cells), UNKNOWN)
    return cells.groupby(cells.str.casefold()).transform("first")
