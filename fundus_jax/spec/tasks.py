"""What a study predicts: a column of the table, as a class or as a measurement."""

import dataclasses
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from fundus_jax.errors import InputError, first_few
from fundus_jax.tables import cells, columns, people
from fundus_jax.tables.headers import plain

YES_OR_NO: cells.Meanings = {
    1.0: ("1", "yes", "y", "true", "positive", "present"),
    0.0: ("0", "no", "n", "false", "negative", "absent"),
}
DIAGNOSES: cells.Meanings = {
    1.0: ("1", "yes", "y", "true", "glaucoma", "gon+", "positive"),
    0.0: ("0", "no", "n", "false", "normal", "healthy", "gon-", "negative"),
}
MEANINGS = {"glaucoma": 1.0, "normal": 0.0, "excluded": np.nan}  # the parts of data.labels
MAPPING_ADVICE = (
    "Say what each such word means with "
    "--config.data.{setting}.glaucoma=WORD,WORD, .normal=WORD or .excluded=WORD."
)
LABEL_SOURCE, MODEL_LABELLED = "label_source", "model-labelled"
LONGEST_NAME = 60  # characters; it becomes part of file names


@dataclasses.dataclass(frozen=True)
class Task:
    name: str  # as in the setting `tasks`
    column: str
    is_class: bool = True
    positive: str = ""  # the VALUE of NAME:VALUE
    is_model_labelled: bool = False  # then `prepare` measures its labels

    @classmethod
    def of(cls, name: str, column: str, found: pd.Series, positive: str = "") -> "Task":
        """The cells tell its kind. Refuses a column that can be neither."""
        if column in BUILT_IN and not positive:
            return BUILT_IN[column]
        filled = found[~cells.is_missing(found)]
        words, counts = cells.plain_words(filled), filled.value_counts()
        is_class = bool(positive or words.isin([*YES_OR_NO[0], *YES_OR_NO[1]]).all())
        task = cls(name, column, is_class, positive)
        is_text = not is_class and words.str.match(r"[<>≤≥]?=?[-+]?[.,]?\d").mean() < 0.9
        if is_text or task.read(found).nunique() < 2:
            values = first_few((f"'{value}' ({count})" for value, count in counts.items()), 10)
            advice = f"To make one of them the positive class, write {column}:VALUE."
            raise InputError(
                f"{name} cannot be a task. It takes two classes or different numbers, and the "
                f"column holds {values or 'nothing'}. {advice if len(counts) > 1 else ''}".strip()
            )
        return task

    def read(self, found: pd.Series, words: Mapping[str, str] = {}, setting: str = "") -> pd.Series:
        """NaN where there is no label. `words` are those of `setting`, with their MEANINGS."""
        found = found.rename(self.column)
        if self == GLAUCOMA:
            given, advice = meanings_in(found, words), MAPPING_ADVICE.format(setting=setting)
            usual = cells.words(found.mask(given.notna(), ""), DIAGNOSES, advice)
            return usual.astype(float).fillna(given.map(MEANINGS).astype(float))
        if self.positive:
            spelled = people.sexes if self.column == "sex" else lambda words: words
            known, wanted = (cells.plain_words(spelled(one)) for one in (found, self._positive))
            return (known == wanted[0]).astype(float).mask(cells.is_missing(found))
        if self.is_class:
            return cells.words(found, YES_OR_NO).astype(float)
        if self.column == "age":
            years = people.ages(found)
            cells.refuse(found, years.isna() & ~cells.is_missing(found), "An age must be in years")
            return years
        return cells.numbers(found, 0, 1) if self == VCDR else cells.measurements(found)

    @property
    def _positive(self) -> pd.Series:
        return pd.Series([self.positive], dtype=str)

    @property
    def label(self) -> str:
        """Its column in photos.csv."""
        is_taken = self.name in (*columns.GIVEN, *columns.FOUND, *columns.INTERNAL)
        return f"{self.name}_label" if is_taken and not self.is_model_labelled else self.name

    @property
    def slug(self) -> str:
        """Its part of the names of models and files."""
        return re.sub(r"\W+", "_", self.name.casefold()).strip("_")[:LONGEST_NAME] or "task"

    def file(self, stem: str) -> str:
        """The name of one of its tables or figures. The default task's has no suffix."""
        return stem if self == GLAUCOMA else f"{stem}_for_{self.slug}"

    @property
    def noun(self) -> str:
        """Its name within a sentence."""
        if self.positive:
            return f"{self.column} {self.positive}"
        if self.is_model_labelled:
            return f"{MODEL_LABELLED} VCDR"
        return "VCDR" if self == VCDR else self.name.replace("_", " ")

    @property
    def title(self) -> str:
        return self.noun[:1].upper() + self.noun[1:]

    @property
    def classes(self) -> tuple[str, str]:
        """What people call the labels 0 and 1."""
        return "healthy" if self == GLAUCOMA else f"no {self.noun}", self.noun

    @property
    def map_names(self) -> tuple[str, ...]:
        """Of its mean occlusion maps: one for each class, or one for a measurement."""
        negative = self.classes[0] if self == GLAUCOMA else f"no_{self.slug}"
        return (negative, self.slug) if self.is_class else (self.slug,)

    @property
    def takes_label_words(self) -> bool:
        """Those of data.labels."""
        return self == GLAUCOMA

    @property
    def has_severity(self) -> bool:
        """By the visual field's mean deviation."""
        return self == GLAUCOMA

    @property
    def metric(self) -> str:
        return "auc" if self.is_class else "r2"

    @property
    def no_skill(self) -> float:
        return 0.5 if self.is_class else 0.0

    def is_of(self, column: str) -> bool:
        """Then that column can be none of its shortcuts or subgroups."""
        return plain(column) == plain(self.column)


GLAUCOMA, VCDR = Task("glaucoma", "glaucoma"), Task("vcdr", "vcdr", is_class=False)
BUILT_IN = {task.name: task for task in (GLAUCOMA, VCDR)}
MEASURED_VCDR = Task("vcdr_measured", "vcdr_measured", is_class=False, is_model_labelled=True)


def with_label_source(table: pd.DataFrame, tasks: Iterable[Task]) -> pd.DataFrame:
    """If a model made any task's labels, a last column says of each row where its own are from."""
    if not (made := [task.name for task in tasks if task.is_model_labelled]) or "task" not in table:
        return table
    return table.assign(**{LABEL_SOURCE: np.where(table.task.isin(made), MODEL_LABELLED, "table")})


def meanings_in(found: pd.Series, words: Mapping[str, str]) -> pd.Series:
    mapped = cells.plain_words(pd.Series(list(words), dtype=str))
    return cells.plain_words(found).map(dict(zip(mapped, words.values(), strict=True)))


def assumed(name: str) -> Task:
    """For a command that reads no table."""
    return (
        MEASURED_VCDR if MEASURED_VCDR.is_of(name) else BUILT_IN.get(plain(name), Task(name, name))
    )
