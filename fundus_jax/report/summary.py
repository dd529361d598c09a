"""What the terminal shows of a run."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fundus_jax.errors import first_few
from fundus_jax.evaluation.results import Results
from fundus_jax.evaluation.scores import MODELS
from fundus_jax.report.findings import findings
from fundus_jax.report.words import intervals, setting_name
from fundus_jax.spec.study import Study


def cohort(kept: pd.DataFrame, rows: int) -> str:
    counts = {split: (kept.split == split).sum() for split in ("train", "validation", "test")}
    parts = ", ".join(f"{split} {count}" for split, count in counts.items() if count)
    if (folds := kept.fold.nunique()) > 1:
        parts = f"{folds} folds, the first with {parts}"
    lines = [
        f"{kept.dataset.iloc[0]}: kept {len(kept)} of {rows} photographs, "
        f"from {kept.patient.nunique()} patients: {parts}."
    ]
    if len(kept) < rows:
        lines.append(f"Excluded {rows - len(kept)}; photos.csv gives the reasons.")
    if kept.patient.equals(kept.image):
        lines.append("There is no patient column, so each photograph counts as one patient.")
    if copies := kept.copy_of.count():
        lines.append(f"Copies of another photograph: {copies}. Each lies in its original's split.")
    for note, count in kept.note[kept.note != ""].str.split("; ").explode().value_counts().items():
        lines.append(f"photos.csv notes of {count} rows: {note}.")
    return "\n".join(lines)


def results(study: Study, run: Results) -> str:
    blocks, metrics, verdicts = [], run.metrics, run.table("verdicts")
    for finding in findings(study, run):
        task, level = finding.task, study.level_of(finding.task)
        rows = metrics[(metrics.task == task.name) & (metrics.dataset == finding.dataset)]
        rows = rows[
            (rows.level == level) & (rows.metric == task.metric) & rows["mode"].isin(MODELS)
        ]
        own = verdicts[(verdicts.task == task.name) & (verdicts.dataset == finding.dataset)]
        own = own.set_index("model").loc[rows.model]
        names = [setting_name(row) for row in rows.itertuples()]
        table = pd.DataFrame(
            {
                f"{level} {'AUC' if task.is_class else 'R²'} [95% interval]": intervals(
                    rows, digits=3
                ),
                "at equal shortcuts": intervals(own, "adjusted"),
                "verdict": own.verdict.tolist(),
            },
            names if len(set(names)) == len(names) else rows.model.tolist(),
        )
        sentences = [f"{finding.answer} {finding.figure} {finding.patients}", *finding.details]
        blocks += [
            f"\n{finding.question}",
            table.to_string(),
            "",
            *(textwrap.fill(line, 100) for line in [*sentences, finding.caveat]),
        ]
    return "\n".join(blocks)


def scores(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> str:
    """Of the command `score`. As in the paper, each model is set against the best."""
    blocks, headlines = [], metrics[metrics.metric.isin(["auc", "r2"])]
    for (task, dataset), rows in (sets := headlines.groupby(["task", "dataset"], sort=False)):
        table = rows.assign(cell=intervals(rows, digits=3)).pivot(
            index="model", columns="level", values="cell"
        )
        by_image = rows[rows.level == "image"].set_index("model").value
        table = table.loc[by_image.sort_values(ascending=False, kind="stable").index]
        name = "AUC" if rows.metric.iloc[0] == "auc" else "R²"
        table = table.rename_axis(index=None, columns=None).add_suffix(f" {name} [95% interval]")
        pairs = comparisons[(comparisons.task == task) & (comparisons.dataset == dataset)]
        if len(pairs := pairs[pairs.level == "image"]):
            best = table.index[0]
            p_values = {
                row.against if row.model == best else row.model: f"{row.p_holm:.3g}"
                for row in pairs.itertuples()
                if best in (row.model, row.against)
            }
            table["adjusted P against the best"] = pd.Series(p_values)
        blocks += [f"{task} on {dataset}"] * (len(sets) > 1) + [table.fillna("").to_string(), ""]
    return "\n".join(blocks)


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
