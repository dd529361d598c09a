"""Stops, damage, divergence and lack of room, within one process."""

import contextlib
import dataclasses
import resource
import shutil
import signal
import stat

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import planned
from hypothesis import given
from hypothesis import strategies as st
from test_training import LEARNER, MASKS, SCHEDULE, batches, outcome, train

from fundus_jax.errors import InputError, Stopped, explained
from fundus_jax.run import plan
from fundus_jax.runtime import machine
from fundus_jax.runtime.jobs import Share
from fundus_jax.spec import cost
from fundus_jax.training import checkpoints, loop, starts
from fundus_jax.training.outcome import failure, is_trained

pytestmark = pytest.mark.cluster

EVERY_STEP = dataclasses.replace(SCHEDULE, checkpoint_seconds=0)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("unbroken"), MASKS)
    return folder


def assert_equal_members(folder, other, names=MASKS):
    for name in names:
        jax.tree.map(np.testing.assert_array_equal, outcome(folder / name), outcome(other / name))


@pytest.mark.parametrize(("number", "step"), [(signal.SIGTERM, 7), (signal.SIGINT, 4)])
def test_a_signal_saves_first_and_the_rest_equals_an_unbroken_run(
    tmp_path, unbroken, stop_at, number, step
):
    with pytest.raises(Stopped):
        train(tmp_path, MASKS, on_step=stop_at(step, number))
    train(tmp_path, MASKS, on_step=(steps := []).append)
    assert len(steps) == 12 - step
    assert_equal_members(tmp_path, unbroken)
    assert {file.name for file in (tmp_path / "onh").iterdir()} == {
        *("weights.safetensors", "history.csv", "events.out.tfevents.losses")
    }


def test_a_program_that_leaves_out_the_cpu_backend_still_saves(tmp_path, stop_at, monkeypatch):
    def without_cpu(backend=None, devices=jax.devices):
        if backend:  # as under JAX_PLATFORMS=cuda
            raise RuntimeError(f"Unknown backend {backend}")
        return devices()

    monkeypatch.setattr(jax, "devices", without_cpu)
    with pytest.raises(Stopped):
        train(tmp_path, MASKS, on_step=stop_at(2))
    assert checkpoints.resume_steps([tmp_path / name for name in MASKS]) == [2, 2, 2]


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda file: file.write_bytes(b"")])
def test_a_damaged_checkpoint_sends_its_group_back_one(tmp_path, unbroken, stop_at, capsys, damage):
    with pytest.raises(Stopped):
        train(tmp_path, MASKS, EVERY_STEP, stop_at(3))
    files = filter(lambda path: path.is_file(), (tmp_path / "onh/checkpoints/3").rglob("*"))
    damage(max(files, key=lambda file: file.stat().st_size))
    train(tmp_path, MASKS)
    assert "onh's checkpoint at step 3 is damaged, so it goes back to 2" in capsys.readouterr().out
    assert_equal_members(tmp_path, unbroken)


def test_if_no_checkpoint_can_be_read_none_is_touched(tmp_path, stop_at):
    with pytest.raises(Stopped):
        train(tmp_path, MASKS, EVERY_STEP, stop_at(2))
    for seal in tmp_path.glob("onh/checkpoints/*/seal.json"):
        seal.write_text("{")
    with pytest.raises(InputError, match="No checkpoint in"):
        train(tmp_path, MASKS)
    assert len(list(tmp_path.glob("*/checkpoints/[12]"))) == 6


