"""Paired tests: each setting against the unmasked model, and against each of its controls."""

import numpy as np
import pandas as pd

from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.evaluation.metrics import SETTING, Cases, by_test_set
from fundus_jax.evaluation.results import CROP
from fundus_jax.stats import paired
from fundus_jax.stats.bootstrap import Resampled

SIDES = ("first", "second")
COLUMNS = [
    *("task", "dataset", *SETTING, "against", "level", "metric", "value", "reference"),
    *paired.Difference._fields,
    *("comparisons", "strongest"),
]


def comparison_table(predictions: pd.DataFrame, resamples: int, seed: int) -> pd.DataFrame:
    tables = [
        _compare(Cases.of(rows, HEADLINES[task].level), resamples, seed).assign(dataset=dataset)
        for task, dataset, rows in by_test_set(predictions)
    ]
    return pd.concat(tables, ignore_index=True)[COLUMNS]


def _families(settings: pd.DataFrame) -> list[pd.DataFrame]:
    """Pairs of rows, `first` and `second`. Each family shares one 5% chance of a false finding."""
    no_skill = {"second": len(settings), "against": "no_skill"}
    settings = settings.assign(first=range(len(settings)))
    models = settings[settings["mode"] == "retrain"]
    controls = settings[~settings["mode"].isin(["retrain", "occlusion"])]
    rivals = controls.rename(columns={"first": "second", "mode": "against"})
    is_outline = rivals.against == "mask_only"
    against_controls = [
        models.assign(**no_skill),
        models.merge(rivals[is_outline], on=CROP),
        models.merge(rivals.loc[~is_outline, ["second", "against"]], how="cross"),
    ]
    is_masked = models.policy != "none"
    unmasked = pd.DataFrame({"second": models["first"][~is_masked], "against": "unmasked"})
    return [
        models[is_masked].merge(unmasked, how="cross"),
        pd.concat(against_controls, ignore_index=True),
        controls.assign(**no_skill),
    ]


def _compare(cases: Cases, resamples: int, seed: int) -> pd.DataFrame:
    headline = HEADLINES[cases.task]
    value, draws = cases.resampled(resamples, seed)[headline.metric]
    value = np.append(value, headline.no_skill)
    draws = np.vstack([draws, np.full(resamples, headline.no_skill)])
    chance_error = 0.0
    if headline.metric == "auc":
        chance_error = paired.chance_auc_error(*map(cases.labels.tolist().count, (1, 0)))

    tables = []
    for pairs in _families(cases.settings):
        if pairs.empty:
            continue
        first, second = (Resampled(value[pairs[side]], draws[pairs[side]]) for side in SIDES)
        # A setting must beat all of its controls, so more of them cannot raise a false finding.
        comparisons = pairs["first"].nunique()
        least_error = np.where(pairs.against == "no_skill", chance_error, 0.0)
        differences = paired.paired_differences(
            first, second, cases.patients.nunique(), comparisons, least_error
        )
        pairs = pairs.assign(
            value=first.value,
            reference=second.value,
            comparisons=comparisons,
            **differences._asdict(),
        )
        rank = pairs.reference.fillna(0).groupby(pairs["first"]).rank("first", ascending=False)
        is_control = (pairs.against != "unmasked") & (pairs["mode"] == "retrain")
        tables.append(pairs.assign(strongest=is_control & (rank == 1)))
    table = pd.concat(tables).sort_values("first", kind="stable")
    return table.assign(task=cases.task, level=headline.level, metric=headline.metric)
