"""The run's folder: where each file lies, and the guard against mixing two studies."""

import contextlib
import dataclasses
import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from fundus_jax.errors import InputError
from fundus_jax.files import replacing
from fundus_jax.study.settings import flatten

RUN_FORMAT = 1
# These change no trained model. The data is compared by its fingerprint and not by its path.
FREE_SETTINGS = (
    "data.",
    "sweep.",
    "bootstrap.",
    "report.",
    "occlusion.",
    "controls",
    "saliency",
    "train.members_per_device",
    "train.checkpoint_seconds",
)
FINGERPRINTS = {
    "rows": "the data changed (its rows, labels or files)",
    # Another release might split the same rows anew, and test on training photographs.
    "split": "the photographs now fall into another split",
}
LIBRARIES = ("jax", "flax", "optax", "grain", "numpy", "scikit-learn")


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def model(self, name: str) -> Path:
        return self.path / "models" / name

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(
                f"Another command is running in {self.path}. Wait, or choose another --workdir."
            ) from error
        with lock:
            yield

    def has_models(self) -> bool:
        saved = ("*.safetensors", "checkpoints/*")
        return any(any(self.path.glob(f"models/*/{pattern}")) for pattern in saved)

    def check(self, config: ConfigDict, **fingerprints: str) -> dict[str, str]:
        """Once a model has been saved, refuses settings or data that it was not trained with.

        Returns the stored fingerprints, updated.
        """
        stored = self.stored()
        if stored and self.has_models():
            self._compare(stored, config, fingerprints)
        return stored.get("fingerprints", {}) | fingerprints

    def _compare(
        self, stored: dict[str, Any], config: ConfigDict, fingerprints: dict[str, str]
    ) -> None:
        old, new = flatten(stored["config"]), flatten(json.loads(config.to_json()))
        old = {"study": "roar", "train.epoch_steps": 0} | old  # 0.1.0 had no others
        changes = [
            f"{key} was {old[key]!r} and is now {new[key]!r}"
            for key in old
            if not key.startswith(FREE_SETTINGS) and old[key] != new[key]
        ]
        changes += [
            FINGERPRINTS[name]
            for name, value in fingerprints.items()
            if stored["fingerprints"].get(name) != value
        ]
        if changes:
            raise InputError(
                f"{self.path} holds models of another study: {'; '.join(changes)}. "
                "Choose another --workdir."
            )

    def claim(self, config: ConfigDict, **fingerprints: str) -> None:
        """Checks, then writes config.json."""
        record = {
            "format_version": RUN_FORMAT,
            "synthetic": not config.data.path,
            "fingerprints": self.check(config, **fingerprints),
            "config": config.to_dict(),
            "versions": {name: importlib.metadata.version(name) for name in LIBRARIES},
        }
        with replacing(self / "config.json") as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n")

    def stored(self) -> dict[str, Any]:
        """What config.json holds, if there is one."""
        path = self / "config.json"
        if not path.exists():
            return {}
        with contextlib.suppress(ValueError, KeyError, TypeError):
            stored = json.loads(path.read_text())
            if stored["format_version"] <= RUN_FORMAT:
                return stored
        raise InputError(
            f"{path} belongs to another program or to a newer fundus_jax. Choose another --workdir."
        )
