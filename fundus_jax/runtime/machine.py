"""The machine that a plan is for."""

import functools
import importlib.util
import os
import timeit
from pathlib import Path

import joblib
import numpy as np
import psutil

from fundus_jax.errors import InputError

CONTROL_GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # of versions 2 and 1


@functools.cache
def accelerators() -> list[str]:
    """The kind of each GPU or TPU core that JAX would use."""
    # Importing JAX would double a plan's time, and without a plugin it can only find the CPU.
    if not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))):
        return []
    import jax

    return [device.device_kind for device in jax.local_devices() if device.platform != "cpu"]


def leave_tpus_alone() -> None:
    """On a pod, JAX's start on one host waits for all the others."""
    if importlib.util.find_spec("libtpu"):
        os.environ["JAX_PLATFORMS"] = "cpu"


def check_gpus() -> None:
    """JAX falls back to the CPU, where a job would hold its GPUs and be requeued for weeks."""
    given, chosen = os.environ.get("SLURM_GPUS_ON_NODE", "0"), os.environ.get("JAX_PLATFORMS")
    if given != "0" and chosen != "cpu" and not accelerators():
        raise InputError(
            "SLURM gave this job a GPU, but JAX can use none. Install the extra `cuda` or "
            "`cuda12`, whichever suits the node's driver, or set JAX_PLATFORMS=cpu to do without."
        )


def hardware() -> str:
    kinds = accelerators()
    return f"{len(kinds)} x {kinds[0]}" if kinds else f"a {joblib.cpu_count()}-core CPU"


def memory() -> float:
    """Bytes with swap, or the least limit of the control groups that a job or container is in."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        for level in (Path(group), *Path(group).parents) if controller in LIMIT_FILES else ():
            file = CONTROL_GROUPS / controller / level.relative_to("/") / LIMIT_FILES[controller]
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)


@functools.cache
def product_speed() -> float:
    """Operations a second of a large float32 matrix product, as XLA runs it on the CPU."""
    import jax

    side = 1024
    matrix = jax.device_put(np.ones((side, side), np.float32))
    runs = timeit.repeat(lambda: (matrix @ matrix).block_until_ready(), number=1, repeat=20)
    return 2 * side**3 / min(runs)
