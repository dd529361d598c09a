"""For each test set, all that is known of each setting, and whether it beats its controls."""

import dataclasses

import pandas as pd

from fundus_jax.evaluation.headlines import headline_rows
from fundus_jax.evaluation.results import CROP, Results


@dataclasses.dataclass(frozen=True)
class Verdict:
    task: str
    dataset: str
    figures: pd.DataFrame  # the main metric's rows of metrics.csv
    settings: pd.DataFrame  # those of the retrained models, with the columns that `_settings` adds
    controls: pd.DataFrame  # each control against chance, as in comparisons.csv


def verdicts(run: Results) -> list[Verdict]:
    tables = [run.table(name) for name in ("comparisons", "seeds", "disc_visible")]
    found = []
    for (task, dataset), figures in headline_rows(run.metrics).items():
        pairs, seeds, visible = (
            one[(one.task == task) & (one.dataset == dataset)] for one in tables
        )
        is_model = pairs["mode"] == "retrain"
        settings = _settings(figures, pairs[is_model], seeds, visible)
        found.append(Verdict(task, dataset, figures, settings, pairs[~is_model]))
    return found


def _settings(
    figures: pd.DataFrame, pairs: pd.DataFrame, seeds: pd.DataFrame, visible: pd.DataFrame
) -> pd.DataFrame:
    pairs, difference = pairs.set_index(CROP), ["difference", "ci_low", "ci_high"]
    controls = pairs[pairs.against != "unmasked"]
    # Of the controls that a setting does not beat, chance says most, and then the strongest.
    ranked = controls.assign(is_chance=controls.against == "no_skill")
    ranked = ranked.sort_values(["is_chance", "reference"], ascending=False, kind="stable")
    unbeaten = ranked[~(ranked.ci_low > 0)].against.groupby(CROP).first()
    settings = figures[figures["mode"] == "retrain"].set_index(CROP)
    settings = settings.join(
        [
            pairs.loc[pairs.against == "unmasked", difference].add_prefix("loss_"),
            controls.loc[controls.strongest, ["against", "reference", *difference]].add_prefix(
                "gain_"
            ),
            seeds.groupby(CROP).value.agg(runs="size", worst_run="min", best_run="max"),
        ]
    ).assign(unbeaten=unbeaten)
    settings = settings.reset_index().sort_values(CROP, kind="stable")
    shares = settings.diameter.map(dict(zip(visible.diameter, visible.share, strict=True)))
    return settings.assign(
        beats_controls=settings.unbeaten.isna(),
        disc_visible=shares.where(settings.policy == "onh").astype(float),
    )
