"""The small networks whose weights come with the package. MODEL_CARD.md describes them."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fundus_jax.anatomy import inputs

if TYPE_CHECKING:
    from fundus_jax.models.network import Network

_compiling = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    size: int  # the side of its input
    sees: Callable[[inputs.Square], inputs.Input]
    folder: Path = Path(__file__).parent

    @property
    def file(self) -> Path:
        return self.folder / f"{self.name}.safetensors"

    def __call__(self, square: inputs.Square) -> np.ndarray:
        """Its logits."""
        with _compiling:  # or each thread would compile its own
            program = _compiled(self)
        return np.asarray(program(self.sees(square)))


LOCATOR = Model("locator", 128, inputs.local_contrast)
CUP = Model("cup", 64, inputs.standardised)
GRADER = Model("grader", 128, inputs.with_detail)


@functools.cache
def network(name: str) -> "Network":
    # JAX takes a second to import, which a run whose records are there need not wait for.
    from fundus_jax.models import unet
    from fundus_jax.models.network import Network

    return Network({"locator": unet.Locator, "cup": unet.Outliner, "grader": unet.Grader}[name])


@functools.cache
def _compiled(model: Model) -> Callable[[inputs.Input], object]:
    import jax

    from fundus_jax.models.layers import operations
    from fundus_jax.runtime import devices

    own = network(model.name)
    # In an accelerator's bfloat16 it would find slightly other discs, and so other records.
    with devices.on_cpu():
        weights = own.load(model.file)  # as constants, they cost nothing at each call
        logits = jax.jit(
            lambda seen: own.apply(weights, seen[None], False)[0][0],
            compiler_options=operations().COMPILER_OPTIONS,
        )
        return logits.lower(np.zeros((model.size, model.size, 3), np.float32)).compile()
