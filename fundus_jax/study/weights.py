"""The weights that members start from."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

from ml_collections import ConfigDict

from fundus_jax.errors import InputError
from fundus_jax.models import pretrained
from fundus_jax.models.catalogue import glorot_weights, network
from fundus_jax.models.network import Weights
from fundus_jax.study.members import Member, members

Start = Callable[[int], Weights]  # from a seed
Starts = dict[str, Start]  # by family


def starting_weights(config: ConfigDict, chosen: Iterable[Member]) -> Starts:
    """ImageNet's are fetched now, so that a failure comes before any work."""
    families = {member.family: member for member in chosen}
    return {family: _start(member.settings(config)) for family, member in families.items()}


def _start(config: ConfigDict) -> Start:
    model = network(config.model.name)
    if config.model.pretrained:
        weights = pretrained.imagenet_weights(model, imagenet_file(config.model))
        return lambda seed: weights
    return functools.partial(glorot_weights, model) if config.folds else model.random_weights


def imagenet_file(model: ConfigDict) -> Path:
    if model.weights:
        return Path(model.weights).expanduser()
    if model.name not in pretrained.HUB_NAMES:
        raise InputError(
            f"The model {model.name} has no ImageNet weights. Add --config.model.pretrained=False."
        )
    return pretrained.download(pretrained.HUB_NAMES[model.name])


def fetch(config: ConfigDict) -> list[Path]:
    """The command `fetch`: the files that the study would download."""
    models = (member.settings(config).model for member in members(config))
    return list(dict.fromkeys(imagenet_file(model) for model in models if model.pretrained))
