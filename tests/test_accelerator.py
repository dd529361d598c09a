"""The path that a GPU takes, run on the CPU."""

import errno
import fcntl
import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import planned
from test_training import batches

from fundus_jax.errors import InputError
from fundus_jax.models import network
from fundus_jax.runtime import hosts, machine
from fundus_jax.spec import cost
from fundus_jax.training import ensemble, feeds, layout, resident, tuning
from fundus_jax.training.batches import Batches, examples
from fundus_jax.views.crop import CropView, Mask, only_window


@pytest.fixture
def as_gpu(monkeypatch):
    """Programs that were traced for one kind of device must not serve the other."""

    def forget():
        ensemble._lift.cache_clear()
        network.network.cache_clear()

    def become(memory=40e9):
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        monkeypatch.setattr(layout, "device_memory", lambda: memory)
        forget()

    yield become
    forget()


@pytest.mark.parametrize(
    ("seeds", "parts"), [([0], 1), ([0, 0, 0], 1), ([0, 1, 0], 1), ([0, 1], 2)]
)
def test_resident_records_give_the_batches_that_reading_gives(monkeypatch, seeds, parts):
    monkeypatch.setattr(resident, "CHUNK", 4)
    records, numbers = list(batches(11, 0).examples), [10, 3, 7, 0, 9, 4]
    group, targets = ensemble.Ensemble(len(seeds), parts), np.linspace(0, 1, 6)

    def fed(source):
        return list(group.feed(seeds, lambda seed: source.shuffled(seed, 1, 4), source.resident))

    expected = fed(Batches(examples(records, numbers, targets), 4))
    found = fed(Batches(examples(None, numbers, targets), 4, resident=resident.Resident(records)))
    jax.tree.map(np.testing.assert_array_equal, found, expected)
    if len(seeds) > 1:
        assert found[0]["image"].sharding.is_equivalent_to(
            expected[0]["image"].sharding, found[0]["image"].ndim
        )


@pytest.mark.cluster
@pytest.mark.parametrize("devices", [1, 2])
def test_a_study_compiles_its_large_programs_ahead(
    study, rows, as_gpu, monkeypatch, caplog, devices
):
    as_gpu()
    chosen = jax.devices()[:devices]
    for name in ("devices", "local_devices"):
        monkeypatch.setattr(jax, name, lambda *_, **__: chosen)
    monkeypatch.setattr(layout, "STACKED_PIXELS", 8 * 32**2)
    settings = {"image_size": 64, "sweep.periphery": "(10,20)", "sweep.seeds": 2, "saliency": True}
    with jax.log_compiles():
        run = study(rows, "evaluate", settings=settings)
    # Only this thread's are logged: for each of the two sizes, the end of an epoch.
    assert len(re.findall(r"Finished XLA compilation of jit\((alone|together)", caplog.text)) == 2
    predictions = pd.read_csv(run / "predictions.csv")
    assert predictions.model.nunique() == 8 and predictions.prediction.between(0, 1).all()


@pytest.mark.parametrize("side", [32, 33])
def test_a_window_that_was_cut_beforehand_gives_the_same_input(side):
    record, view = batches(1, 0).examples[0], jax.jit(CropView(side, sealed=True))
    random, mask = np.random.default_rng(0), Mask.of("periphery", 45)
    image = random.integers(256, size=(64, 64, 3), dtype=np.uint8)
    field = {"ellipses": np.full((2, 4), 32.0), "box": np.array([0, 0, 64, 64.0])}
    for disc in random.uniform(0, 64, (8, 2)).astype(np.float32):
        whole = {**record, **field, "image": image, "disc": disc}
        found, expected = (
            view(one, mask, jax.random.key(1))[0] for one in (only_window(whole, side), whole)
        )
        np.testing.assert_allclose(found, expected, atol=1e-6)
        assert expected.std() > 0


@pytest.mark.studies
def test_windows_that_stay_in_memory_train_the_same_models(study, rows, monkeypatch):
    settings = {"image_size": 64, "sweep.onh": "()", "sweep.periphery": "(20,)", "train.epochs": 1}
    cut = mock.Mock(wraps=only_window)
    monkeypatch.setattr(resident, "only_window", cut)
    runs = [study(rows, "train", settings=settings)]
    assert cut.call_count == len(rows) + 1
    monkeypatch.setattr(feeds, "CPU_SHARE", 0)
    runs.append(study(rows, "train", workdir="read", settings=settings))
    kept, read = (
        pd.read_csv(run / "models/glaucoma-periphery20-seed0/history.csv") for run in runs
    )
    pd.testing.assert_frame_equal(kept, read, atol=1e-5)
    assert cut.call_count == len(rows) + 1


