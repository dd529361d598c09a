"""One member's unfinished training on disk. Orbax is used nowhere else."""

import shutil
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from fundus_jax.training.step import State


def _directory(folder: Path) -> Path:
    return folder.absolute() / "checkpoints"  # Orbax takes absolute paths only


def _manager(folder: Path) -> ocp.CheckpointManager:
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    return ocp.CheckpointManager(_directory(folder), options=options)


def saved_step(folder: Path) -> int:
    """The number of steps that the member has behind it; 0 if it has no checkpoint."""
    if not _directory(folder).exists():
        return 0
    with _manager(folder) as manager:
        return manager.latest_step() or 0


def save(folder: Path, step: int, state: State) -> None:
    with _manager(folder) as manager:
        manager.save(step, args=ocp.args.StandardSave(jax.tree.map(np.asarray, state)))


def restore(folder: Path, step: int, like: State) -> State:
    """Restores to the host, so the devices need not be those that saved."""
    with _manager(folder) as manager:
        return manager.restore(step, args=ocp.args.StandardRestore(jax.tree.map(np.asarray, like)))


def remove(folder: Path) -> None:
    shutil.rmtree(_directory(folder), ignore_errors=True)
