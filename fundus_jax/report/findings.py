"""The report's opening sentences. Each is computed from the figures, and claims no more."""

import math
from collections.abc import Iterator

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.report.verdicts import Verdict
from fundus_jax.report.words import CONTROLS, interval, listed, number, percents, setting_name

FRAMING = ("mask_only", "disc_position")
MOSTLY_HIDDEN = 0.05  # of the photographs may still show an edge of the disc
SHOWN = {
    "onh": "With a circle on the disc hidden",
    "periphery": "With only a circle on the disc shown",
}


def sentences(test: Verdict, config: ConfigDict) -> list[str]:
    headline, settings = HEADLINES[test.task], test.settings
    if settings.value.isna().all():
        return [f"The {headline.name} is undefined, as all test cases have the same label."]
    opening = _unmasked(test, config.controls)
    if not config.controls:
        return [opening, "No controls were run, so a shortcut could explain any of these figures."]
    return [opening, *_shortcuts(test.controls), *_crops(settings), *_conclusion(settings, config)]


def _unmasked(test: Verdict, has_controls: bool) -> str:
    headline, rows = HEADLINES[test.task], test.settings.query("policy == 'none'")
    if rows.empty:
        return "The unmasked model is missing."
    whole, cases = rows.iloc[0], "patients" if headline.level == "patient" else "photographs"
    figure = interval(whole.value, whole.ci_low, whole.ci_high)
    sentence = f"Unmasked, the {headline.name} is {figure} on {whole.n} test {cases}."
    if not has_controls:
        return sentence
    if whole.beats_controls:
        return f"{sentence} That beats every control."
    return f"{sentence} That is not shown to beat {CONTROLS[whole.unbeaten]}."


def _shortcuts(controls: pd.DataFrame) -> Iterator[str]:
    best = controls[controls.ci_low > 0].groupby("mode").value.max().sort_values(ascending=False)

    def figures(values: pd.Series) -> str:
        return listed(
            f"{'up to ' * (name == 'mask_only')}{number(value)} from {CONTROLS[str(name)]}"
            for name, value in values.items()
        )

    is_framing = best.index.isin(FRAMING)
    if is_framing.any():
        yield (
            "Framing is a shortcut in these data: how a photograph was framed gives its label "
            f"away. Controls that see no retina reach {figures(best[is_framing])}."
        )
    if not is_framing.all():
        yield f"Without any pixel, a simple model reaches {figures(best[~is_framing])}."


def _crops(settings: pd.DataFrame) -> Iterator[str]:
    for policy, shown in SHOWN.items():
        rows = settings[settings.policy == policy]
        won, lost = rows[rows.beats_controls], rows[~rows.beats_controls]
        clauses = [f"beats every control at {percents(won.diameter)}"] if len(won) else []
        clauses += [
            f"is not shown to beat {CONTROLS[str(control)]} at {percents(part.diameter)}"
            for control, part in lost.groupby("unbeaten", sort=False)
        ]
        if clauses:
            yield f"{shown}, the model {'; it '.join(clauses)}."
    for row in settings[settings.region != ""].itertuples():
        if row.beats_controls:
            yield f"{setting_name(row)}: the model beats every control."
        else:
            yield f"{setting_name(row)}: the model is not shown to beat {CONTROLS[row.unbeaten]}."


def _conclusion(settings: pd.DataFrame, config: ConfigDict) -> Iterator[str]:
    onh = settings[settings.policy == "onh"]
    hidden = onh[onh.disc_visible <= MOSTLY_HIDDEN]
    won = hidden.diameter[hidden.beats_controls]
    if onh.empty:
        return
    if hidden.empty:
        yield "No crop is known to hide the whole disc, so nothing follows for what lies beyond it."
    elif won.empty:
        yield (
            "So this study shows no evidence beyond the disc. "
            "That does not prove that there is none: more test patients might show some."
        )
    elif config.protocol == "paper":
        yield (
            "Under the paper protocol, hidden pixels are smeared into view, and no control sees "
            "that. Run the sealed protocol before you conclude that evidence lies beyond the disc."
        )
    else:
        share = math.floor(100 * (1 - hidden.disc_visible[won.index].max()))
        most = "all" if share == 100 else f"at least {share}% of the"
        yield (
            f"At {percents(won)} the whole disc is hidden in {most} test photographs, so there is "
            "evidence beyond the disc that no single control explains."
        )
