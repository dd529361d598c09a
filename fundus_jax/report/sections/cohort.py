"""Who is in the study: the flow of photographs, and the papers' tables of their cohorts."""

import textwrap
from collections.abc import Iterator

import matplotlib.figure
import pandas as pd
import scipy.stats

from fundus_jax.anatomy.grader import GRADABLE
from fundus_jax.report.blocks import Blocks, Figure, Heading, Report, Table, Text
from fundus_jax.report.words import chance, kinds_of_reason, number
from fundus_jax.spec.tasks import Task
from fundus_jax.tables import people, privacy
from fundus_jax.tables.columns import GROUP

NONE = "none"  # an empty group, which is not withheld
SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}


def blocks(report: Report) -> Blocks:
    study, photos, own = report.study, report.results.photos, report.own.photos
    flow = flow_table(photos)
    yield Heading("Photographs and patients")
    yield Figure(
        "flow", lambda: _flow_figure(flow[report.own.name], report), "The flow of photographs"
    )
    yield Table(flow, "flow")
    if study.splits.folds > 1:
        yield Text(
            f"Training, validation and test are those of the first of {study.splits.folds} folds.",
            "note",
        )
    if copies := (own.copy_of != "").sum():
        yield Text(
            f"Copies among the kept photographs: {copies}. Each lies in its original's split.",
            "note",
        )
    for task in study.tasks:
        yield Heading(task.title, 3)
        if task.is_class:
            yield Table(by_label(own, task, study.grades_severity), task.file("cohort"))
            yield Table(exclusions(photos, task), task.file("exclusions"))
        yield Table(by_split(photos[photos.status == "kept"], task), f"cohort_{task.slug}")


def _fates(photos: pd.DataFrame) -> pd.Series:
    reasons = kinds_of_reason(photos.reason)
    return ("Excluded: " + reasons).where(photos.status == "excluded", photos.split.map(SPLITS))


def flow_table(photos: pd.DataFrame) -> pd.DataFrame:
    """A column for each data set."""
    counts = pd.crosstab(_fates(photos), photos.dataset)[photos.dataset.unique()]
    excluded = [fate for fate in counts.index if fate not in SPLITS.values()]
    used = [fate for fate in SPLITS.values() if fate in counts.index]
    table = counts.reindex(["Listed", *excluded, *used], fill_value=0)
    table.loc["Listed"] = counts.sum()
    return table.rename_axis(index="Photographs", columns=None)


def exclusions(photos: pd.DataFrame, task: Task) -> pd.DataFrame:
    """If one class loses more photographs than the other, the rest may not stand for it."""
    labels = photos[task.label].map(dict(enumerate(task.classes))).fillna("no label")
    if photos.dataset.nunique() > 1:
        labels = photos.dataset + ": " + labels
    counts = pd.crosstab(_fates(photos).where(photos.status == "excluded", "Kept"), labels)
    shares = (counts / counts.sum()).map(" ({:.0%})".format)
    return (counts.astype(str) + shares).rename_axis(index="Photographs by label", columns=None)


def _flow_figure(counts: pd.Series, report: Report) -> matplotlib.figure.Figure:
    excluded = counts[counts.index.str.startswith("Excluded") & (counts > 0)]
    reasons = [textwrap.fill(f"{count} {str(fate)[10:]}", 60) for fate, count in excluded.items()]
    lost = "\n".join([f"{excluded.sum()} excluded", *reasons])
    tested = next(scores for scores in report.scores if scores.dataset == report.own.name).rows
    height = 0.5 + 0.15 * lost.count("\n")
    figure = matplotlib.figure.Figure((7, height + 2))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 7), ylim=(height + 2, 0))
    axes.set_axis_off()
    own = report.own.photos
    # An audit cannot know what its model trained on.
    unseen = " by models\nthat never trained on them" if report.study.members else ""
    boxes = {
        (1.6, 0.25): f"{counts['Listed']} photographs listed",
        (4.9, 0.45 + height / 2): lost,
        (1.6, height + 0.75): f"{len(own)} kept, of {own.patient.nunique()} patients",
        (1.6, height + 1.65): f"{tested.patient.nunique()} patients tested{unseen}",
    }
    for (x, y), text in boxes.items():
        axes.text(
            x, y, text, ha="center", va="center", bbox={"boxstyle": "round,pad=0.5", "fc": "white"}
        )
    axes.plot(
        (1.6, 1.6),
        (0.25, height + 1.65),
        "k",
        (1.6, 4.9),
        [0.45 + height / 2] * 2,
        "k",
        linewidth=1,
    )
    return figure


