"""The run's folder: what it remembers, and the guard against mixing two studies."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.data import records
from fundus_jax.data.cohort import Cohort
from fundus_jax.errors import InputError
from fundus_jax.evaluation.results import Results, read_results
from fundus_jax.run import changes, migrations
from fundus_jax.runtime import locks
from fundus_jax.runtime.files import replacing
from fundus_jax.spec import settings
from fundus_jax.spec.study import Study, build
from fundus_jax.spec.tasks import Task
from fundus_jax.tables.writing import write_table

RUN_FORMAT = 3
# These change no trained model. The data is compared by its fingerprint and not by its path.
FREE_SETTINGS = (
    *("data.", "sweep.", "bootstrap.", "report.", "occlusion.", "tasks", "covariates", "folds"),
    *("controls", "saliency", "train.members_per_device", "train.devices_per_member"),
    "train.checkpoint_seconds",
)
BOUND_SETTINGS = ("data.view_degrees", "data.stereo", "data.least_quality")  # all the same
LIBRARIES = ("jax", "flax", "optax", "grain", "numpy", "scikit-learn")
SAVED = ("*.safetensors", "checkpoints/[0-9]*")


@dataclasses.dataclass(frozen=True)
class Request:
    """A command's settings, and where they came from."""

    config: ConfigDict
    name: str  # as after --config
    given: Sequence[str] = ()  # the settings that were on a command line


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def create(self) -> None:
        """A cluster's default ACLs overrule the umask, but not a folder's own mode."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()) and self.path.stat().st_uid == os.getuid():
            self.path.chmod(0o700)

    def stored(self) -> dict[str, Any]:
        """What config.json holds, if there is one."""
        path = self / "config.json"
        if not path.exists():
            return {}
        with contextlib.suppress(ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text())
            if stored["format_version"] <= RUN_FORMAT:
                return migrations.completed(stored)
        raise InputError(
            f"{path} belongs to another program or to a newer fundus_jax. Choose another --workdir."
        )

    def request(self) -> Request:
        """The last command's, with paths that hold from any folder."""
        if not (stored := self.stored()):
            raise InputError(f"{self.path} is no run's folder: it has no config.json.")
        command = stored["command"]
        start = self.path.resolve() / command["folder"] if command["folder"] else Path()
        config = settings.anchored(settings.from_stored(stored["config"]), start)
        return Request(config, command["config"], command["given"])

    def study(self) -> Study:
        config, stored = self.request().config, self.stored()
        config.folds = stored["folds"]
        return build(config, [Task(**task) for task in stored["tasks"]])

    def cohort(self) -> Cohort:
        """The study's own, as `prepare` left it."""
        photos = Results(self.path).own_photos.astype({"record": int})
        return Cohort(photos, records.find(self.path))

    def is_bound(self) -> bool:
        """To its settings and data: a model has been saved, or is being trained."""
        return self._has_models("*") or locks.is_training(self.path)

    def _has_models(self, *names: str) -> bool:
        return any(any(self.path.glob(f"models/{name}/{file}")) for name in names for file in SAVED)

    def check(self, config: ConfigDict) -> None:
        """Refuses settings other than those that the folder is bound to."""
        self.refuse(self._changed_settings(config))

    def claim(self, request: Request, study: Study, photos: pd.DataFrame) -> None:
        """Checks the settings and the table's rows, and then records them."""
        changed, known = self._changed_settings(request.config), self._fingerprints()
        found = changes.fingerprints(photos, study.tasks)
        fixed = [
            "rows",
            *(changes.key(task) for task in study.tasks if self._is_begun(study, task)),
        ]
        if any(known.get(name, found[name]) != found[name] for name in fixed):
            changed.append(
                f"the data changed ({changes.differences(photos, study.tasks, self.path)})"
            )
        self.refuse(changed)
        for failed in self.path.glob("models/*/failed.txt") if changed else ():
            if failed.read_bytes().startswith(b"its loss turned NaN"):  # else it is not ours
                failed.unlink()  # it may not fail again
        changes.remember(photos, study.tasks, self.path)
        self.record(request, study, fingerprints=known | found)

    def _is_begun(self, study: Study, task: Task) -> bool:
        first = next((one.name for one in study.members if one.task == task), "")
        return self._has_models(f"{task.slug}-*", first) or locks.is_training(self.path)

    def pinned(self) -> pd.DataFrame | None:
        """splits.csv, if models depend on it. Later releases then cannot deal the rows anew."""
        if self.is_bound() and (self / changes.SPLITS_FILE).exists():
            return read_results(self / changes.SPLITS_FILE)
        return None

    def pin(self, photos: pd.DataFrame, records_name: str) -> None:
        table, known = changes.splits_table(photos), self._fingerprints()
        found = records.fingerprint(table, changes.SPLITS)
        if known.get("split") != found:
            self.refuse(["the photographs now fall into another split"])
        write_table(table, self / changes.SPLITS_FILE)
        self.update(fingerprints=known | {"split": found}, records=records_name)

    def refuse(self, changed: Sequence[str]) -> None:
        if changed and self.is_bound():
            raise InputError(
                f"{self.path} holds models of another study: {'; '.join(changed)}. "
                "Choose another --workdir."
            )

    def _changed_settings(self, config: ConfigDict) -> list[str]:
        if not (stored := self.stored()):
            return []
        configs = settings.from_stored(stored["config"]), config
        old, new = (settings.flatten(one.to_dict()) for one in configs)
        configs = self.request().config, settings.anchored(config, Path())
        old_places, new_places = (settings.flatten(one.to_dict()) for one in configs)
        changed = [
            f"{key} was {old[key]!r} and is now {new[key]!r}"
            for key in old
            if (key in BOUND_SETTINGS or not key.startswith(FREE_SETTINGS))
            and old[key] != new[key]
            and old_places[key] != new_places[key]
        ]
        if config.folds not in (0, stored["folds"]):
            changed.append(f"folds was {stored['folds']} and is now {config.folds}")
        return changed

    def _fingerprints(self) -> dict[str, str]:
        return self.stored().get("fingerprints", {})

    def record(self, request: Request, study: Study, **more: object) -> None:
        start = os.path.relpath(Path.cwd(), self.path.resolve())  # the two may move together
        self.update(
            synthetic=not request.config.data.path,
            config=request.config.to_dict(),
            command={"config": request.name, "given": sorted(request.given), "folder": start},
            tasks=list(map(dataclasses.asdict, study.tasks)),
            folds=study.splits.folds,
            versions={name: importlib.metadata.version(name) for name in LIBRARIES},
            **more,
        )

    def update(self, **entries: object) -> None:
        record: Mapping[str, object] = {**self.stored(), **entries, "format_version": RUN_FORMAT}
        with replacing(self / "config.json") as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n")
