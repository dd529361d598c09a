"""The data that a study names: its own, and the external test sets."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fundus_jax import shipped
from fundus_jax.data import manifest, splits
from fundus_jax.data.records import FundusBuilder
from fundus_jax.errors import InputError, MissingColumnError

Labels = Mapping[str, Sequence[str]]  # the setting data.labels


@dataclasses.dataclass(frozen=True)
class Source:
    builder: type[FundusBuilder]
    path: Path

    @classmethod
    def named(cls, builder: str, path: str) -> "Source":
        module = shipped.load("data_builders", builder)
        builders = [
            found
            for _, found in inspect.getmembers(module, inspect.isclass)
            if issubclass(found, FundusBuilder) and found.__module__ == module.__name__
        ]
        if len(builders) != 1:
            raise InputError(
                f"{builder} must define one subclass of FundusBuilder, and defines {len(builders)}."
            )
        return cls(builders[0], Path(path).expanduser())

    @classmethod
    def external(cls, entry: str) -> "Source":
        """A table, or `source:folder`."""
        builder, colon, path = entry.partition(":")
        is_table = not colon or Path(entry).expanduser().exists()
        return cls.named("manifest", entry) if is_table else cls.named(builder, path)

    def name_unlike(self, taken: Sequence[str]) -> str:
        """The file's or folder's name; if that is taken, with the folder above it, or a number."""
        path = self.path.absolute()
        names = path.stem, f"{path.parent.name}-{path.stem}", f"{path.stem}-{len(taken)}"
        return next(name for name in names if name not in taken)

    def rows(self, headers: Mapping[str, str]) -> pd.DataFrame:
        if not self.path.exists():
            raise InputError(f"Cannot find {self.path}. {self.builder.LAYOUT}".strip())
        try:
            rows = self.builder.rows(self.path, headers)
        except InputError as error:
            raise type(error)(f"{error} {self.builder.LAYOUT}".strip()) from error
        if rows.empty:
            raise InputError(f"Found no photographs in {self.path}. {self.builder.LAYOUT}".strip())
        return rows

    def parse(self, rows: pd.DataFrame, tasks: Sequence[str], labels: Labels) -> pd.DataFrame:
        folder = self.path if self.path.is_dir() else self.path.parent
        meanings = dict.fromkeys(self.builder.UNLABELLED, "excluded")
        meanings |= {word: meaning for meaning, words in labels.items() for word in words}
        return manifest.parse(rows, folder, tasks, meanings)


def read_own(
    source: Source, headers: Mapping[str, str], tasks: Sequence[str], labels: Labels
) -> pd.DataFrame:
    """Reads and checks the table, and opens no photograph."""
    photos = source.parse(source.rows(headers), tasks, labels)
    usable = photos[photos.reason == ""]
    for task in tasks:
        splits.check_cohort(usable, task)
    splits.check_own_split(usable, "patient")
    return photos


def read_external(
    entry: str, headers: Mapping[str, str], tasks: Sequence[str], labels: Labels
) -> tuple[Source, pd.DataFrame]:
    """A test set is scored for each task that it has labels for. Its own split is ignored."""
    try:
        source = Source.external(entry)
        try:
            rows = source.rows({} if source.builder.LAYOUT else headers)
        except MissingColumnError:  # it need not share the headers of the study's own table
            rows = source.rows({})
        offered = [task for task in tasks if task in rows] or tasks
        photos = source.parse(rows.drop(columns="split", errors="ignore"), offered, labels)
        if (photos.reason != "").all():
            raise InputError(f"No row has a file and a {' or '.join(offered)} label.")
    except InputError as error:
        raise InputError(f"In data.external, {entry}: {error}") from error
    return source, photos


def read_groups(source: Source, headers: Mapping[str, str], name: str) -> pd.Series | None:
    """Any column of the table, by its header or by our name for it. None if there is none."""
    try:
        rows = source.rows(headers)
        return rows[name] if name in rows else source.rows({**headers, "by": name}).get("by")
    except MissingColumnError:
        return None
