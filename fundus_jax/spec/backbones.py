"""What a study must know of a network. Each has a file in models/backbones/, or a user's own."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fundus_jax.errors import InputError
from fundus_jax.runtime import loading

FOLDER = "models/backbones"
Rename = tuple[str, str | Callable[[re.Match[str]], str]]


class Cost(NamedTuple):
    """Work is in the operations that a large matrix product does in the same time on a CPU."""

    parameters: float = 25e6
    work_per_pixel: float = 710e3
    work_per_step: float = 14e9
    compile_seconds: float = 18  # for each size of input, with an empty cache
    member_seconds: float = 3  # to set a member up, and to save and load its weights
    bytes_per_pixel: float = 1900  # of activations in training, on a CPU
    accelerator_share: float = 0.5  # of those, in bfloat16; ResNet-50's is the compiler's count


@dataclasses.dataclass(frozen=True)
class Transformer:
    width: int
    depth: int
    heads: int
    hidden: int
    patch: int
    grid: int  # patches along each side in pretraining
    registers: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    # From `nnx.Rngs` to a `Classifier`. It imports Flax itself, as a plan must not wait for that.
    build: Callable[[Any], Any]
    cost: Cost = Cost()  # noqa: RUF009
    stride: int = 32  # windows are multiples of it, so that few shapes need compiling
    least_size: int = 32
    bfloat16_on: Sequence[str] = ("gpu", "tpu")
    hub: str = ""  # the Hugging Face repository of its pretrained weights
    weights: str = ""  # a file to take them from instead
    renames: Sequence[Rename] = ()  # applied in order to each of PyTorch's names
    unused: str = r"^(head\.)?fc\.|num_batches_tracked$"  # names that are dropped
    rearranged: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict  # after the renaming
    transformer: Transformer | None = None  # then hidden patches can be dropped
    source: str = ""  # as in model.name

    @property
    def name(self) -> str:
        return Path(self.source).stem.strip("_")


@functools.cache  # one value for each, so that they share compiled programs
def load(source: str, weights: str = "") -> Backbone:
    if source.endswith(".safetensors"):
        found = loading.load(FOLDER, "_vit").of_file(os.path.expanduser(source))
        return dataclasses.replace(found, source=source)
    module = loading.load(FOLDER, source)
    if not isinstance(backbone := getattr(module, "BACKBONE", None), Backbone):
        raise InputError(f"{source} must define BACKBONE, a fundus_jax.spec.backbones.Backbone.")
    return dataclasses.replace(backbone, source=source, weights=weights or backbone.weights)
