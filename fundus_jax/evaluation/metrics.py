"""From predictions.csv to metrics.csv."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fundus_jax.stats import kernels
from fundus_jax.stats.bootstrap import bootstrap

SETTING = ["policy", "diameter", "mode"]
COLUMNS = ["task", "dataset", *SETTING, "level", "metric", "value", "ci_low", "ci_high", "n"]


def read_results(path: Path) -> pd.DataFrame:
    """Reads predictions.csv or metrics.csv."""
    names = dict.fromkeys(["dataset", "image", "patient"], str)  # patient 007 is not patient 7
    return pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])


def metrics_table(predictions: pd.DataFrame, resamples: int, seed: int) -> pd.DataFrame:
    """Figures on the test split. A setting's runs are averaged for each photograph first."""
    tables = []
    for (task, dataset), rows in predictions[predictions.split == "test"].groupby(
        ["task", "dataset"], sort=False
    ):
        kernel = kernels.classification if task == "glaucoma" else kernels.regression
        for level, cases in _levels(rows, by_patient=task == "glaucoma"):
            labels = cases.index.get_level_values("label").to_numpy(float)
            patients, _ = pd.factorize(cases.index.get_level_values("patient"))
            settings = cases.columns.to_frame(index=False).assign(
                task=task, dataset=dataset, level=level, n=len(cases)
            )
            estimates = bootstrap(kernel, labels, cases.to_numpy().T, patients, resamples, seed)
            tables += [
                settings.assign(metric=metric, **estimate._asdict())
                for metric, estimate in estimates.items()
            ]
    return pd.concat(tables, ignore_index=True)[COLUMNS]


def _levels(rows: pd.DataFrame, by_patient: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """Tables with a row for each case and a column for each setting."""
    images = rows.pivot_table("prediction", ["patient", "image", "label"], SETTING, "mean")
    if by_patient:
        # One affected eye makes a patient a case, and one suspicious photograph refers them.
        labels = rows.groupby("patient").label.max()
        yield "patient", images.groupby("patient").max().set_index(labels, append=True)
    yield "image", images