def test_a_group_killed_between_its_members_weights_has_no_steps_left(
    tmp_path, unbroken, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(checkpoints, "remove", lambda folder: 1 / 0)
        train(tmp_path, MASKS)
    assert [is_trained(tmp_path / name) for name in MASKS] == [True, False, False]
    train(tmp_path, ["onh", "periphery"])
    assert_equal_members(tmp_path, unbroken)


@contextlib.contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax's
def test_a_checkpoint_that_finds_no_room_leaves_the_last_one(tmp_path, unbroken, stop_at):
    with pytest.raises(Stopped):
        train(tmp_path, MASKS, on_step=stop_at(2))
    with pytest.raises((OSError, ValueError)) as raised, files_of_at_most(20_000):
        train(tmp_path, MASKS, EVERY_STEP)
    assert "The disk is full" in explained(raised.value)
    assert [path.name for path in tmp_path.glob("*/checkpoints/[0-9]*")] == ["2"] * 3
    train(tmp_path, MASKS)
    assert_equal_members(tmp_path, unbroken)


def test_a_member_that_turns_nan_fails_alone(tmp_path, unbroken):
    weights, data = LEARNER.network.random_weights(0), (batches(14, 0), batches(6, 1))
    trainees = [
        loop.Trainee(tmp_path / name, weights, 7, *data, mask) for name, mask in MASKS.items()
    ]
    with pytest.MonkeyPatch.context() as patch:
        # In the second epoch, so that it has good weights to fall back on, and must not.
        def poisoned(learner, group, state, sets, validate=loop._validate, epochs=iter(range(3))):  # noqa: B008
            found = validate(learner, group, state, sets)
            return [np.float32("nan"), *found[1:]] if next(epochs) == 1 else found

        patch.setattr(loop, "_validate", poisoned)
        loop.train_group(LEARNER, trainees, SCHEDULE, float)
    assert "in epoch 2" in failure(tmp_path / "none") and not is_trained(tmp_path / "none")
    assert_equal_members(tmp_path, unbroken, ["onh", "periphery"])


def test_a_failed_member_is_reported_and_enters_no_average(study, rows, monkeypatch, capsys):
    def poisoned(seed, seeds=[]):  # noqa: B006
        seeds.append(seed)
        factor = np.nan if seed != seeds[0] else 1
        return jax.tree.map(lambda array: array * factor, LEARNER.network.random_weights(seed))

    sweep = {"sweep.onh": "()", "sweep.seeds": 2, "folds": 1}
    with monkeypatch.context() as patch:
        patch.setattr(starts, "_start", lambda *given: poisoned)
        workdir = study(rows, settings=sweep)  # both seeds train in one group
    assert "failed: glaucoma-none-seed1" in capsys.readouterr().out
    assert "its loss turned NaN" in (workdir / "report.html").read_text()
    predictions = pd.read_csv(workdir / "predictions.csv")
    assert set(predictions.model) == {"glaucoma-none-seed0"} and not predictions.prediction.hasnans
    alone = study(rows, "evaluate", workdir="alone", settings={"sweep.onh": "()", "folds": 1})
    pd.testing.assert_frame_equal(*(pd.read_csv(run / "metrics.csv") for run in (workdir, alone)))


def test_when_all_fail_other_settings_may_use_the_workdir(study, rows, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"Lower train\.learning"):
        patch.setattr(loop, "_validate", lambda *given: [np.float32("nan")] * 2)
        study(rows)
    workdir = study(rows, "train", settings={"train.learning_rate": 1e-3})
    assert len(list(workdir.glob("models/*/weights.safetensors"))) == 2


def test_a_report_on_one_jobs_part_says_what_is_missing(study, rows, capsys):
    sweep = {"controls": True, "saliency": True, "sweep.vcdr_seeds": 1}
    with pytest.raises(InputError, match="Train them first"):
        study(rows, "--finished_only", words="all", settings=sweep)
    study(rows, "--job=2/2", words="all", settings=sweep)
    workdir = study(rows, "--finished_only", words="all", settings=sweep)
    assert "unfinished: glaucoma-none-seed0, vcdr-none-seed0" in " ".join(
        capsys.readouterr().out.split()
    )
    page = (workdir / "report.html").read_text()
    assert "This study is incomplete" in page and "The unmasked model is missing" in page
    assert not (workdir / "models/glaucoma-none-seed0").exists()
    assert stat.S_IMODE(workdir.stat().st_mode) == 0o700
    shutil.rmtree(workdir / "models/vcdr-onh30-seed0")  # and with a whole task gone
    study(rows, "--finished_only", words="all", settings=sweep)
    assert len(pd.read_csv(workdir / "tables/missing.csv")) == 3


def test_a_member_that_trains_again_keeps_no_earlier_output(study, rows):
    member = study(rows, "evaluate") / "models/glaucoma-onh30-seed0"
    (member / "weights.safetensors").unlink()
    assert list(member.rglob("*.npy"))
    study(rows, "train")
    assert is_trained(member) and not list(member.rglob("*.npy"))


@given(st.lists(st.floats(1, 1000), max_size=80), st.integers(1, 12))
def test_jobs_take_each_member_once_and_differ_by_at_most_one_member(costs, jobs):
    parts = [Share(job + 1, jobs).of(dict(enumerate(costs))) for job in range(jobs)]
    assert sorted(item for part in parts for item in part) == list(range(len(costs)))
    loads = [sum(costs[item] for item in part) for part in parts]
    assert max(loads) - min(loads) <= max(costs, default=0) + 1e-6


def test_the_papers_study_is_balanced_over_eight_jobs():
    parts = [plan.part_of(planned("roar.py:all"), Share(job + 1, 8)) for job in range(8)]
    loads = [sum(map(cost.step_work, part)) for part in parts]
    assert max(loads) < 1.05 * np.mean(loads)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--job=0/4"], "from 1/N to N/N"),
        (["--coordinator=node1"], "takes ADDRESS:PORT"),
        (["--job="], "from 1/N to N/N"),
        (["report", "--job=1/4"], "--job only trains"),
        (["train", "--finished_only"], "only evaluates or reports"),
        (["--config.train.devices_per_member=3"], r"only into \[1, 2\] equal parts"),
    ],
)
def test_flags_that_cannot_work_are_refused(study, rows, words, message):
    with pytest.raises(InputError, match=message):
        study(rows, *words)


def test_a_model_beyond_the_jobs_memory_is_refused_at_once(study, rows, tmp_path, monkeypatch):
    (tmp_path / "slurm/job").mkdir(parents=True)
    (tmp_path / "slurm/job/memory.max").write_text("max\n")
    (tmp_path / "slurm/memory.max").write_text("4000000000\n")
    (tmp_path / "membership").write_text("0::/slurm/job\n")
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(InputError, match=r"has 4\.0 GB.*train\.batch_size"):
        study(rows, settings={"model.name": "resnet50", "image_size": 512})
    assert not (tmp_path / "run/records").exists()


def test_xlas_own_lack_of_memory_names_the_settings():
    with pytest.raises(jax.errors.JaxRuntimeError) as raised:
        jax.numpy.ones(2**50).block_until_ready()
    assert "Lower train.members_per_device" in explained(raised.value)