def _with_people(photos: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The labelled rows, with `label`, and with age and sex read."""
    # A stereo pair counts once.
    photos = photos.dropna(subset=task.label).drop_duplicates(["dataset", "image", "patient"])
    return photos.assign(
        label=photos[task.label],
        years=people.ages(photos.age),
        age_group=privacy.pooled(people.age_groups(photos.age), photos.patient),
        sex=privacy.pooled(people.sexes(photos.sex), photos.patient),
    )


def by_label(own: pd.DataFrame, task: Task, by_severity: bool) -> pd.DataFrame:
    """Christopher's Table 1. A patient can be in several columns."""
    photos, by_severity = _with_people(own, task), by_severity and task.has_severity
    groups = {
        name: privacy.pooled(photos[name], photos.patient)
        for name in photos
        if name.startswith(GROUP)
    }
    parts = {task.classes[0]: photos.label == 0, f"any {task.noun}": photos.label == 1}
    if by_severity := by_severity and (photos.mean_deviation != "").any():
        photos["mean_deviation"] = people.mean_deviations(photos.mean_deviation)
        parts |= people.severities(photos.label, photos.mean_deviation)
    columns = {}
    for title, chosen in parts.items():
        columns[title] = cells = dict(describe(rows := photos[chosen], photos))
        if by_severity:
            cells["Mean deviation, dB"] = mean_and_deviation(rows, "mean_deviation")
        for name, own_groups in groups.items() if privacy.is_enough(rows) else ():
            cells.update(
                shares(name.removeprefix(GROUP).capitalize(), own_groups[chosen], own_groups)
            )
    return _in_order(columns)


def by_split(kept: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Hemelings' Tables 1 and 2. Figures are over photographs."""
    photos = _with_people(kept, task)
    own = photos[photos.dataset == kept.dataset.iloc[0]]
    parts = {title: own[own.split == split] for split, title in SPLITS.items()} | {"Total": own}
    for name, rows in photos.drop(own.index).groupby("dataset", sort=False):
        parts[f"External: {name}"] = rows
    table = _in_order(
        {
            title: dict([*describe(rows, photos), *_labels(rows, photos, task)])
            for title, rows in parts.items()
        }
    )
    # Else the total, less the other splits, would give the one that is withheld.
    splits = [title for title in SPLITS.values() if len(parts[title])]
    table.loc[(table[splits] == "").any(axis=1), splits] = ""
    return table.drop(columns=[title for title in SPLITS.values() if title not in splits]).replace(
        NONE, ""
    )


def _in_order(columns: dict[str, dict[str, str]]) -> pd.DataFrame:
    fullest = sorted(columns.values(), key=len, reverse=True)
    figures = pd.Index(
        list(dict.fromkeys(name for cells in fullest for name in cells)), name="Figure"
    )
    return pd.DataFrame(columns, figures).fillna("")


def describe(rows: pd.DataFrame, everyone: pd.DataFrame) -> Iterator[tuple[str, str]]:
    yield "Photographs", str(len(rows))
    eyes = len(rows.drop_duplicates(["patient", "eye"]))
    yield "Eyes", str(eyes) if (rows.eye != "").all() else people.UNKNOWN
    yield "Patients", str(rows.patient.nunique())
    if not privacy.is_enough(rows):
        return
    if everyone.sex.nunique() > 1 or everyone.sex.iloc[0] in people.SEXES:
        yield from shares("Sex", rows.sex, everyone.sex)
    if everyone.years.count():
        yield "Age, mean ± deviation", mean_and_deviation(rows, "years")
    if "quality" in everyone and everyone.quality.count():
        yield "Quality, mean ± deviation", mean_and_deviation(rows, "quality", 2)
        yield "Poor quality", f"{(rows.quality < GRADABLE).mean():.0%}"


def shares(title: str, cells: pd.Series, everyones: pd.Series) -> Iterator[tuple[str, str]]:
    for group in sorted(everyones.unique()):
        yield f"{title}: {group}", f"{(cells == group).mean():.0%}" if len(cells) else ""


def mean_and_deviation(rows: pd.DataFrame, column: str, digits: int = 1) -> str:
    if not privacy.is_enough(rows.dropna(subset=column)):
        return ""
    return f"{number(rows[column].mean(), digits)} ± {number(rows[column].std(), digits)}"


def _labels(rows: pd.DataFrame, everyone: pd.DataFrame, task: Task) -> Iterator[tuple[str, str]]:
    """A figure of one to four patients is withheld."""
    if not privacy.is_enough(rows):
        return
    label = f"Share with {task.noun}" if task.is_class else f"Mean {task.noun}"
    yield label, number(rows.label.mean())
    if not everyone.years.count() or task.is_of("age"):
        return
    for group in everyone.age_group.drop_duplicates().sort_values():
        labels = (aged := rows[rows.age_group == group]).label
        if len(aged) and not privacy.is_enough(aged):
            continue
        cell = f"{number(labels.mean())} ({len(labels) / len(rows):.0%})" if len(labels) else NONE
        yield f"{label}, age: {group} (share of photographs)", cell
    yield "Correlation with age (P by patient)", _correlation(rows.dropna(subset="years"))


def _correlation(aged: pd.DataFrame) -> str:
    """The P value is from one mean for each patient, whose photographs are not independent."""
    patients = aged.groupby("patient")[["years", "label"]].mean()
    if not privacy.is_enough(aged) or (patients.nunique() < 2).any():
        return ""
    p_value = scipy.stats.pearsonr(patients.years, patients.label).pvalue
    return f"{number(aged.years.corr(aged.label))} ({chance(p_value)})"
