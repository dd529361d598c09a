"""Who is in the study: the flow of photographs, and the paper's Tables 1 and 2."""

from collections.abc import Iterator

import pandas as pd
import scipy.stats

from fundus_jax.data import people
from fundus_jax.report.words import number

SPLITS = {"train": "Training", "validation": "Validation", "test": "Test"}


def flow_table(photos: pd.DataFrame) -> pd.DataFrame:
    """A column for each data set."""
    # A reason's details can quote a file or a cell, which must stay out of the report.
    reasons = photos.reason.str.replace(r" at \(.*\)| '.*'", "", regex=True)
    reasons = reasons.str.replace(r"(?s):.*|; --config.*", "", regex=True)
    fates = ("Excluded: " + reasons).where(photos.status == "excluded", photos.split.map(SPLITS))
    counts = pd.crosstab(fates, photos.dataset)[photos.dataset.unique()]
    excluded = [fate for fate in counts.index if fate not in SPLITS.values()]
    table = counts.reindex(["Listed", *excluded, *SPLITS.values()], fill_value=0)
    table.loc["Listed"] = counts.sum()
    return table.rename_axis(index="Photographs", columns=None)


def cohort_table(kept: pd.DataFrame, task: str) -> pd.DataFrame:
    """Figures are over photographs, as in the paper."""
    photos = kept.dropna(subset=task)
    photos = photos.assign(
        label=photos[task],
        years=people.ages(photos.age),
        age_group=people.age_groups(photos.age),
        sex=people.sexes(photos.sex),
    )
    # A value that hardly anyone has is a slip of the keyboard, and could be anything.
    is_rare = photos.groupby("sex").patient.transform("nunique") < 3
    photos["sex"] = photos.sex.mask(is_rare & ~photos.sex.isin(list(people.SEXES)), "other")
    own = photos[photos.dataset == kept.dataset.iloc[0]]
    parts = {title: own[own.split == split] for split, title in SPLITS.items()} | {"Total": own}
    for name, rows in photos.drop(own.index).groupby("dataset", sort=False):
        parts[f"External: {name}"] = rows
    label = "Share with glaucoma" if task == "glaucoma" else "Mean VCDR"
    columns = {title: dict(_describe(rows, photos, label)) for title, rows in parts.items()}
    return pd.DataFrame(columns).fillna("").rename_axis("Figure")


def _describe(rows: pd.DataFrame, everyone: pd.DataFrame, label: str) -> Iterator[tuple[str, str]]:
    yield "Photographs", str(len(rows))
    eyes = len(rows.drop_duplicates(["patient", "eye"]))
    yield "Eyes", str(eyes) if (rows.eye != "").all() else people.UNKNOWN
    yield "Patients", str(rows.patient.nunique())
    yield label, number(rows.label.mean())
    if (everyone.sex != people.UNKNOWN).any():
        for sex in sorted(everyone.sex.unique()):
            yield f"Sex: {sex}", f"{(rows.sex == sex).mean():.0%}"
    if not everyone.years.count():
        return
    aged = rows.dropna(subset="years")
    mean_age = f"{number(aged.years.mean(), 1)} ± {number(aged.years.std(), 1)}"
    yield "Age, mean ± deviation", mean_age if len(aged) else ""
    for group in everyone.age_group.drop_duplicates().sort_values():
        labels = rows.label[rows.age_group == group]
        cell = f"{number(labels.mean())} ({len(labels) / len(rows):.0%})" if len(labels) else ""
        yield f"{label} at age {group} (share of photographs)", cell
    yield "Correlation with age (P by patient)", _correlation(aged)


def _correlation(aged: pd.DataFrame) -> str:
    """The P value is from one mean for each patient, whose photographs are not independent."""
    patients = aged.groupby("patient")[["years", "label"]].mean()
    if len(patients) < 3 or (patients.nunique() < 2).any():
        return ""
    p_value = scipy.stats.pearsonr(patients.years, patients.label).pvalue
    chance = "P < 0.001" if p_value < 0.001 else f"P = {p_value:.3f}"
    return f"{number(aged.years.corr(aged.label))} ({chance})"
