"""Every setting and its default, and how a config is read. docs/settings.md describes them."""

import ast
import difflib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from fundus_jax.errors import InputError
from fundus_jax.runtime import loading
from fundus_jax.spec.checks import check
from fundus_jax.spec.diagnoses import UNDECIDED
from fundus_jax.spec.tasks import BUILT_IN, GLAUCOMA, MEANINGS
from fundus_jax.tables import columns

# Those that may hold paths. An entry of data.external may start with its source and a colon.
PATHS = (
    *("study", "model.name", "model.weights", "data.path", "data.source", "data.external"),
    *("data.folder", "data.corrections"),
)


def defaults() -> ConfigDict:
    """Hemelings' values wherever the paper gives one."""
    return ConfigDict(
        {
            "study": "roar",
            "folds": 0,
            "test_views": 10,
            "tasks": (GLAUCOMA.name,),
            "covariates": (),
            "protocol": "sealed",
            "illumination": "corrected",
            "image_size": 512,
            "seed": 0,
            "controls": True,
            "saliency": True,
            "data": {
                "path": "",
                "source": "manifest",
                "folder": "",
                "corrections": "",
                "columns": dict.fromkeys((*columns.GIVEN, *BUILT_IN), ""),
                "labels": dict.fromkeys(MEANINGS, ()),
                "undecided_labels": (),
                "stereo": False,
                "view_degrees": 30.0,
                "least_quality": 0.0,
                "no_patient_column": False,
                "external": (),
                "external_labels": dict.fromkeys(MEANINGS, ()),
                "unrelated_ids": (),
                "synthetic_patients": 200,
                "synthetic_signal": "everywhere",
            },
            "model": {"name": "resnet50", "pretrained": True, "weights": "", "frozen": False},
            "train": {
                "epochs": 50,
                "epoch_steps": 0,
                "batch_size": 16,
                "learning_rate": 1e-4,
                "plateau_factor": 0.75,
                "plateau_epochs": 10,
                "members_per_device": 0,
                "devices_per_member": 0,
                "checkpoint_seconds": 120.0,
            },
            "sweep": {
                "onh": (10, 20, 30, 40, 50, 60),
                "periphery": (1, 2.5, 5, 10, 20, 30, 40, 50, 60),
                "sector": (),
                "ring": (),
                "seeds": 3,
                "vcdr_seeds": 0,
            },
            "bootstrap": {"resamples": 5000},
            "occlusion": {"windows": 13, "photographs": 0},
            "report": {"photographs": False, "by": ()},
        }
    ).lock()


# Without data these replace the defaults, so that all 64 models train in minutes on a laptop.
DEMO_SIZES: dict[str, dict[str, object]] = {
    "roar": {"image_size": 64, "train.epochs": 10},
    "transfer": {
        "image_size": 80,
        "folds": 3,
        "train.epochs": 6,
        "train.epoch_steps": 25,
        "occlusion.photographs": 40,
    },
}
DEMO_NETWORK = {"model.name": "tiny", "model.pretrained": False, "train.learning_rate": 3e-3}


def from_words(
    words: str, meanings: Mapping[str, Mapping[str, Any]], common: Mapping[str, Any] | None = None
) -> ConfigDict:
    """The defaults, changed by `common` and each word of an argument such as `glaucoma,quick`."""
    chosen = [word.strip() for word in words.split(",")]
    if unknown := [word for word in chosen if word not in meanings]:
        raise InputError(
            f"The config has no word '{unknown[0]}'. Its words are {', '.join(meanings)}."
        )
    if len(tasks := [word for word in chosen if "tasks" in meanings[word]]) > 1:
        raise InputError(f"The config takes only one of {' and '.join(tasks)}.")
    config = defaults()
    config.update_from_flattened_dict(common or {})
    for word in chosen:
        config.update_from_flattened_dict(meanings[word])
    return config


def from_stored(stored: Mapping[str, Any]) -> ConfigDict:
    """Settings that are newer than the run keep their defaults."""
    config = defaults()
    config.update_from_flattened_dict(
        {key: tuple(one) if isinstance(one, list) else one for key, one in flatten(stored).items()}
    )
    return config


def dataset_name(config: ConfigDict) -> str:
    return Path(config.data.path).absolute().stem if config.data.path else "synthetic"


def load(name: str, overrides: Mapping[str, str], may_shrink: bool = True) -> ConfigDict:
    """Reads a config such as `configs/roar.py:glaucoma,quick`, overrides it and checks it."""
    file, colon, words = name.partition(".py:")
    with loading.blamed_on(file := f"{file}.py" if colon else name):
        module = loading.load("configs", file)
        if not hasattr(module, "get_config"):
            raise InputError(f"{name} has no get_config function.")
        config = module.get_config(words) if words else module.get_config()
    if hasattr(module, "get_study") and not loading.holds("configs", Path(str(module.__file__))):
        config.study = str(module.__file__)
    return overridden(config, overrides, may_shrink)


