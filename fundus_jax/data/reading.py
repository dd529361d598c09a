"""From a source's table to checked rows with their labels. No photograph is opened."""

import dataclasses
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fundus_jax.data import manifest
from fundus_jax.data.sources import Source, Table
from fundus_jax.data.tables import account, unused_columns
from fundus_jax.errors import InputError, MissingColumnError, all_at_once, complain, first_few
from fundus_jax.spec import label_words, splits
from fundus_jax.spec.label_words import Labels
from fundus_jax.spec.tasks import BUILT_IN, MEASURED_VCDR, Task, meanings_in
from fundus_jax.tables import patients, people, privacy
from fundus_jax.tables.columns import COVARIATE, GIVEN, GROUP
from fundus_jax.tables.headers import plain


class Dataset(NamedTuple):
    source: Source
    photos: pd.DataFrame
    tasks: Sequence[Task]


@dataclasses.dataclass(frozen=True)
class Reading:
    """How the settings say that tables are read."""

    headers: Mapping[str, str]
    labels: Labels
    external_labels: Labels
    no_patient_column: bool
    groups: Sequence[str] = ()
    covariates: Sequence[str] = ()

    def own(self, source: Source, names: Sequence[str]) -> Dataset:
        table = Table(source, self.headers)
        with all_at_once():
            tasks = list(dict.fromkeys(task for name in names for task in _task(table, name)))
            for name in self.covariates:
                if not table.find(name) and not MEASURED_VCDR.is_of(name):
                    complain(_no_column(table, name, "which the setting covariates names"))
            photos = self._parsed(table, tasks, self.labels, "labels")
        for name in self.groups:
            if GROUP + name not in photos:
                print(f"The data has no column '{name}', so there are no figures by it.")
        usable = photos[photos.reason == ""]
        for task in _in_table(tasks):
            splits.check_cohort(usable, task)
            if task.name not in BUILT_IN:
                print(_described(task, usable[task.label].dropna()))
        splits.check_own_split(usable, "patient")
        return Dataset(source, photos, tasks)

    def external(self, source: Source, tasks: Sequence[Task], name: str, tables: int) -> Dataset:
        """A test set is scored for each task that it has labels for. Its own split is ignored.

        `tables` counts the external sets that are no public ones.
        """
        table = _under_any(source, {} if source.builder.LAYOUT else self.headers)
        table.rows = table.rows.drop(columns="split", errors="ignore")
        if not (
            offered := [task for task in tasks if task.is_model_labelled or table.find(task.column)]
        ):
            raise InputError(_no_column(table, tasks[0].column))
        for task in offered if not source.is_public else ():
            if task.takes_label_words:
                found = table.cells(task.column)
                label_words.check_meant_for(found, name, self.labels, self.external_labels, tables)
        labels = label_words.for_external(self.external_labels, name, source.is_public)
        with all_at_once():
            photos = self._parsed(table, offered, labels, "external_labels")
        if (photos.reason != "").all():
            raise InputError(f"No row has a file and a {_either(offered)} label.")
        if not privacy.is_enough(photos[photos.reason == ""]):
            raise InputError(f"A test set needs {privacy.FEWEST_PATIENTS} labelled patients.")
        absent = {task.label: np.nan for task in tasks if task not in offered}
        return Dataset(source, photos.assign(**absent), offered)

    def _parsed(
        self, table: Table, tasks: Sequence[Task], labels: Labels, setting: str
    ) -> pd.DataFrame:
        asked = (*(task.column for task in _in_table(tasks)), *self.groups, *self.covariates)
        used = [*GIVEN, *filter(None, map(table.find, asked))]
        print(account(table.rows, table.source.path, used))
        photos = labelled(table, tasks, labels, setting)
        for name in filter(table.find, self.groups):
            photos[GROUP + name] = people.few_groups(table.cells(name), name)
        for name in filter(table.find, self.covariates):
            photos[COVARIATE + name] = table.cells(name)
        if "patient" in table.rows:
            patients.check(photos.patient[photos.reason == ""])
        elif not self.no_patient_column:
            others = table.rows.drop(columns=used, errors="ignore")
            _refuse_a_likely_patient(unused_columns(others), photos.image)
        return photos


