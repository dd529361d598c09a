"""Remove and retrain: Hemelings et al. 2021, Scientific Reports 11:20313.

    python -m fundus_jax.main --config=configs/roar.py:glaucoma --config.data.path=labels.csv

glaucoma  48 ResNet-50s at 512 px: 16 crops, three runs each
vcdr      16 of them, one run each
all       both, the paper's 64
,quick    ResNet-18 at 128 px, one run, a few epochs
,paper    the protocol as published, with its leaks (docs/method.md)

Cost: `quick` takes minutes on a CPU. The full study needs accelerators; `plan` estimates it.
"""

from ml_collections import ConfigDict

from fundus_jax.study import settings

WORDS: dict[str, dict[str, object]] = {
    "glaucoma": {"tasks": ("glaucoma",)},
    "vcdr": {"tasks": ("vcdr",), "sweep.seeds": 1},
    "all": {"tasks": ("glaucoma", "vcdr"), "sweep.vcdr_seeds": 1},
    "quick": {"model.name": "resnet18", "image_size": 128, "sweep.seeds": 1, "train.epochs": 5},
    "paper": {"protocol": "paper"},
}


def get_config(words: str = "glaucoma") -> ConfigDict:
    config = settings.from_words(words, WORDS)
    if "quick" in words and config.tasks == ("vcdr",):
        config.train.epochs = 12  # a measurement takes longer to learn than a class
    return config