def customised(
    words: str, given: Mapping[str, Any], diagnoses: Mapping[str, str], file: str
) -> ConfigDict:
    """configs/roar.py with the settings of a user's `file`, such as `init` writes."""
    config = loading.load("configs", "roar").get_config(words)
    if wrong := [word for word in diagnoses if diagnoses[word] not in (*MEANINGS, UNDECIDED)]:
        raise InputError(
            f"In {file}, '{wrong[0]}' means '{diagnoses[wrong[0]]}'. "
            f"A word can mean {', '.join(MEANINGS)}."
        )
    keys = {UNDECIDED: "data.undecided_labels"} | {one: f"data.labels.{one}" for one in MEANINGS}
    labels = {
        key: [str(word) for word in diagnoses if diagnoses[word] == meaning]
        for meaning, key in keys.items()
    }
    for key, value in (labels | dict(given)).items():
        is_list = isinstance(value, list | tuple) and isinstance(_parse(key, "0"), tuple)
        config.update_from_flattened_dict(
            {key: tuple(value) if is_list else _parse(key, str(value))}
        )
    for key in ("path", "folder", "corrections"):  # even if they are not there
        if config.data[key]:
            config.data[key] = str(Path(file).parent / Path(config.data[key]).expanduser())
    return anchored(config, Path(file).parent)


def overridden(config: ConfigDict, overrides: Mapping[str, str], may_shrink: bool) -> ConfigDict:
    config.update_from_flattened_dict({key: _parse(key, text) for key, text in overrides.items()})
    if may_shrink and not config.data.path:
        _shrink_to_demo(config, given=overrides)
    check(config)
    return config


def _shrink_to_demo(config: ConfigDict, given: Collection[str]) -> None:
    """Changes only what is still at its default and was not on the command line."""
    if "data.path" in given:  # an unset shell variable, most likely
        raise InputError("data.path is empty. Name your data, or leave it out for synthetic data.")
    is_transfer = config.study == "transfer"
    full_size = loading.load("configs", "transfer").get_config() if is_transfer else defaults()
    current, default = flatten(config.to_dict()), flatten(full_size.to_dict())
    chosen = {*given, *(key for key in default if current[key] != default[key])}
    # A config's word that sets the size, as `quick` does, is meant for that config's networks.
    has_own_model = any(key.startswith("model.") for key in chosen) or (
        is_transfer and "image_size" in chosen - set(given)
    )
    demo = DEMO_SIZES["transfer" if is_transfer else "roar"] | (
        {} if has_own_model else DEMO_NETWORK
    )
    config.update_from_flattened_dict({key: demo[key] for key in demo.keys() - chosen})


def anchored(config: ConfigDict, folder: Path) -> ConfigDict:
    """A copy whose relative paths start in `folder`, where they name something there."""

    def moved(text: str) -> str:
        source, colon, path = text.partition(":")
        if (folder / text).exists() and (
            Path(text).suffix or text in (config.data.path, config.data.folder)
        ):
            return os.path.abspath(folder / text)
        if colon and (folder / path).exists():
            return f"{moved(source)}:{os.path.abspath(folder / path)}"
        return text

    values = flatten(config.to_dict())
    for key in PATHS:
        if isinstance(value := values[key], tuple):
            values[key] = tuple(map(moved, value))
        elif value:
            values[key] = ",".join(map(moved, items(value) if key == "model.name" else [value]))
    return from_stored(values)


def departures(config: ConfigDict, published: ConfigDict, titles: Mapping[str, str]) -> list[str]:
    """A sentence for each of these settings that differs. It names no path."""

    def said(value: object) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        if isinstance(value, str):
            return ", ".join(Path(name).stem for name in items(value))
        values = sorted(value) if isinstance(value, tuple) else [value]
        return ", ".join(f"{one:g}" for one in values) or "empty"

    ours, theirs = flatten(config.to_dict()), flatten(published.to_dict())
    return [
        f"{title} is {said(ours[key])}, and not {said(theirs[key])}."
        for key, title in titles.items()
        if said(ours[key]) != said(theirs[key])
    ]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, Mapping)
            else {prefix + key: value}
        )
    return flat


def _parse(key: str, text: str) -> object:
    """The default's type says how to read the text."""
    known = flatten(defaults().to_dict())
    if key not in known:
        guesses = [name for name in known if name.endswith(f".{key}")]
        guesses += difflib.get_close_matches(key, known)
        hint = f"Did you mean {guesses[0]}?" if guesses else "docs/settings.md lists them."
        raise InputError(f"There is no setting {key}. {hint}")
    default = known[key]
    try:
        if isinstance(default, bool):
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        if isinstance(default, tuple):
            are_numbers = key in ("sweep.onh", "sweep.periphery")
            return tuple(map(ast.literal_eval, items(text)) if are_numbers else items(text))
        return type(default)(text)
    except (KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{key} takes a value like {default!r}, and cannot be {text!r}."
        ) from error


def items(text: str) -> list[str]:
    """`a,b`, `(a, b)` or `('a', 'b')`. In quotes, an item may hold a comma."""
    text = text.strip()
    inner = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    items = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""", inner)
    return [item for groups in items if (item := "".join(groups).strip())]
