"""Whole commands in processes of their own: devices, hosts on loopback, jobs and signals."""

import os
import signal
import socket
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import flags, succeeded, wait_for

pytestmark = pytest.mark.cluster

# Six members in two seeds: neither four devices nor two hosts divide their groups evenly.
SWEEP = {"sweep.onh": "(20,40)", "sweep.seeds": 2, "train.epochs": 3, "saliency": True}
LONG = {"sweep.onh": "()", "train.epochs": 80}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def two_hosts(launch, *arguments, devices=1):
    address = f"--coordinator=127.0.0.1:{free_port()}"
    return [launch(*arguments, address, f"--host={host}/2", devices=devices) for host in (1, 2)]


def predictions(workdir):
    return pd.read_csv(workdir / "predictions.csv")


@pytest.fixture
def on_one_device(launch, cohort_file, tmp_path_factory):
    workdir = tmp_path_factory.getbasetemp() / "one_device"
    if not (workdir / "saliency.npz").exists():
        succeeded(launch("evaluate", *flags(cohort_file, workdir, SWEEP)))
    return workdir


@pytest.mark.parametrize(
    ("hosts", "devices", "layout"),
    [
        (1, 4, {}),  # four members side by side, then two with split batches
        (2, 2, {"train.members_per_device": 2}),  # one group, with two spare slots
        (2, 1, {"train.devices_per_member": 2}),  # each batch is split across the hosts
    ],
)
def test_devices_and_hosts_agree_within_rounding(
    launch, cohort_file, tmp_path, on_one_device, hosts, devices, layout
):
    arguments = "evaluate", *flags(cohort_file, tmp_path / "run", SWEEP | layout)
    if hosts == 1:
        succeeded(launch(*arguments, devices=devices))
    else:
        leader, follower = map(succeeded, two_hosts(launch, *arguments, devices=devices))
        assert "Output:" in leader and "Output:" not in follower
    found, expected = predictions(tmp_path / "run"), predictions(on_one_device)
    # Adam can make much of one ReLU that rounds the other way, so some members differ more.
    differences = abs(found.prediction - expected.prediction)
    print(f"Differences: median {differences.median():.1e}, largest {differences.max():.1e}")
    assert expected.prediction.std() > 0.01 and differences.median() < 1e-4
    pd.testing.assert_frame_equal(found, expected, atol=5e-3)
    maps, alone = (dict(np.load(run / "saliency.npz")) for run in (tmp_path / "run", on_one_device))
    assert all(abs(maps[name] - alone[name]).sum() < 0.05 for name in alone)  # each sums to 1


def test_jobs_that_start_together_equal_one_run(launch, cohort_file, tmp_path, on_one_device):
    study = flags(cohort_file, workdir := tmp_path / "run", SWEEP)
    for log in map(succeeded, [launch(*study, f"--job={job}/3", umask=0) for job in (1, 2, 3)]):
        assert "has 2 of the models" in log
    assert "Incomplete" not in succeeded(launch(*study, "--finished_only", umask=0))
    pd.testing.assert_frame_equal(
        predictions(workdir), predictions(on_one_device), check_exact=True
    )
    assert [path for path in (workdir, *workdir.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_a_member_in_training_is_safe_from_other_commands_and_sigterm(
    launch, cohort_file, tmp_path
):
    study = flags(cohort_file, workdir := tmp_path / "run", LONG)
    job = launch(*study, "--job=1/1")
    wait_for(workdir, "models/*/events*", job)
    job.send_signal(signal.SIGSTOP)  # it has no checkpoint yet, so only its locks protect it
    for arguments, message in [
        (["--job=1/2"], "Another command is training glaucoma-none-seed0"),
        ([], "Another command is training glaucoma-none-seed0"),
        (["--job=2/2", "--config.image_size=48"], "image_size was 32 and is now 48"),
    ]:
        rival = launch(*study, *arguments)
        assert rival.wait(120) == 1 and message in rival.log(), rival.log()
    job.terminate()
    job.send_signal(signal.SIGCONT)
    assert job.wait(60) == 143 and "The same command resumes" in job.log()
    assert [path for path in workdir.rglob("*") if path.stat().st_mode & 0o077] == []
    assert "Resuming glaucoma-none-seed0" in succeeded(launch("train", *study))


def test_a_signal_to_one_host_saves_and_stops_both(launch, cohort_file, tmp_path):
    arguments = "train", *flags(cohort_file, tmp_path / "run", LONG)
    for number in (signal.SIGTERM, signal.SIGINT):  # the second time, both hosts restore
        leader, follower = two_hosts(launch, *arguments)
        for curves in (tmp_path / "run").glob("models/*/events*"):
            curves.unlink()
        wait_for(tmp_path / "run", "models/*/events*", leader)
        follower.send_signal(number)
        assert [leader.wait(60), follower.wait(60)] == [128 + number] * 2, leader.log()
    assert "Resuming" in leader.log() and "Resuming" in succeeded(launch(*arguments, devices=4))


def test_members_on_two_hosts_are_saved_at_one_step_and_resume(launch, cohort_file, tmp_path):
    arguments = "train", *flags(cohort_file, tmp_path / "run", {"train.epochs": 40})
    leader, follower = two_hosts(launch, *arguments)
    wait_for(tmp_path / "run", "models/*/events*", leader)
    leader.terminate()
    assert [leader.wait(60), follower.wait(60)] == [143, 143], leader.log()
    steps = [
        seal.parent.name for seal in (tmp_path / "run").glob("models/*/checkpoints/*/seal.json")
    ]
    assert len(steps) == 2 and len(set(steps)) == 1
    assert succeeded(launch(*arguments)).count(f"at step {steps[0]} of") == 2


def test_the_leaders_refusal_reaches_the_other_host(launch, tmp_path):
    for host in two_hosts(launch, *flags(tmp_path / "gone.csv", tmp_path / "run")):
        assert host.wait(60) == 1 and "Cannot find" in host.log() and "Traceback" not in host.log()


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if os.geteuid() or subprocess.call(["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", disk]):
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.check_call(["umount", "--lazy", disk])


def test_a_disk_that_fills_in_any_stage_gives_one_message_and_costs_nothing(
    launch, cohort_file, tmp_path, small_disk
):
    settings = {"train.checkpoint_seconds": 0, "train.epochs": 1}
    study, stops = flags(cohort_file, small_disk / "run", settings), 0
    for size in range(300, 4000, 300):
        subprocess.check_call(["mount", "-o", f"remount,size={size}k", small_disk])
        if (process := launch(*study)).wait(300) == 0:
            break
        stops += 1
        assert "Traceback" not in process.log(), process.log()
        assert "The disk is full" in process.log(), process.log()
    succeeded(launch("evaluate", *flags(cohort_file, tmp_path / "run", settings)))
    assert stops > 2 and predictions(small_disk / "run").equals(predictions(tmp_path / "run"))
