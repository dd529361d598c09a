"""A trained member, built from its file of weights and shown records."""

import copy
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict

from fundus_jax.data import records
from fundus_jax.data.framing import Framing
from fundus_jax.evaluation.saliency import saliency_maps
from fundus_jax.models.network import read_notes
from fundus_jax.study import plan
from fundus_jax.study.experiment import LOSSES, Scale, test_variants, viewer_for
from fundus_jax.study.folder import RunFolder
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.outcome import WEIGHTS_FILE
from fundus_jax.training.step import Batch, Learner, predict_step
from fundus_jax.views.policies import Crop

Found = tuple[Mapping[str, object], records.Record | None]  # a photograph's columns and record


class FinishedMember:
    def __init__(self, folder: RunFolder, config: ConfigDict, name: str):
        path = folder.model(name) / WEIGHTS_FILE
        stored = read_notes(path)
        member, notes = json.loads(stored["member"]), json.loads(stored["preprocessing"])
        self.task = member["task"]
        self.crop = Crop(member["policy"], member["diameter"], member.get("region", ""))
        config = copy.deepcopy(config)
        config.model.name = notes["model"]
        self._folder, self._framing = folder, notes.get("framing")
        self._scale = Scale(self.task, notes["target_mean"], notes["target_deviation"])
        self._viewer = viewer_for(config, plan.window(config, self.crop))
        self._variants = test_variants(config, self.crop)
        self.weights = jax.device_put(self._viewer.network.load(path))

    def framing(self) -> Framing:
        """That of the photographs that it was trained on."""
        if self._framing is not None:
            return Framing(**self._framing)
        return self._folder.cohort().framing()  # earlier releases did not note it in the weights

    def predictions(self, batch: Batch) -> Float[np.ndarray, " batch"]:
        step = Ensemble(1).lift(predict_step, Learner(*self._viewer, LOSSES[self.task]))
        outputs = [step((self.weights, variant), batch)[0] for variant in self._variants]
        return self._scale.predictions(np.array(outputs)).mean(axis=0)

    def saliency(self, batch: Batch) -> Sequence[np.ndarray]:
        """The inputs, and their maps."""
        step = Ensemble(1).lift(saliency_maps, self._viewer)
        return step((self.weights, self._variants[0]), batch)


def applied(
    work: Callable[[Batch], Sequence[np.ndarray]], found: Iterable[Found], batch_size: int
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Every photograph's columns, and each of `work`'s results for those that have a record."""
    rows, parts = [], []

    def usable() -> Iterable[records.Record]:
        for columns, record in found:
            rows.append(columns)
            if record:
                yield {**record, "target": np.float32(0)}

    stream = iter(usable())
    while group := list(itertools.islice(stream, batch_size)):
        full = group + group[-1:] * (batch_size - len(group))  # one shape, one compilation
        batch = jax.tree.map(lambda *leaves: np.stack(leaves), *full)
        parts.append([np.asarray(part)[: len(group)] for part in work(batch)])
    return pd.DataFrame(rows), [np.concatenate(part) for part in zip(*parts, strict=True)]
