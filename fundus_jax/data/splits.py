"""Training, validation and test parts that share no patient and no photograph."""

import numpy as np
import pandas as pd
import scipy.sparse

from fundus_jax.errors import InputError, first_few

SPLITS = ("train", "validation", "test")
FEWEST_PATIENTS = 10
FEWEST_PER_CLASS = len(SPLITS)


def assign_splits(photos: pd.DataFrame, seed: int) -> pd.Series:
    """The user's split, or else a seeded 70/10/20 one, stratified by label."""
    if photos.split.ne("").any():
        check_own_split(photos, "picture")
        return photos.split
    families = link_patients(photos)
    labels = photos.groupby(families).agg(glaucoma=("glaucoma", "max"), vcdr=("vcdr", "mean"))
    labels = labels.sample(frac=1, random_state=np.random.default_rng(seed))
    labels["quartile"] = np.ceil(4 * labels.vcdr.rank(pct=True))
    parts = [
        pd.Series(_deal(len(stratum)), stratum.sort_values("quartile", kind="stable").index)
        for _, stratum in labels.groupby("glaucoma", dropna=False)
    ]
    return families.map(pd.concat(parts))


def link_patients(photos: pd.DataFrame) -> pd.Series:
    """Numbers patients so that those who share a picture get the same number."""
    patients, _ = pd.factorize(photos.patient, sort=True)  # sorted: the rows' order does not matter
    files, _ = pd.factorize(photos.picture)
    owns = scipy.sparse.csr_array((np.ones(len(photos)), (patients, files)))
    graph = scipy.sparse.block_array([[None, owns], [owns.T, None]])
    _, families = scipy.sparse.csgraph.connected_components(graph)
    return pd.Series(families[patients], photos.index)


def _deal(count: int) -> np.ndarray:
    """70/10/20, each part spread evenly along the list."""
    validation, test = (
        max(1, round(share * count)) if count >= len(SPLITS) else 0 for share in (0.1, 0.2)
    )
    sizes = (count - validation - test, validation, test)
    places = np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes])
    return np.repeat(SPLITS, sizes)[places.argsort(kind="stable")]


def check_own_split(photos: pd.DataFrame, shared: str) -> None:
    """Refuses a split that parts rows with the same `shared`: "patient" or "picture"."""
    blank = photos.split == ""
    if blank.any() and not blank.all():
        raise InputError(
            f"The split column is empty in rows {first_few(photos.index[blank])}. "
            "Fill it in for every row, or for none."
        )
    spanning = photos[photos.groupby(shared).split.transform("nunique") > 1].sort_values(shared)
    if len(spanning):
        what, names = (
            ("patients", spanning.patient)
            if shared == "patient"
            else ("copies of one photograph", spanning.image)
        )
        raise InputError(
            f"These {what} are in more than one split, which would inflate the test figures: "
            f"{first_few(names.unique())}. Put each in one split, or remove the split column."
        )


def check_cohort(photos: pd.DataFrame, task: str) -> None:
    """Refuses photographs that cannot give a test figure, however they are split."""
    labelled = photos.dropna(subset=task)
    if labelled[task].nunique() == 1:
        raise InputError(
            f"Every usable photograph has {task} = {labelled[task].iloc[0]:g}. "
            "A model cannot learn from only one class or value."
        )
    if (patients := labelled.patient.nunique()) < FEWEST_PATIENTS:
        raise InputError(
            f"Too few patients: {patients} have a usable photograph and a {task} label, "
            f"and the study needs at least {FEWEST_PATIENTS}."
        )


def check_parts(photos: pd.DataFrame, task: str) -> None:
    labelled = photos.dropna(subset=task)
    for split in SPLITS:
        part = labelled[labelled.split == split]
        if part.empty:
            raise InputError(
                f"No photograph with a {task} label is in the {split} split. "
                f"Each of {', '.join(SPLITS)} needs some."
            )
        # The test's figures are per patient, so it needs patients who differ.
        labels = part.groupby("patient")[task].max() if split == "test" else part[task]
        if split != "validation" and labels.nunique() < 2:
            raise InputError(
                f"The {split} split has only one class or value: {task} = {labels.iloc[0]:g}. "
                f"There are too few patients of another kind; each class needs {FEWEST_PER_CLASS}, "
                "one for each split."
            )
