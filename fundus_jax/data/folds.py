"""Cross-validation folds that share no patient and no photograph."""

import numpy as np
import pandas as pd

from fundus_jax.data.splits import link_patients
from fundus_jax.errors import InputError

VALIDATION_SHARE = 0.05
FEWEST_PER_CLASS = 4  # with two folds, one to validate on and one to train on in each


def assign_folds(photos: pd.DataFrame, folds: int, seed: int) -> pd.DataFrame:
    """`fold`, whose model tests a photograph, and `validates`, the fold that it validates, if any.

    Both are stratified by label. A fold's validation patients are some of those of the next fold.
    """
    families = link_patients(photos)
    labels = photos.glaucoma.groupby(families).max()
    check_folds(labels, folds)
    labels = labels.sample(frac=1, random_state=np.random.default_rng(seed))
    labels = labels.sort_values(kind="stable")
    fold = pd.Series(np.arange(len(labels)) % folds, labels.index)
    strata = fold.groupby([fold, labels])
    wanted = (VALIDATION_SHARE * folds * strata.transform("size")).round().clip(lower=1)
    validates = ((fold - 1) % folds).where(strata.cumcount() < wanted)
    return pd.DataFrame({"fold": families.map(fold), "validates": families.map(validates)})


def check_folds(labels: pd.Series, folds: int) -> None:
    """`labels` has one for each patient."""
    needed = max(folds, FEWEST_PER_CLASS)
    if min(counts := [(labels == label).sum() for label in (1, 0)]) < needed:
        raise InputError(
            f"Too few patients for {folds} folds: {counts[0]} have glaucoma and {counts[1]} do "
            f"not, and each class needs {needed}. Lower --config.folds, or add patients."
        )


def splits_of(photos: pd.DataFrame, fold: int) -> pd.Series:
    splits = np.select(
        [photos.fold == fold, photos.validates == fold], ["test", "validation"], "train"
    )
    return pd.Series(splits, photos.index)
