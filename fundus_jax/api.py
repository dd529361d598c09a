"""A finished run, from Python. docs/python.md describes it."""

import functools
import itertools
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import pandas as pd
import safetensors
from jaxtyping import Float

from fundus_jax.data import parallel, records, survey
from fundus_jax.errors import InputError, first_few
from fundus_jax.evaluation.results import Results, read_results
from fundus_jax.evaluation.saliency import saliency_maps
from fundus_jax.study import plan
from fundus_jax.study.crops import Crop
from fundus_jax.study.experiment import LOSSES, Scale, mask_of, viewer_for
from fundus_jax.study.folder import RunFolder
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.loop import WEIGHTS_FILE, is_trained
from fundus_jax.training.step import Learner, predict_step

File = str | os.PathLike[str]
Photographs: TypeAlias = pd.DataFrame | Iterable[File] | File


def open_run(workdir: File) -> "Run":
    folder = RunFolder(Path(workdir).expanduser())
    if not folder.stored():
        raise InputError(f"{folder.path} is no run's folder: it has no config.json.")
    return Run(folder.path)


class Run(Results):
    @property
    def members(self) -> pd.DataFrame:
        """The networks that see photographs, by name, and whether each is trained."""
        planned = read_results(self.path / "plan.csv").set_index("model")
        planned = planned[planned["mode"] == "retrain"]
        columns = ["task", "policy", "diameter", "region", "seed", "input_size"]
        trained = [is_trained(self.path / "models" / name) for name in planned.index]
        return planned.reindex(columns=columns, fill_value="").assign(trained=trained)

    def load(self, name: str) -> "Model":
        """A member, such as `glaucoma-none-seed0`."""
        if self.config.get("folds"):
            raise InputError("Only the members of a remove-and-retrain study can be loaded.")
        trained = self.members.query("trained").index
        if name not in trained:
            raise InputError(
                f"The run has no trained member {name!r}, but {first_few(trained) or 'none'}."
            )
        return Model(self, self.path / "models" / name / WEIGHTS_FILE)

    def records_folder(self, dataset: str) -> Path:
        home = self.path / "records"
        if dataset != self.photos.dataset.iloc[0]:
            home = home / "external" / dataset
        folders = list(home.glob(f"*/*px_*/{records.RECORDS_FORMAT}"))
        if not folders:
            raise InputError(f"The records in {home} are gone. Run `prepare` again.")
        return max(folders, key=lambda folder: folder.stat().st_mtime)


class Explanation(NamedTuple):
    inputs: Float[np.ndarray, "photographs side side 3"]  # what the model saw
    saliency: Float[np.ndarray, "photographs side side"]


class Model:
    """Takes rows of its run's `photos`, or files, and shows them to the network under its crop.

    Files are cut to 30° by `field_of_view`, or else as the run's own photographs were.
    """

    def __init__(self, run: Run, path: Path):
        with safetensors.safe_open(path, "numpy") as file:
            member, scale = (
                json.loads(file.metadata()[key]) for key in ("member", "preprocessing")
            )
        self.task = member["task"]
        self.crop = Crop(member["policy"], member["diameter"], member.get("region", ""))
        self._scale = Scale(self.task, scale["target_mean"], scale["target_deviation"])
        self._viewer = viewer_for(run.config, plan.window(run.config, self.crop))
        self.weights = jax.device_put(self._viewer.network.load(path))
        self._run, self._member = run, (self.weights, mask_of(self.crop))

    def predict(self, photographs: Photographs, field_of_view: float | None = None) -> pd.DataFrame:
        """`image`, `prediction`, and a `reason` where there is none."""
        step = Ensemble(1).lift(predict_step, Learner(*self._viewer, LOSSES[self.task]))
        table, results = self._apply(step, photographs, field_of_view)
        outputs = np.full(len(table), np.nan)
        outputs[table.reason == ""] = results[0] if results else []
        table.insert(1, "prediction", self._scale.predictions(outputs))
        return table

    def saliency(self, photographs: Photographs, field_of_view: float | None = None) -> Explanation:
        """The size of the output's gradient at each visible pixel, neither aligned nor scaled."""
        step = Ensemble(1).lift(saliency_maps, self._viewer)
        table, results = self._apply(step, photographs, field_of_view)
        if failed := [f"{row.image} ({row.reason})" for row in table.itertuples() if row.reason]:
            raise InputError(f"Cannot use {first_few(failed)}.")
        return Explanation(*results)

    def _apply(
        self, step: Callable[..., Any], photographs: Photographs, degrees: float | None
    ) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """Each photograph's `image` and `reason`, and the step's results for the usable ones."""
        rows, reasons, parts = _listed(photographs), [], []

        def usable() -> Iterator[records.Record]:
            found = self._stored(rows) if "record" in rows else self._opened(rows, degrees)
            for reason, record in found:
                reasons.append(reason)
                if record:
                    yield {**record, "target": np.float32(0)}

        size, stream = min(len(rows), self._run.config.train.batch_size), usable()
        while group := list(itertools.islice(stream, size)):
            full = group + group[-1:] * (size - len(group))  # one shape, one compilation
            batch = jax.tree.map(lambda *leaves: np.stack(leaves), *full)
            parts.append([np.asarray(part)[: len(group)] for part in step(self._member, batch)])
        results = [np.concatenate(part) for part in zip(*parts, strict=True)]
        return rows[["image"]].assign(reason=reasons), results

    def _stored(self, rows: pd.DataFrame) -> Iterator[tuple[str, records.Record | None]]:
        opened = functools.cache(lambda name: records.open_records(self._run.records_folder(name)))
        for row in rows.itertuples():
            yield row.reason, None if row.reason else opened(row.dataset)[int(row.record)]

    def _opened(
        self, rows: pd.DataFrame, degrees: float | None
    ) -> Iterator[tuple[str, records.Record | None]]:
        framing = (degrees, math.nan) if degrees else self._own_framing()

        def examine(path: str) -> tuple[str, records.Record | None]:
            found = survey.inspect_file(path)
            return found.reason, records.make_record(found, *framing, self._run.config.image_size)

        return parallel.in_order(examine, rows.image.tolist(), "Reading")

    def _own_framing(self) -> tuple[float, float]:
        """The degrees that all of the run's photographs span, or else their median disc."""
        photos = self._run.photos
        name = photos.dataset.iloc[0]
        degrees = photos.field_of_view[
            (photos.dataset == name) & (photos.status == "kept")
        ].unique()
        if len(degrees) > 1:
            raise InputError(
                "The run's photographs differ in field of view, so give field_of_view."
            )
        if not math.isnan(degrees[0]):
            return degrees[0], math.nan
        return math.nan, records.stored_disc_share(self._run.records_folder(name))


def _listed(photographs: Photographs) -> pd.DataFrame:
    if isinstance(photographs, str | os.PathLike):
        photographs = [photographs]
    if not isinstance(photographs, pd.DataFrame):
        photographs = pd.DataFrame({"image": [os.path.expanduser(file) for file in photographs]})
    if photographs.empty or "image" not in photographs:
        raise InputError("Give one or more files, or rows of the run's `photos`.")
    return photographs
