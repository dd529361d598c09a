"""Simple models of a table's columns, which a network must beat to have read the retina."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from fundus_jax.data import people

BASELINES = {
    "age_sex": ("age", "sex"),
    "disc_position": ("disc_x", "disc_y"),
    "site": ("site",),
    "image_size": ("width", "height", "size"),
    "photo_count": ("photo_count",),
}
Predictor = Callable[[pd.DataFrame], Float[np.ndarray, " photographs"]]


def columns(photos: pd.DataFrame) -> pd.DataFrame:
    """`photos` holds all of a data set's kept rows."""
    width, height = photos.width.astype(float), photos.height.astype(float)
    # Records of version 0.1.0 hold no size. A stereo pair's second half starts at `width`.
    across = (photos.disc_x / width % 1).fillna(photos.disc_x)
    return pd.DataFrame(
        {
            "age": people.ages(photos.age),
            "sex": people.sexes(photos.sex),
            "disc_x": across,
            "disc_y": photos.disc_y / height.fillna(1),
            "site": people.categories(photos.site).str.casefold(),
            "width": width,
            "height": height,
            "size": (width.astype(str) + " x " + height.astype(str)).fillna(""),
            "photo_count": np.log(photos.groupby("patient").image.transform("size")),
        }
    )


def fit(training: pd.DataFrame, labels: pd.Series, is_class: bool) -> dict[str, Predictor]:
    fitted: dict[str, Predictor] = {}
    for name, wanted in BASELINES.items():
        varying = training[[column for column in wanted if training[column].nunique() > 1]]
        if varying.empty:
            continue
        # Splines, because a disc far to either side may mean the same.
        curves = make_pipeline(SimpleImputer(), SplineTransformer(n_knots=6))
        words = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=5)
        numbers = list(varying.select_dtypes("number"))
        model = make_pipeline(
            make_column_transformer(
                (curves, numbers), (words, [column for column in varying if column not in numbers])
            ),
            LogisticRegression(max_iter=1000) if is_class else Ridge(),
        )
        fitted[name] = functools.partial(_predict, model.fit(varying, labels), is_class)
    return fitted


def _predict(model: Pipeline, is_class: bool, table: pd.DataFrame) -> Float[np.ndarray, " rows"]:
    table = table[model.feature_names_in_]
    predictions = model.predict_proba(table)[:, 1] if is_class else model.predict(table)
    return predictions.round(9)  # equal rows must tie
