"""Which kind of device the work at hand is compiled for."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import jax
from jaxtyping import PyTree


def platform() -> str:
    """`cpu`, `gpu` or `tpu`."""
    chosen = jax.config.values["jax_default_device"]
    return getattr(chosen, "platform", chosen) or jax.default_backend()


@functools.cache
def _cpu_has_bfloat16() -> bool:
    details = Path("/proc/cpuinfo")
    return details.exists() and "avx512_bf16" in details.read_text()


def has_bfloat16() -> bool:
    """Whether its products are faster than those in float32."""
    return platform() != "cpu" or _cpu_has_bfloat16()


def cpu_barrier(tree: PyTree) -> PyTree:
    """Keeps arrays in memory on a CPU, whose compiler would compute them again for each reader."""
    return jax.lax.optimization_barrier(tree) if platform() == "cpu" else tree


def cpu_backend() -> str | None:
    """None, for the default one, where a Python program's JAX_PLATFORMS leaves the CPU out."""
    try:
        return jax.devices("cpu")[0].platform
    except RuntimeError:
        return None


def on_cpu() -> contextlib.AbstractContextManager[Any]:
    """For work whose results must not depend on the machine's accelerators."""
    return jax.default_device(jax.local_devices(backend=cpu_backend())[0])
