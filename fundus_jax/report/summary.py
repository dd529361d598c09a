"""What the terminal shows of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Headline(NamedTuple):
    level: str
    metric: str
    title: str
    no_skill: float


HEADLINES = {
    "glaucoma": Headline("patient", "auc", "Glaucoma, patient AUC", 0.5),
    "vcdr": Headline("image", "r2", "VCDR, image R²", 0.0),
}


def headline_rows(metrics: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """For each task and data set, the rows of metrics.csv that hold the paper's main metric."""
    return {
        (task, dataset): rows[
            (rows.level == HEADLINES[task].level) & (rows.metric == HEADLINES[task].metric)
        ]
        for (task, dataset), rows in metrics.groupby(["task", "dataset"], sort=False)
    }


def cohort(kept: pd.DataFrame, rows: int) -> str:
    counts = {split: (kept.split == split).sum() for split in ("train", "validation", "test")}
    parts = ", ".join(f"{split} {count}" for split, count in counts.items() if count)
    lines = [
        f"{kept.dataset.iloc[0]}: kept {len(kept)} of {rows} photographs, "
        f"from {kept.patient.nunique()} patients: {parts}."
    ]
    if len(kept) < rows:
        lines.append(f"Excluded {rows - len(kept)}; photos.csv gives the reasons.")
    if kept.patient.equals(kept.image):
        lines.append("There is no patient column, so each photograph counts as one patient.")
    if copies := kept.copy_of.count():
        lines.append(f"{copies} photographs are copies of another, and in the same split as it.")
    for note, count in kept.note[kept.note != ""].value_counts().items():
        lines.append(f"photos.csv notes of {count} rows: {note}.")
    return "\n".join(lines)


def results(metrics: pd.DataFrame) -> str:
    blocks = []
    for (task, dataset), rows in headline_rows(metrics).items():
        cells = rows.assign(
            cell=[
                f"{row.value:.3f} [{row.ci_low:.3f}, {row.ci_high:.3f}]"
                for row in rows.itertuples()
            ]
        )
        table = cells.pivot(index=["policy", "diameter"], columns="mode", values="cell").fillna("")
        table = table[rows["mode"].drop_duplicates().sort_values(ascending=False)].reset_index()
        title = (
            f"{HEADLINES[task].title} [95% interval] "
            f"on the test split of {dataset}, n = {rows.n.iloc[0]}"
        )
        blocks.append(
            f"\n{title}\n{table.to_string(index=False, formatters={'diameter': '{:g}%'.format})}"
        )
    return "\n".join(blocks)


def closing(files: Sequence[Path], is_synthetic: bool) -> str:
    lines = ["", "Output:", *(f"  {file}" for file in files)]
    if is_synthetic:
        lines.append("These results are for synthetic eyes, and say nothing about real ones.")
    return "\n".join(lines)
