import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fundus_jax.data.splits import assign_splits


def cohort(patients, seed=0):
    random = np.random.default_rng(seed)
    owners = np.repeat(np.arange(patients), random.integers(1, 5, patients))
    columns = {
        "patient": owners.astype(str),
        "glaucoma": 1.0 * (owners % 4 == 0),
        "vcdr": random.random(patients)[owners],
    }
    return pd.DataFrame({**columns, "picture": np.arange(len(owners)), "split": ""})


@given(patients=st.integers(12, 300), seed=st.integers(0, 1000))
def test_patients_are_split_70_10_20_within_each_class(patients, seed):
    photos = cohort(patients, seed)
    photos["split"] = assign_splits(photos, seed)
    assert (photos.groupby("patient").split.nunique() == 1).all()
    for _, people in photos.drop_duplicates("patient").groupby("glaucoma"):
        counts = people.split.value_counts()
        assert abs(counts["test"] - 0.2 * len(people)) < 1
        assert abs(counts["validation"] - 0.1 * len(people)) < 1


def test_vcdr_is_stratified_by_quartile():
    photos = cohort(200).drop_duplicates("patient").assign(glaucoma=np.nan)
    in_test = assign_splits(photos, 0) == "test"
    assert in_test.groupby(pd.qcut(photos.vcdr, 4)).sum().tolist() == [10] * 4


def test_the_split_depends_on_the_seed_and_not_on_the_order_of_rows():
    photos = cohort(50)
    assert (
        assign_splits(photos.sample(frac=1, random_state=0), 1)
        .sort_index()
        .equals(assign_splits(photos, 1))
    )
    assert not assign_splits(photos, 1).equals(assign_splits(photos, 2))


@given(seed=st.integers(0, 1000))
def test_identical_files_stay_together_even_under_different_patients(seed):
    photos = cohort(60)
    photos["picture"] = np.random.default_rng(seed).integers(0, 400, len(photos)).astype(str)
    photos["split"] = assign_splits(photos, seed)
    assert (photos.groupby("picture").split.nunique() == 1).all()
    assert (photos.groupby("patient").split.nunique() == 1).all()
