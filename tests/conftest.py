import os
from pathlib import Path

import hypothesis
import jax
import pandas as pd
import pytest

from fundus_jax import main
from fundus_jax.data import synthetic

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None
)
hypothesis.settings.load_profile("seeded")
# Two devices, so that every test of a study also tests sharding.
jax.config.update("jax_num_cpu_devices", 2)

SMALL = {
    "model.name": "tiny",
    "model.pretrained": False,
    "image_size": 32,
    "train.epochs": 2,
    "train.batch_size": 8,
    "train.learning_rate": 3e-3,
    "sweep.onh": "(30,)",
    "sweep.periphery": "()",
    "sweep.seeds": 1,
    "bootstrap.resamples": 200,
    "controls": False,
    "saliency": False,
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FUNDUS_JAX_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FUNDUS_DATA", "no such folder"))
    if not folder.is_dir():
        pytest.skip("FUNDUS_DATA does not name a folder of real photographs")
    return folder.resolve()


@pytest.fixture(scope="session")
def cohort_file(tmp_path_factory):
    return synthetic.write_cohort(tmp_path_factory.mktemp("cohort"), patients=30, size=96, seed=0)


@pytest.fixture
def rows(cohort_file):
    """The cohort's manifest as text, with absolute paths, to be changed and passed to `study`."""
    table = pd.read_csv(cohort_file, dtype=str)
    return table.assign(image=[str(cohort_file.parent / name) for name in table.image])


@pytest.fixture
def study(tmp_path):
    return study_in(tmp_path)


def study_in(tmp_path):
    """Runs the command line on the shipped config, shrunk. Returns the workdir."""

    def run(data, *command, words="glaucoma", workdir="run", settings=None):
        if isinstance(data, pd.DataFrame):
            data.to_csv(tmp_path / "labels.csv", index=False)
            data = tmp_path / "labels.csv"
        values = {**SMALL, "data.path": data, **(settings or {})}
        flags = [f"--config.{name}={value}" for name, value in values.items()]
        main.run(
            [
                "",
                *command,
                f"--config=configs/roar.py:{words}",
                f"--workdir={tmp_path / workdir}",
                *flags,
            ]
        )
        return tmp_path / workdir

    return run
