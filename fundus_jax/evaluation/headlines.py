"""The paper's main metric for each task."""

from typing import NamedTuple

import pandas as pd


class Headline(NamedTuple):
    level: str
    metric: str
    task: str  # for people
    name: str
    no_skill: float

    @property
    def title(self) -> str:
        return f"{self.task}, {self.name}"


HEADLINES = {
    "glaucoma": Headline("patient", "auc", "Glaucoma", "patient AUC", 0.5),
    "vcdr": Headline("image", "r2", "VCDR", "image R²", 0.0),
}


def headline_rows(metrics: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """For each task and data set, the rows of metrics.csv that hold its main metric."""
    return {
        (task, dataset): rows[
            (rows.level == HEADLINES[task].level) & (rows.metric == HEADLINES[task].metric)
        ]
        for (task, dataset), rows in metrics.groupby(["task", "dataset"], sort=False)
    }