def _task(table: Table, name: str) -> Iterator[Task]:
    """None, after a complaint."""
    if MEASURED_VCDR.is_of(name) and not table.find(name):
        yield MEASURED_VCDR
        return
    header, _, positive = (name, "", "") if table.find(name) else name.rpartition(":")
    if not (found := table.find(header.strip())):
        complain(_no_column(table, header or name))
        return
    try:
        yield Task.of(name, table.name_of(found), table.cells(found), positive.strip())
    except InputError as error:
        complain(str(error))


def labelled(table: Table, tasks: Sequence[Task], labels: Labels, setting: str) -> pd.DataFrame:
    source = table.source
    photos = manifest.parse(table.rows, source.folder)
    words = dict.fromkeys(source.builder.UNLABELLED, "excluded")
    words |= {word: meaning for meaning, spelled in labels.items() for word in spelled}
    reasons = pd.Series(f"no {_either(tasks)} label", photos.index)
    for task in tasks:
        if task.is_model_labelled:  # a stand-in, which counts the row as labelled until `prepare`
            photos[task.label] = 0.0
            continue
        found = table.cells(task.column)
        if task.takes_label_words:
            if source.is_public and (changed := label_words.recoded(found, labels)):
                raise InputError(
                    f"The labels of {source.builder.__name__} are fixed, and data.{setting} would "
                    f"change the meaning of {changed}. Drop that from the setting."
                )
            is_excluded = meanings_in(found, words) == "excluded"
            reasons = reasons.mask(is_excluded, "the label '" + found + "' is excluded")
        photos[task.label] = task.read(found, words, setting)
    is_bare = photos[[task.label for task in tasks]].isna().all(axis=1)
    reasons = photos.reason.mask(is_bare & (photos.reason == ""), reasons)
    return photos.assign(reason=reasons, corrected="")


def _in_table(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if not task.is_model_labelled]


def _either(tasks: Sequence[Task]) -> str:
    return " or ".join(task.name for task in tasks)


def _described(task: Task, labels: pd.Series) -> str:
    if task.is_class:
        return f"{task.name} is a class: {labels.sum():.0f} of {len(labels)} rows are positive."
    return (
        f"{task.name} is a measurement, from {labels.min():g} to {labels.max():g} "
        f"in {len(labels)} rows."
    )


def _no_column(table: Table, name: str, why: str = "which this study needs") -> str:
    if plain(name) in BUILT_IN:
        advice = f"If it has another header, name that with --config.data.columns.{name}=HEADER."
    else:
        guesses = difflib.get_close_matches(name, table.header_names(), 1)
        advice = f"Did you mean '{guesses[0]}'?" if guesses else ""
    return (
        f"The data has no column '{name}', {why}. "
        f"Its columns are: {first_few(table.header_names(), 30)}. {advice}".strip()
    )


def _refuse_a_likely_patient(unused: pd.DataFrame, images: pd.Series) -> None:
    if header := next(patients.likely_columns(unused, images), ""):
        raise InputError(
            f"There is no patient column, but '{header}' looks like one. Without it, one "
            "person's eyes can fall into training and test. Name it with "
            f'--config.data.columns.patient="{header}", or, if no column names the patient, '
            "add --config.data.no_patient_column=True."
        )


def _under_any(source: Source, headers: Mapping[str, str]) -> Table:
    """An external table may have each of the study's own headers, or the default one."""
    try:
        return Table(source, headers)
    except MissingColumnError as error:
        if error.name not in headers:
            raise
        return _under_any(
            source, {name: one for name, one in headers.items() if name != error.name}
        )
