"""The results as the page shows them. tables/ holds the same figures with all their digits."""

import math

import pandas as pd

from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.evaluation.results import CROP
from fundus_jax.report.verdicts import Verdict
from fundus_jax.report.words import CONTROLS, interval, number, setting_name


def _intervals(
    rows: pd.DataFrame, value: str = "value", prefix: str = "", sign: str = ""
) -> list[str]:
    columns = (rows[prefix + name] for name in (value, "ci_low", "ci_high"))
    return [
        interval(middle, low, high, sign=sign) for middle, low, high in zip(*columns, strict=True)
    ]


def settings_table(test: Verdict) -> pd.DataFrame:
    rows = test.settings
    settings = list(rows.itertuples())
    losses = pd.Series(_intervals(rows, "difference", "loss_", "+"), rows.index)
    columns = {
        HEADLINES[test.task].name: _intervals(rows),
        "Single runs": [
            f"{number(row.worst_run)} to {number(row.best_run)}" if row.runs > 1 else ""
            for row in settings
        ],
        "Minus unmasked": losses.mask(rows.policy == "none", "").tolist(),
        "Strongest control": [
            f"{number(row.gain_reference)}, {CONTROLS[row.gain_against]}" for row in settings
        ],
        "Minus that control": _intervals(rows, "difference", "gain_", "+"),
        "Beats every control": ["yes" if row.beats_controls else "not shown" for row in settings],
        "Disc still visible": [
            "" if math.isnan(share) else f"{share:.0%}" for share in rows.disc_visible
        ],
    }
    table = pd.DataFrame(columns, pd.Index(map(setting_name, settings), name="Setting"))
    if test.controls.empty:
        table = table.drop(
            columns=["Strongest control", "Minus that control", "Beats every control"]
        )
    return table.loc[:, (table != "").any()]


def controls_table(test: Verdict) -> pd.DataFrame:
    """The baselines, and the outline of the unmasked view."""
    controls = test.controls[test.controls.policy == "none"].set_index("mode")
    rows = test.figures[test.figures.policy == "none"].set_index("mode").loc[controls.index]
    columns = {
        HEADLINES[test.task].name: _intervals(rows),
        "Beats chance": ["yes" if low > 0 else "not shown" for low in controls.ci_low],
    }
    return pd.DataFrame(columns, pd.Index([CONTROLS[name] for name in rows.index], name="Control"))


def subgroups_table(rows: pd.DataFrame, task: str) -> pd.DataFrame:
    names = pd.Index(
        [f"{row.by.capitalize()}: {row.group}" for row in rows.itertuples()], name="Group"
    )
    return pd.DataFrame({HEADLINES[task].name: _intervals(rows), "n": rows.n.tolist()}, names)


def sectors_table(sectors: pd.DataFrame) -> pd.DataFrame:
    """In percent. `sectors` holds one task's rows of sectors.csv."""
    table = {}
    for _, rows in sectors[sectors.eye == "both"].groupby(CROP):
        name = setting_name(rows.iloc[0])
        for weights, shares in rows.groupby("weights", sort=False):
            table[name, f"{weights} weights"] = {
                row.sector.capitalize(): interval(
                    100 * row.share, 100 * row.ci_low, 100 * row.ci_high, 1
                )
                for row in shares.itertuples()
            }
        table[name, "visible area"] = {
            row.sector.capitalize(): number(100 * row.area_share, 1) for row in shares.itertuples()
        }
    names = pd.Index([f"{name}: {kind}" for name, kind in table], name="Share of saliency, %")
    return pd.DataFrame(list(table.values()), names)
