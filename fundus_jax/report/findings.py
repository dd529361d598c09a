"""The answer in a clinician's words. Each sentence follows from the figures."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from fundus_jax.evaluation.results import Results
from fundus_jax.evaluation.scores import MODELS
from fundus_jax.evaluation.visibility import MOSTLY_HIDDEN
from fundus_jax.report.words import interval, listed, number, percents, setting_name, shortcut_name
from fundus_jax.spec.study import Study
from fundus_jax.spec.tasks import Task

BEYOND = {
    "evidence": "Yes: there is evidence beyond the disc.",
    "confounded": "Not shown: the model finds something beyond the disc, but the camera or the "
    "picture's quality could explain it.",
    "inconclusive": (
        "Not known: this study shows no evidence beyond the disc, and does not rule it out."
    ),
}
AT_ALL = {
    "evidence": "Yes: the model tells more than all measured shortcuts together.",
    "confounded": (
        "Not shown: the camera or the picture's quality could explain what the model finds."
    ),
    "inconclusive": "Not known: the model is not shown to tell more than the shortcuts.",
}
SHOWN = {
    "onh": "With a circle on the disc hidden",
    "periphery": "With only a circle on the disc shown",
}


class Finding(NamedTuple):
    task: Task
    dataset: str
    verdict: str
    question: str
    answer: str
    figure: str
    patients: str
    caveat: str
    details: list[str]


def best_models(results: Results) -> dict[str, str]:
    unmasked = results.table("verdicts").query("policy == 'none'")
    ranked = pd.concat([results.table("selection"), unmasked]).drop_duplicates("task")
    return dict(zip(ranked.task, ranked.model, strict=True))


def findings(study: Study, results: Results) -> list[Finding]:
    """For each task and test set."""
    tasks, best = {task.name: task for task in study.tasks}, best_models(results)
    shortcuts, metrics = results.table("shortcuts"), results.metrics
    tested = results.predictions.query("split == 'test'")
    labels = tested[tested["mode"].isin(MODELS)].groupby(["task", "dataset", "patient"]).label.max()
    found = []
    for (name, dataset), rows in results.table("verdicts").groupby(["task", "dataset"], sort=False):
        task = tasks[name]
        plain = metrics[(metrics.task == name) & (metrics.dataset == dataset)]
        plain = plain[(plain.level == study.level_of(task)) & (plain.metric == task.metric)]
        alone = shortcuts[(shortcuts.task == name) & (shortcuts.dataset == dataset)].set_index(
            "shortcut"
        )
        whole = rows[rows.model == best.get(name)]
        hidden = rows[rows.disc_hidden >= MOSTLY_HIDDEN]
        main = _deciding(next(one for one in (hidden, whole, rows) if len(one)))
        where = "beyond the optic disc" if len(hidden) else "in the retina"
        is_leaky = main.verdict == "confounded" and main.why
        details = [
            *_whole(whole, plain, task, study),
            *_crops(rows),
            *_shortcuts(alone, task),
            *_unadjusted(alone),
        ]
        if hidden.empty and (rows.policy == "onh").any():
            details.append(
                "No circle is known to hide the disc, so nothing follows for what lies beyond it."
            )
        found.append(
            Finding(
                task,
                dataset,
                main.verdict,
                f"{task.title}, tested on {dataset}: does it show {where}?",
                f"Not shown: {main.why}."
                if is_leaky
                else (BEYOND if len(hidden) else AT_ALL)[main.verdict],
                _figure(main, task),
                _patients(labels[name, dataset], task),
                _caveat(study, results, alone, task),
                details,
            )
        )
    return found


def _deciding(rows: pd.DataFrame) -> Any:
    """The widest circle with the strongest verdict, or if none has one, the narrowest."""
    for verdict in ("evidence", "confounded"):
        if len(chosen := rows[rows.verdict == verdict]):
            return chosen.sort_values("diameter").iloc[-1]
    return rows.sort_values("diameter").iloc[0]


def _name(task: Task) -> str:
    return "AUC" if task.is_class else "correlation"


def _figure(row: Any, task: Task) -> str:
    if math.isnan(row.adjusted):
        return f"There is no adjusted figure: {row.why}."
    lead = "The"
    if row.policy == "onh":
        lead = (
            f"With the disc hidden by a circle {row.disc_diameters:.1f} discs wide "
            f"({row.degrees:.0f}°), the"
        )
    elif row.policy != "none":
        lead = f"{setting_name(row)}: the"
    sentence = (
        f"{lead} {_name(task)} at equal shortcuts is {number(row.adjusted)} (95% interval "
        f"{number(row.ci_low)} to {number(row.ci_high)}), where guessing gives {task.no_skill:g}."
    )
    if row.verdict == "inconclusive" and row.why:
        return f"{sentence} The interval is so wide because {row.why}."
    if row.verdict == "inconclusive":
        sentence += f" It could be as high as {number(row.ci_high)}"
        is_more = not math.isnan(row.patients_needed)
        sentence += (
            f"; about {row.patients_needed:,.0f} test patients would tell." if is_more else "."
        )
    return sentence


def _patients(labels: pd.Series, task: Task) -> str:
    if not task.is_class:
        return f"{len(labels):,} patients were tested."
    cases = int(labels.sum())
    return f"Of the patients tested, {cases:,} have {task.noun} and {len(labels) - cases:,} do not."


def _caveat(study: Study, results: Results, alone: pd.DataFrame, task: Task) -> str:
    own = results.own_photos
    if results.is_synthetic:
        return (
            "These results are for synthetic eyes and demo-sized models, and say nothing about "
            "real ones."
        )
    if own.patient.equals(own.image):
        return (
            "The table has no patient column. If one person has several photographs, they can lie "
            "in both training and test, and every figure is then too good."
        )
    if len(results.table("missing")):
        return "This study is incomplete: some of its models are missing."
    if any(member.is_demo_sized for member in study.members):
        return "These are demo-sized models, which can miss evidence that a full study would find."
    together = alone.loc["all"]
    worth = "" if study.members else "This holds only if the model never saw these patients. "
    if together.ci_low > task.no_skill:
        worth += (
            f"Shortcuts alone reach {'an' if task.is_class else 'a'} {_name(task)} of "
            f"{number(together.value)}. "
        )
    return worth + (
        "Only measured shortcuts were adjusted for: one that nothing here tracks would pass "
        "as evidence."
    )


def _whole(whole: pd.DataFrame, plain: pd.DataFrame, task: Task, study: Study) -> Iterator[str]:
    if whole.empty:
        yield "The unmasked model is missing."
        return
    row, figure = whole.iloc[0], plain.set_index("model").loc[whole.model.iloc[0]]
    cases = "patients" if study.level_of(task) == "patient" else "photographs"
    adjusted = (
        ""
        if math.isnan(row.adjusted)
        else (
            f" At equal shortcuts, the {_name(task)} is "
            f"{interval(row.adjusted, row.ci_low, row.ci_high)}."
        )
    )
    yield (
        f"With nothing hidden, the {'AUC' if task.is_class else 'R²'} is "
        f"{interval(figure.value, figure.ci_low, figure.ci_high)} on {figure.n} test {cases}."
        f"{adjusted} The verdict is: {row.verdict}."
    )


def _crops(rows: pd.DataFrame) -> Iterator[str]:
    for policy, shown in SHOWN.items():
        verdicts = rows[rows.policy == policy].groupby("verdict", sort=False).diameter
        if clauses := [f"{verdict} at {percents(sizes)}" for verdict, sizes in verdicts]:
            yield f"{shown}, the verdict is {'; '.join(clauses)} of the frame's width."
    if len(regions := rows[rows.region != ""]):
        names = [setting_name(row) for row in regions[regions.verdict == "evidence"].itertuples()]
        yield (
            f"Of {len(regions)} sectors and rings, these hold evidence: "
            f"{'; '.join(names) or 'none'}."
        )


def _shortcuts(alone: pd.DataFrame, task: Task) -> Iterator[str]:
    telling = alone[alone.ci_low > task.no_skill].drop("all", errors="ignore")
    if len(telling := telling.value.sort_values(ascending=False)):
        figures = listed(
            f"{number(value)} from {shortcut_name(name)}" for name, value in telling.items()
        )
        yield f"Without the network, a simple model reaches {figures}."
    if "disc_position" in telling.index:  # not the outline, which a lesion on the rim can move
        yield (
            "Framing is a shortcut in these data: how a photograph was framed gives its label away."
        )


def _unadjusted(alone: pd.DataFrame) -> Iterator[str]:
    if len(absent := alone.index[alone.status != "measured"].drop("all", errors="ignore")):
        yield (
            "Not adjusted for, as they are absent, constant or known for too few patients: "
            f"{listed(map(shortcut_name, absent))}."
        )


def reconciled(found: list[Finding]) -> str:
    """A sentence if one task's test sets disagree."""
    if len({finding.verdict for finding in found}) < 2:
        return ""
    verdicts = listed(f"{finding.verdict} on {finding.dataset}" for finding in found)
    supported = [finding.dataset for finding in found if finding.verdict == "evidence"]
    if not supported:
        return f"The test sets differ ({verdicts}), but none supports a claim."
    return (
        f"The test sets disagree ({verdicts}), so claim it for {listed(supported)} alone: the "
        "others do not confirm it, for too few patients or because the model does not carry over."
    )
