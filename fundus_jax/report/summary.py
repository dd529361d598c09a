"""What the terminal shows of a run."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fundus_jax.errors import first_few
from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.evaluation.results import Results
from fundus_jax.report import findings
from fundus_jax.report.transfer.tables import auc_tables, sentences
from fundus_jax.report.verdicts import verdicts
from fundus_jax.report.words import interval, setting_name


def cohort(kept: pd.DataFrame, rows: int) -> str:
    counts = {split: (kept.split == split).sum() for split in ("train", "validation", "test")}
    parts = ", ".join(f"{split} {count}" for split, count in counts.items() if count)
    if "fold" in kept:
        parts = f"{kept.fold.nunique()} folds"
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


def results(run: Results) -> str:
    blocks = []
    for test in verdicts(run):
        rows = test.figures[test.figures["mode"].isin(["retrain", "occlusion", "mask_only"])]
        cells = rows.assign(
            setting=[setting_name(row) for row in rows.itertuples()],
            cell=[interval(row.value, row.ci_low, row.ci_high, 3) for row in rows.itertuples()],
        )
        table = cells.pivot(index="setting", columns="mode", values="cell")
        table = table.loc[cells.setting.unique(), sorted(table.columns, reverse=True)].fillna("")
        blocks += [
            f"\n{HEADLINES[test.task].title} [95% interval] "
            f"on the test split of {test.dataset}, n = {rows.n.iloc[0]}",
            table.rename_axis(index=None, columns=None).to_string(),
            "",
            *(textwrap.fill(line, 100) for line in findings.sentences(test, run.config)),
        ]
    return "\n".join(blocks)


def architectures(run: Results) -> str:
    blocks = [
        f"\nGlaucoma on {dataset}, by photograph\n{table.to_string()}"
        for dataset, table in auc_tables(run).items()
    ]
    return "\n".join([*blocks, "", *(textwrap.fill(line, 100) for line in sentences(run))])


def scores(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> str:
    """Of the command `score`. As in the paper, each model is set against the best."""
    aucs = metrics[metrics.metric == "auc"]
    cells = [interval(row.value, row.ci_low, row.ci_high, 3) for row in aucs.itertuples()]
    table = aucs.assign(cell=cells).pivot(index="model", columns="level", values="cell")
    by_image = aucs[aucs.level == "image"].set_index("model").value
    table = table.loc[by_image.sort_values(ascending=False, kind="stable").index]
    table = table.rename_axis(index=None, columns=None).add_suffix(" AUC [95% interval]")
    if len(pairs := comparisons[comparisons.level == "image"]):
        best = table.index[0]
        p_values = {
            row.against if row.model == best else row.model: f"{row.p_holm:.3g}"
            for row in pairs.itertuples()
            if best in (row.model, row.against)
        }
        table["adjusted P against the best"] = pd.Series(p_values)
    return table.fillna("").to_string() + "\n"


def missing(table: pd.DataFrame, planned: int) -> str:
    kinds = (f"{status}: {first_few(rows.model)}" for status, rows in table.groupby("status"))
    return textwrap.fill(
        f"Incomplete: {len(table)} of {planned} models enter no result ({'; '.join(kinds)}).",
        100,
        break_on_hyphens=False,
    )


def closing(files: Sequence[Path], is_synthetic: bool) -> str:
    lines = ["", "Output:", *(f"  {file}" for file in files)]
    if is_synthetic:
        lines.append("These results are for synthetic eyes, and say nothing about real ones.")
    return "\n".join(lines)
