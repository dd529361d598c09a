"""For each model and test set: does it tell more of the label than all shortcuts together?"""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from fundus_jax.evaluation import shortcuts
from fundus_jax.evaluation.scores import MODELS, Scores
from fundus_jax.evaluation.visibility import MOSTLY_HIDDEN
from fundus_jax.spec.crops import CROP
from fundus_jax.stats import adjusted
from fundus_jax.stats.adjusted import Separation

COLUMNS = [
    *("task", "dataset", *CROP, "verdict", "adjusted", "ci_low", "ci_high", "model", "metric"),
    *("before_pixels", "n", "patients_needed", "disc_hidden", "disc_diameters", "degrees", "why"),
]
MARGIN = 2  # pixel statistics only track their cause, which takes more from the model than they do
LEAST_OF_INTEREST = 0.36  # a separation: an AUC of 0.6
HOPELESS = 100  # times as many patients
KEY = ["patient", "image"]


class Fit(NamedTuple):
    with_pixels: Separation | None
    without_pixels: Separation | None
    patients: int
    disc_hidden: float


@dataclasses.dataclass
class Judge:
    """`photos` has the test set's rows, with `hidden_from`, and `columns` each shortcut's."""

    scores: Scores
    photos: pd.DataFrame
    columns: Mapping[str, pd.DataFrame]

    def __post_init__(self) -> None:
        rows, settings = self.scores.rows, self.scores.settings
        models = settings[settings["mode"].isin([*MODELS, "mask_only"])].model
        rows = rows[rows.model.isin(models)].assign(fold=lambda own: own.get("fold", 0))
        cases = rows.groupby(KEY).agg(label=("label", "mean"), fold=("fold", "first"))
        self.outputs = rows.pivot_table("prediction", KEY, "model").reindex(cases.index)
        if self.scores.task.is_class and self.outputs.stack().between(0, 1).all():
            self.outputs = scipy.special.logit(self.outputs.clip(1e-12, 1 - 1e-12))
        first = self.photos.drop_duplicates(KEY)
        places = pd.Series(first.index, pd.MultiIndex.from_frame(first[KEY]))[cases.index]
        self.photos = first.loc[places]
        self.labels, self.folds = cases.label.to_numpy(), pd.factorize(cases.fold)[0]
        self.patients = pd.factorize(self.photos.patient)[0]
        self.terms = {
            name: shortcuts.terms_of(table.loc[places], self.photos.patient)
            for name, table in self.columns.items()
        }
        controls = settings[settings["mode"] == "mask_only"]
        self.outlines = dict(
            zip(map(tuple, controls[CROP].to_numpy()), controls.model, strict=True)
        )

    def shortcut_table(self) -> pd.DataFrame:
        terms = self.terms | {shortcuts.OUTLINE: self._outline_terms(("none", 0, ""))}
        rows = shortcuts.worth(self.scores.task, self.labels, self.patients, terms)
        return self._named(pd.DataFrame(rows)).reindex(columns=shortcuts.TABLE)

    def verdict_table(self) -> pd.DataFrame:
        settings = self.scores.settings
        models = settings[settings["mode"].isin(MODELS)]
        rows = [row for _, family in models.groupby("policy") for row in self._claim(family)]
        table = models.merge(pd.DataFrame(rows), on="model")
        has_size = table.diameter.between(0, 100, "right")
        return (
            self._named(table)
            .assign(
                metric="auc" if self.scores.task.is_class else "correlation",
                disc_diameters=table.diameter.where(has_size) / self.photos.disc_percent.median(),
                degrees=table.diameter.where(has_size) / 100 * self.photos.frame_degrees.median(),
            )
            .reindex(columns=COLUMNS)
        )

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(task=self.scores.task.name, dataset=self.scores.dataset)

    def _claim(self, family: pd.DataFrame) -> Iterator[dict[str, object]]:
        """The settings of one policy share one chance of a false claim."""
        fits = {
            row.model: self._fit(row.model, row[1:])
            for row in family[["model", *CROP]].itertuples(index=False)
        }
        found = [fit.with_pixels for fit in fits.values() if fit.with_pixels]
        critical = adjusted.critical_value(found) if found else math.nan
        for model, fit in fits.items():
            row = {"model": model, "n": fit.patients, "disc_hidden": fit.disc_hidden}
            yield row | self._verdict(fit, critical)

    def _verdict(self, fit: Fit, critical: float) -> dict[str, object]:
        if not (fit.with_pixels and fit.without_pixels):
            why = "too few patients for the shortcuts, or these give every label away"
            return {"verdict": "inconclusive", "why": why}
        value, before = fit.with_pixels.value, fit.without_pixels.value
        error = self.scores.inflation * fit.with_pixels.error
        low, high = value - critical * error, value + critical * error
        figures = {"adjusted": value, "ci_low": low, "ci_high": high, "before_pixels": before}
        row: dict[str, object] = {
            name: adjusted.as_figure(figure, self.scores.task.is_class)
            for name, figure in figures.items()
        }
        if low > 0:
            return row | {
                "verdict": "evidence" if low > MARGIN * (before - value) else "confounded"
            }
        # For a power of 80%, if the truth is as found, or else the least that would be of interest.
        least = LEAST_OF_INTEREST if self.scores.task.is_class else LEAST_OF_INTEREST / 2
        needed = fit.patients * ((critical + 0.84) * error / max(value, least)) ** 2
        if needed > HOPELESS * fit.patients:
            return row | {
                "verdict": "inconclusive",
                "why": "so many shortcuts leave hardly any patients to compare",
            }
        needed = math.ceil(needed / 10) * 10 if needed > fit.patients else math.nan
        return row | {"verdict": "inconclusive", "patients_needed": needed}

    def _fit(self, model: str, crop: tuple[str, float, str]) -> Fit:
        chosen, hidden = np.ones(len(self.photos), bool), math.nan
        if crop[0] == "onh":
            hidden = (is_hidden := (self.photos.hidden_from <= crop[1]).to_numpy()).mean()
            chosen = is_hidden if hidden >= MOSTLY_HIDDEN else chosen
        present, first, patients = np.unique(self.patients[chosen], True, True)
        means, is_class = shortcuts.patient_means(patients), self.scores.task.is_class
        labels = shortcuts.patient_labels(self.labels[chosen], patients, is_class)
        outputs, folds = means @ self.outputs[model].to_numpy()[chosen], self.folds[chosen][first]
        others = [terms for name, terms in self.terms.items() if name not in shortcuts.TRACKERS]
        trackers = [terms for name, terms in self.terms.items() if name in shortcuts.TRACKERS]
        others.append(self._outline_terms(crop))

        def fitted(terms: list[np.ndarray]) -> Separation | None:
            own = means @ np.hstack(terms)[chosen]
            if not (found := adjusted.separation(outputs, labels, own, folds, is_class)):
                return None
            return found._replace(pulls=np.bincount(present, found.pulls, self.patients.max() + 1))

        return Fit(fitted([*others, *trackers]), fitted(others), len(present), hidden)

    def _outline_terms(self, crop: tuple[str, float, str]) -> np.ndarray:
        if crop not in self.outlines:
            return np.zeros((len(self.photos), 0))
        scores = adjusted.normal_scores(self.outputs[self.outlines[crop]].to_numpy(), self.folds)
        return adjusted.standardised(adjusted.natural_spline(scores))
