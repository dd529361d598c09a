"""Unfinished training on disk: each member's last two states. Orbax is used nowhere else."""

import contextlib
import json
import shutil
import time
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import safetensors.numpy
from jaxtyping import PyTree

from fundus_jax.errors import InputError
from fundus_jax.runtime.devices import cpu_backend
from fundus_jax.runtime.files import flush, replacing
from fundus_jax.training.step import State

STATE, SEAL = "state", "seal.json"


class Saver:
    """Writes a group's checkpoints while its training goes on: a disk can take seconds."""

    def __init__(self, seconds: float):
        self._seconds, self._begun = seconds, time.monotonic()
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] = self._thread.submit(lambda: None)

    def is_due(self) -> bool:
        if self._writing.done():
            self.wait()  # raises what the writing raised
        return time.monotonic() - self._begun >= self._seconds

    def begin(self, step: int, states: Mapping[Path, State], group: Sequence[str]) -> None:
        """`states` are this host's part of the `group`. The last write must have been awaited."""
        # Copies, as the next step overwrites the states.
        folders, copies = list(states), jax.tree.map(np.array, list(states.values()))

        def write() -> None:
            for folder in folders:
                save(folder, step, copies.pop(0), group)

        self._begun, self._writing = time.monotonic(), self._thread.submit(write)

    def wait(self) -> None:
        self._writing.result()

    def close(self) -> None:
        self._thread.shutdown()


def save(folder: Path, step: int, state: State, group: Sequence[str]) -> None:
    """`group` names the members that are saved at this step. A failure spoils no earlier state."""
    previous = max(_steps(folder), default=0)
    scratch = _home(folder) / "partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        write_state(scratch, state)
        seal(scratch, group, previous)
        scratch.rename(_home(folder) / str(step))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    for old in set(_steps(folder)) - {previous, step}:
        _discard(folder, old)


def write_state(checkpoint: Path, state: PyTree) -> None:
    """As one array of bytes: Orbax takes milliseconds for each array, and a ResNet has 1,000."""
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in _named(state).items()}
    packed = np.frombuffer(safetensors.numpy.save(arrays), np.uint8)
    # Orbax writes NumPy's arrays on the first host only, but a replicated array on any.
    everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.devices(cpu_backend()), "hosts"), jax.P())
    replica = jax.make_array_from_callback(packed.shape, everywhere, lambda _: packed)
    _orbax().save(checkpoint / STATE, {"packed": replica}, force=True)
    for file in checkpoint.rglob("*"):
        flush(file)


def seal(checkpoint: Path, group: Sequence[str] = (), previous: int = 0) -> None:
    sealed = {"checksums": checksums(checkpoint), "group": list(group), "previous": previous}
    with replacing(checkpoint / SEAL) as scratch:
        scratch.write_text(json.dumps(sealed))


def restore(folder: Path, step: int, like: State) -> State:
    """Restores to the host, so the devices need not be those that saved."""
    packed = read_arrays(_home(folder) / str(step) / STATE)["packed"]
    arrays = safetensors.numpy.load(packed.tobytes())
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in _named(like)])


def read_arrays(path: Path) -> PyTree:
    orbax = _orbax()
    stored = orbax.metadata(path).item_metadata.tree
    on_host = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), stored)
    return orbax.restore(path, restore_args=on_host)


def _named(tree: PyTree) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def remove(folder: Path) -> None:
    shutil.rmtree(_home(folder), ignore_errors=True)


def resume_steps(folders: Sequence[Path]) -> list[int]:
    """The step that each member goes on from, or 0. It discards checkpoints beyond that."""
    newest = {folder.name: _newest_sound(folder) for folder in folders}
    steps = []
    for folder in folders:
        step, seal = newest[folder.name]
        # A group that was killed as it saved goes back together: apart, it would round otherwise.
        if any(newest[name][0] == seal["previous"] for name in seal["group"] if name in newest):
            _discard(folder, step)
            step, _ = _newest_sound(folder)
        steps.append(step)
    return steps


def _newest_sound(folder: Path) -> tuple[int, dict[str, Any]]:
    """Its step and its seal. Damaged checkpoints are set aside, and not deleted."""
    steps, damaged = _steps(folder), []
    while steps and (seal := _verified_seal(_home(folder) / str(steps[-1]))) is None:
        damaged.append(steps.pop())
    if len(damaged) > 1 and not steps:  # more likely the file system's fault, which may pass
        raise InputError(
            f"No checkpoint in {_home(folder)} can be read. "
            "Delete that folder to train this model from the start."
        )
    step = max(steps, default=0)
    for lost in damaged:
        print(f"{folder.name}'s checkpoint at step {lost} is damaged, so it goes back to {step}.")
        shutil.rmtree(aside := _home(folder) / "damaged", ignore_errors=True)
        (_home(folder) / str(lost)).rename(aside)
    return step, seal if steps and seal else {"group": []}


def read_seal(checkpoint: Path) -> dict[str, Any]:
    """Empty if it is unreadable."""
    try:
        return json.loads((checkpoint / SEAL).read_text())
    except (OSError, ValueError):
        return {}


def _verified_seal(checkpoint: Path) -> dict[str, Any] | None:
    seal = read_seal(checkpoint)
    with contextlib.suppress(OSError):
        if seal.get("checksums") == checksums(checkpoint):
            return seal
    return None


def checksums(checkpoint: Path, item: str = STATE) -> dict[str, int]:
    """Orbax would restore most flipped bits without a word."""
    files = filter(Path.is_file, (checkpoint / item).rglob("*"))
    return {str(file.relative_to(checkpoint)): _crc(file) for file in files}


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while piece := file.read(2**20):
            crc = zlib.crc32(piece, crc)
    return crc


def _discard(folder: Path, step: int) -> None:
    # Renamed first, so that a kill leaves no half of a checkpoint under a step's name.
    shutil.rmtree(scratch := _home(folder) / "partial", ignore_errors=True)
    shutil.rmtree((_home(folder) / str(step)).rename(scratch))


def _steps(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in _home(folder).glob("*") if path.name.isdigit())


def _home(folder: Path) -> Path:
    return folder.absolute() / "checkpoints"  # Orbax takes absolute paths only


def _orbax() -> ocp.Checkpointer:
    """Each host reads and writes for itself, as it would on a disk of its own."""
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    replicas = ocp.type_handlers.ArrayHandler(
        primary_host=host,
        replica_id=None,
        use_replica_parallel=False,
        enable_write_sharding_file=False,
    )
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False,  # weights hardly shrink
        multiprocessing_options=alone,
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(
            (jax.Array, replicas), (np.ndarray, ocp.type_handlers.NumpyHandler())
        ),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
