"""What each setting may be, alone and beside the others."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from fundus_jax.errors import InputError, first_few
from fundus_jax.spec.diagnoses import UNDECIDED
from fundus_jax.spec.splits import MOST_FOLDS

Check = tuple[Callable[[Any], bool], str]


def _between(low: float, high: float) -> Check:
    return lambda value: low <= value <= high, f"from {low} to {high}"


def _one_of(*choices: str) -> Check:
    return lambda value: value in choices, f"one of {', '.join(choices)}"


def _distinct(allowed: Callable[[Any], bool], values: tuple[Any, ...]) -> bool:
    return all(map(allowed, values)) and len(set(values)) == len(values)


_DIAMETERS: Check = (
    lambda values: _distinct(
        lambda value: type(value) in (int, float) and 0 < value <= 100, values
    ),
    "different diameters in percent, above 0 and at most 100, such as '(10,20)', or '()' for none",
)
CHECKS: Mapping[str, Check] = {
    "tasks": (
        lambda names: bool(names) and _distinct(bool, names),
        "one or more different columns",
    ),
    "folds": _between(0, MOST_FOLDS),
    "data.view_degrees": (lambda value: value == 0 or 10 <= value <= 200, "0, or from 10 to 200"),
    "data.least_quality": _between(0, 1),
    "protocol": _one_of("sealed", "paper"),
    "illumination": _one_of("corrected", "plain"),
    "image_size": _between(32, 2048),
    "seed": _between(0, 2**32 - 1),
    "data.synthetic_patients": _between(10, 100_000),
    "data.synthetic_signal": _one_of("everywhere", "disc", "wedge", "framing"),
    "model.name": (
        lambda names: bool(names.strip("()[],'\" ")),
        "a network's name or the path of its file",
    ),
    "train.epoch_steps": _between(0, 1_000_000),
    "test_views": _between(1, 10),
    "occlusion.windows": _between(3, 99),
    "occlusion.photographs": _between(0, 10**9),
    "train.epochs": _between(1, 10_000),
    "train.batch_size": _between(2, 4096),  # batch normalisation needs two
    "train.learning_rate": _between(1e-9, 1),
    "train.plateau_factor": _between(0.01, 1),
    "train.plateau_epochs": _between(1, 10_000),
    "train.members_per_device": _between(0, 1000),
    "train.devices_per_member": _between(0, 4096),
    "train.checkpoint_seconds": _between(0, math.inf),
    "sweep.onh": _DIAMETERS,
    "sweep.periphery": _DIAMETERS,
    "sweep.seeds": _between(1, 100),
    "sweep.vcdr_seeds": _between(0, 100),
    "bootstrap.resamples": _between(100, 1_000_000),
}


def check(config: ConfigDict) -> None:
    for key, (allows, expected) in CHECKS.items():
        if not allows(config[key]):
            raise InputError(f"{key} must be {expected}, and is {config[key]!r}.")
    for name in ("labels", "external_labels"):
        words = [word.casefold() for words in config.data[name].values() for word in set(words)]
        if twice := [word for word in words if words.count(word) > 1]:
            raise InputError(f"data.{name} gives '{twice[0]}' two meanings.")
    decided = {word.casefold() for words in config.data.labels.values() for word in words}
    if undecided := [
        word for word in config.data.undecided_labels if word.casefold() not in decided
    ]:
        raise InputError(
            f"The config does not say what these diagnoses mean: {first_few(undecided, 25)}. "
            f'Replace each "{UNDECIDED}" in it with "glaucoma", "normal" or "excluded".'
        )
    if config.model.weights and not config.model.pretrained:
        raise InputError(
            "model.weights names a file, but model.pretrained is False. Drop one of them."
        )
    if not config.data.path and (
        config.data.source != "manifest" or any(config.data.columns.values())
    ):
        raise InputError(
            "data.source and data.columns describe data, but there is none. Set --config.data.path."
        )
