"""Christopher's Tables 3 to 5, and the sentences that open the report."""

import pandas as pd

from fundus_jax.evaluation.clinical import SPECIFICITIES
from fundus_jax.evaluation.results import Results
from fundus_jax.report.words import CONTROLS, chance, interval, listed, number


def best_model(run: Results) -> str:
    return run.table("selection").model.iloc[0]


def _cells(figures: pd.DataFrame, index: str, digits: int = 3) -> pd.DataFrame:
    """A column for each metric."""
    cells = [interval(row.value, row.ci_low, row.ci_high, digits) for row in figures.itertuples()]
    table = figures.assign(cell=cells).pivot(index=index, columns="metric", values="cell")
    return table.loc[figures[index].unique()]


def _against(run: Results, dataset: str, model: str) -> pd.DataFrame:
    """Each other model's difference from this one, and its test."""
    pairs = run.table("comparisons")
    pairs = pairs[(pairs.dataset == dataset) & (pairs.level == "image")]
    first, second = pairs[pairs.model == model], pairs[pairs.against == model]
    turned = first.assign(model=first.against, difference=-first.difference)
    return pd.concat([turned, second]).set_index("model")


def auc_tables(run: Results) -> dict[str, pd.DataFrame]:
    """Table 3, for each data set."""
    tables, best = {}, best_model(run)
    for dataset, rows in run.metrics[run.metrics.level == "image"].groupby("dataset", sort=False):
        cells, tests = _cells(rows, "model"), _against(run, dataset, best)
        columns = {"AUC [95% interval]": cells.auc, "Clustered SE": cells.auc_se_clustered}
        if "auc_fold_mean" in cells:
            columns["Over folds"] = cells.auc_fold_mean + " ± " + cells.auc_fold_sd
        if len(tests):
            columns["Against the best"] = pd.Series(
                {
                    row.Index: f"{number(row.difference, 3, '+')}, {chance(row.p_holm)}"
                    for row in tests.itertuples()
                }
            )
        tables[dataset] = pd.DataFrame(columns, cells.index.rename("Model")).fillna("")
    return tables


def sentences(run: Results) -> list[str]:
    best, dataset = best_model(run), run.metrics.dataset.iloc[0]
    aucs = run.metrics.query("dataset == @dataset and level == 'image' and metric == 'auc'")
    auc, tests = aucs.set_index("model").loc[best], _against(run, dataset, best)
    lines = [
        f"{best} was best on the validation photographs. On {auc.n} test photographs its AUC is "
        f"{interval(auc.value, auc.ci_low, auc.ci_high)}."
    ]
    differs = tests.p_holm < 0.05
    for words, chosen in {
        "It beats": differs & (tests.difference < 0),
        "It is beaten by": differs & (tests.difference > 0),
        "It is not shown to differ from": ~differs,
    }.items():
        if chosen.any():
            lines.append(f"{words} {listed(tests.index[chosen])}.")
    shortcuts = run.table("controls").query("ci_low > 0.5").sort_values("value", ascending=False)
    if len(shortcuts):
        reached = listed(
            f"{number(row.value)} from {CONTROLS[row.model]}" for row in shortcuts.itertuples()
        )
        lines.append(
            f"A simple model that sees no retina reaches {reached}. "
            "A network may owe that much of its AUC to the same shortcut."
        )
    return lines


def _of_best(run: Results, name: str, by: str) -> pd.DataFrame:
    rows = run.table(name)
    return rows[(rows.model == best_model(run)) & (rows.by == by)]


def severity_tables(run: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tables 4 and 5."""
    metrics = run.metrics[run.metrics.dataset == run.metrics.dataset.iloc[0]]
    overall = metrics[(metrics.model == best_model(run)) & (metrics.level == "image")]
    rows = pd.concat([overall.assign(group="any"), _of_best(run, "subgroups", "severity")])
    cells = _cells(rows, "group", 2).rename_axis(index="Glaucoma", columns=None)
    accuracy = {"auc": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
    points = {
        f"sensitivity_at_{share}": f"Sensitivity at {share}% specificity" for share in SPECIFICITIES
    }
    first, second = (cells[list(titles)].rename(columns=titles) for titles in (accuracy, points))
    return first, second


def group_tables(run: Results, by: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The best model's AUC in each group, and the tests of their differences."""
    rows = _of_best(run, "subgroups", by).query("metric == 'auc'")
    aucs = _cells(rows, "group").set_axis(["AUC"], axis=1).rename_axis(by)
    pairs = list(_of_best(run, "subgroup_comparisons", by).itertuples())
    tests = pd.DataFrame(
        [
            (interval(row.difference, row.ci_low, row.ci_high, 3, "+"), chance(row.p_holm))
            for row in pairs
        ],
        pd.Index([f"{row.group} minus {row.against}" for row in pairs], name="Pair"),
        ["Difference in AUC", "Adjusted test"],
    )
    return aucs.assign(Photographs=rows.n.tolist()), tests
