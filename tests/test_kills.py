"""SIGKILL at random moments of a whole study. `make test-kills` runs it."""

import random
import shutil
import signal
import time

import pytest
from conftest import flags, succeeded

pytestmark = pytest.mark.slow

STUDY = {
    "data.synthetic_patients": 30,
    "sweep.onh": "(20,40)",
    "train.epochs": 40,
    "train.checkpoint_seconds": 0.3,
    "controls": True,
    "saliency": True,
}
RESULTS = ("predictions.csv", "metrics.csv", "tables/sectors.csv")
# Kills are spread over the stages, and not over time, most of which is start-up. Each stage
# begins with the first of its files.
STAGES = {
    "drawing": "synthetic/*/*.jpg",
    "prepare": "config.json",
    "train": "models/*/checkpoints",
    "controls": "models/*-mask_only",
    "evaluate": "tables/missing.csv",
    "report": "tables/sectors.csv",
}
TARGETS = [*STAGES, "train", "train"]


def stage_of(workdir):
    return [None, *(name for name, pattern in STAGES.items() if any(workdir.glob(pattern)))][-1]


@pytest.mark.parametrize(("devices", "studies"), [(1, 20), (2, 8)])
def test_a_killed_study_ends_as_an_unbroken_one(launch, tmp_path, devices, studies):
    def start(name):
        study = [one for one in flags("", tmp_path / name, STUDY) if "data.path" not in one]
        return launch(*study, devices=devices)

    def is_killed(workdir, sign, delay):
        process = start(workdir.name)
        while not any(workdir.glob(sign)) and process.poll() is None:
            time.sleep(0.005)
        time.sleep(delay)
        process.kill()
        return process.wait() == -signal.SIGKILL

    succeeded(start("compiling"))
    process, seconds = start("unbroken"), dict.fromkeys([None, *STAGES], 0.0)
    while process.poll() is None:
        seconds[stage_of(tmp_path / "unbroken")] += 0.02
        time.sleep(0.02)
    succeeded(process)

    moments = random.Random(devices)
    for number in range(studies):
        stage, workdir = TARGETS[number % len(TARGETS)], tmp_path / str(number)
        delay = moments.uniform(0, seconds[stage])
        while not is_killed(workdir, STAGES[stage], delay):  # it ended sooner than the unbroken one
            shutil.rmtree(workdir)
            delay /= 2
        resumed = "Resuming" in succeeded(start(workdir.name))
        print(f"Killed {delay:.2f} s into {stage}; it resumed from a checkpoint: {resumed}")
        for name in RESULTS:
            assert (workdir / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
        assert not [*workdir.glob("models/*/checkpoints"), *workdir.rglob("*.partial")]