@pytest.mark.parametrize(("stacked_seconds", "expected"), [(2.0, 9), (4.0, 1)])
def test_the_faster_group_size_wins_and_is_kept(as_gpu, tmp_path, stacked_seconds, expected):
    as_gpu()
    kin = [one for one in planned("roar.py:glaucoma").members if one.view.side == 160]
    timed = mock.Mock(side_effect=lambda some: {1: 1.0, 3: stacked_seconds}[len(some)])
    assert tuning.most_per_device(kin, 100, 3, timed, tmp_path) == 1 and not timed.called
    for _ in range(2):
        assert tuning.most_per_device(kin, 30_000, 3, timed, tmp_path) == expected
    assert timed.call_count == 2


@pytest.mark.cluster
def test_a_long_study_times_its_groups_on_the_device(study, rows, as_gpu, monkeypatch):
    as_gpu()
    monkeypatch.setattr(tuning, "WORTHWHILE_STEPS", 0)
    run = study(rows, "train", settings={"sweep.onh": "(10,20,30)", "train.epochs": 1})
    (found,) = (json.loads(file.read_text()) for file in run.glob("group_sizes/tiny_32px_*.json"))
    alone, stacked = (found["seconds_per_member"][size] for size in "12")
    assert min(alone, stacked) > 0 and (found["most"] > 1) == (stacked < alone)
    assert len(list(run.glob("models/*/weights.safetensors"))) == 4


def test_a_plan_allows_for_reading_what_does_not_stay_on_the_device(monkeypatch):
    monkeypatch.setattr(machine, "accelerators", lambda: ["a small GPU"])
    members = {one.view.side: one for one in planned("roar.py:glaucoma").members}
    seconds = [cost.reading_seconds(members[side], 24_000, 512, 16e9) for side in (512, 32)]
    assert seconds == [pytest.approx(0.011, abs=0.001), 0]


def test_hosts_meet_about_once_a_second_and_not_at_every_step(monkeypatch):
    clock, met = [0.0], []
    monkeypatch.setattr(hosts.time, "monotonic", lambda: clock[0])
    pace = hosts.Pace(lambda own: met.append(clock[0]) or [own, own])
    for _ in range(1000):
        clock[0] += 0.01
        pace.poll(lambda: 0)
    assert len(met) < 20 and np.diff(met).max() < 1.1
    assert pace.poll(lambda: 7, now=True) == [7, 7]


def test_only_small_inputs_are_stacked_and_records_leave_them_less_room(as_gpu):
    as_gpu(10e9)

    def group_size(side, reserved=0):
        most = layout.worth_stacking(16, side)
        return layout.Layout(jax.devices()[:1], 16, 1e8, 5e8, 0, 0, most, reserved).group_size()

    assert [group_size(32), group_size(32, reserved=5e9), group_size(512)] == [9, 5, 1]


def test_a_slurm_job_with_a_gpu_does_not_fall_back_to_the_cpu(study, rows, monkeypatch):
    monkeypatch.setattr(machine, "accelerators", list)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    with pytest.raises(InputError, match="SLURM gave this job a GPU, but JAX can use none"):
        study(rows, "train")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    machine.check_gpus()


def test_locks_that_do_not_work_are_found_before_prepare(study, rows, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "lockf", refuse)
    with pytest.raises(InputError, match="no working locks"):
        study(rows, "train")
    assert not list((tmp_path / "run").iterdir())


@pytest.mark.cluster
def test_the_benchmarks_run_on_a_bare_machine():
    flags = ["step", "sweep", "probe", "--in_memory", "--tiny", "--modes=", "--rounds=1"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", *flags], cwd=Path(__file__).parents[1], text=True
    )
    assert len(re.findall(r"\| [\d.]+ \([^|]*\| no peer", printed)) == 6


@pytest.mark.studies
def test_a_cpu_validates_large_pictures_in_small_batches_with_the_same_losses(
    study, rows, monkeypatch
):
    def history(workdir):
        folder = study(rows, "train", workdir=workdir, settings={"sweep.onh": "()"})
        return pd.read_csv(folder / "models/glaucoma-none-seed0/history.csv")

    expected, sizes, in_order = history("whole"), set(), Batches.in_order
    monkeypatch.setattr(feeds, "LARGE_SIDE", 32)
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    monkeypatch.setattr(
        Batches, "in_order", lambda own, steps: sizes.add(own.batch_size) or in_order(own, steps)
    )
    pd.testing.assert_frame_equal(history("small"), expected, atol=1e-5)
    assert sizes == {4}
