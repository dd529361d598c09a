import json
import os
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from fundus_jax.errors import InputError
from fundus_jax.spec import splits

ROOT = Path(__file__).parents[1]


def program(*arguments, cwd, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    command = [sys.executable, "-m", "fundus_jax.main", *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.studies
def test_the_study_finds_the_planted_evidence(tmp_path):
    sweep = [
        "--config.sweep.onh=(30,)",
        "--config.sweep.periphery=(1,30)",
        "--config.sweep.seeds=2",
        "--config.folds=1",
        "--config.saliency=False",
    ]
    result = program("--config=configs/roar.py:all", *sweep, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    workdir = tmp_path / "runs/synthetic-all"
    assert workdir.stat().st_mode & 0o077 == 0
    assert (
        "synthetic eyes" in result.stdout
        and json.loads((workdir / "config.json").read_text())["synthetic"]
    )
    for name in ("plan.csv", "photos.csv", "predictions.csv", "metrics.csv"):
        assert set(pd.read_csv(workdir / name).dataset) == {"synthetic"} and name in result.stdout
    assert (workdir / "figures/crop_size.png").stat().st_size > 10_000
    assert "synthetic eyes" in (workdir / "report.html").read_text()
    assert len(list(workdir.glob("models/*-seed*/events.out.tfevents.*"))) == 12

    metrics = (
        pd.read_csv(workdir / "metrics.csv")
        .set_index(["metric", "level", "mode", "policy", "diameter"])
        .sort_index()
    )
    auc, r2 = metrics.loc["auc", "patient", "retrain"], metrics.loc["r2", "image", "retrain"]
    assert auc.value["none", 0] > 0.9 and r2.value["none", 0] > 0.6
    assert r2.value["periphery", 30] > 0.6  # the cup
    assert auc.ci_low["onh", 30] > 0.5  # the nerve-fibre defects
    assert auc.value["periphery", 1] == 0.5  # one pixel, less its own background

    predictions = pd.read_csv(workdir / "predictions.csv")
    assert set(predictions.split) == {"validation", "test"}
    occluded = predictions.query(
        "task == 'glaucoma' and split == 'test' and mode == 'occlusion' and policy == 'onh'"
    )
    assert set(occluded.model) == {"glaucoma-none-seed0", "glaucoma-none-seed1"}
    assert (occluded.groupby("image").prediction.nunique() == 2).all()
    patients = (
        occluded.groupby(["patient", "image"])[["label", "prediction"]]
        .mean()
        .groupby("patient")
        .max()
    )
    assert metrics.value["auc", "patient", "occlusion", "onh", 30] == pytest.approx(
        sk.roc_auc_score(*patients.T.to_numpy())
    )


@pytest.mark.studies
def test_a_second_run_trains_only_what_is_new_and_refuses_what_changed(study, rows):
    workdir = study(rows, "evaluate")
    first = pd.read_csv(workdir / "predictions.csv")
    written = {
        file: file.stat().st_mtime_ns for file in workdir.glob("models/*/weights.safetensors")
    }
    study(rows.assign(age="50"), "evaluate", settings={"sweep.onh": "(30,50)"})
    assert len(list(workdir.glob("models/*/weights.safetensors"))) == len(written) + 1 == 3
    assert all(file.stat().st_mtime_ns == time for file, time in written.items())
    second = pd.read_csv(workdir / "predictions.csv")
    pd.testing.assert_frame_equal(second[second.diameter != 50].reset_index(drop=True), first)

    before = {file: file.read_bytes() for file in workdir.glob("*.*")}
    with pytest.raises(InputError, match=r"train\.epochs was 2 and is now 3"):
        study(rows, settings={"train.epochs": 3})
    with pytest.raises(InputError, match=r"data changed \(glaucoma differs: \S+00_right.jpg, "):
        study(rows.assign(glaucoma=rows.glaucoma[::-1].to_numpy()))
    with pytest.raises(InputError, match=r"data changed \(rows removed: \S+00_right.jpg\)"):
        study(rows[1:])
    assert before == {file: file.read_bytes() for file in workdir.glob("*.*")}


def test_trained_models_are_never_tested_on_another_split(study, rows, monkeypatch):
    before = ((workdir := study(rows, "train")) / "photos.csv").read_text()
    monkeypatch.setattr(splits, "_hash", lambda seed, patient: patient)  # as a later release might
    assert (study(rows, "prepare") / "photos.csv").read_text() == before
    (workdir / "splits.csv").unlink()
    with pytest.raises(InputError, match="another split"):
        study(rows)


def test_training_starts_at_the_base_rate(study, rows):
    rows["split"] = np.repeat(["train", "validation", "test"], [40, 8, 12])
    rows.loc[:39, "glaucoma"] = ["1"] * 32 + ["0"] * 8
    workdir = study(rows, "evaluate", settings={"train.learning_rate": 1e-9})
    np.testing.assert_allclose(pd.read_csv(workdir / "predictions.csv").prediction, 0.8, atol=1e-4)


@pytest.mark.studies
def test_test_labels_change_no_prediction(study, rows):
    rows["split"] = np.repeat(["train", "validation", "test"], [40, 8, 12])
    changed = rows.assign(
        vcdr=rows.vcdr.where(rows.split != "test", (rows.vcdr.astype(float) / 2).astype(str))
    )
    runs = [
        study(table, "evaluate", words="vcdr,paper", workdir=name)
        for name, table in (("a", rows), ("b", changed))
    ]
    first, second = (pd.read_csv(run / "predictions.csv") for run in runs)
    assert first.prediction.equals(second.prediction) and not first.label.equals(second.label)


def test_two_commands_cannot_share_a_workdir(study, rows, tmp_path):
    with (
        filelock.FileLock(tmp_path / "run/.lock"),
        pytest.raises(InputError, match="Another command"),
    ):
        study(rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: Path("nowhere.csv"), "Cannot find nowhere.csv"),
        (lambda rows: Path(rows.image[0]).parent, "is a folder"),
        (lambda rows: rows.drop(columns="glaucoma"), "no column 'glaucoma'"),
        (lambda rows: rows.assign(glaucoma="1"), "only one class"),
        (lambda rows: rows[:12], "Too few patients: 6"),
        (
            lambda rows: rows.assign(glaucoma=["1"] * 2 + ["0"] * 58),
            "split has only one class",
        ),
        (lambda rows: rows.assign(image=rows.image + "x"), r"60 of 60 .*file not found \(60\)"),
        (
            lambda rows: rows.assign(split=["train", "test"] * 30),
            "patients are in more than one split",
        ),
        (lambda rows: rows.assign(split=["train"] * 40 + ["test"] * 20), "in the validation split"),
    ],
)
def test_bad_data_is_refused_before_training(study, rows, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        study(change(rows))
    assert not (tmp_path / "run/models").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.epoch": 3}, "Did you mean train.epochs"),
        ({"batch_size": 3}, "Did you mean train.batch_size"),
        ({"train.epochs": "ten"}, "cannot be 'ten'"),
        ({"train.batch_size": 0}, "must be from 2"),
        ({"model.name": "resnet5"}, "dinov2_small, inception_v3, resnet18, resnet50"),
        ({"sweep.onh": "(10,200)"}, "at most 100"),
        ({"sweep.sector": "remove:left"}, "one of temporal, superotemporal"),
        ({"sweep.ring": "keep:50-30"}, "inner and the outer diameter"),
        ({"data.source": "hyg"}, "drishti_gs, g1020, hygd, manifest"),
        ({"data.columns.patient": "MRN"}, "no column 'MRN'"),
        ({"model.pretrained": True}, "no pretrained weights"),
        (
            {"model.pretrained": True, "model.weights": "gone.safetensors"},
            "Cannot read gone.safetensors",
        ),
    ],
)
def test_bad_settings_are_refused_before_training(study, rows, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        study(rows, settings=settings)
    assert not (tmp_path / "run/models").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a config"),
        (["trian", "--config=configs/roar.py"], "'trian' is not a command"),
        (["--config=configs/roar.py:glaucome"], "no word 'glaucome'"),
        (["--config=configs/rore.py:glaucoma"], "Cannot find configs/rore.py"),
        (["--config=configs/roar.py", "--workdri=a"], "workdri"),
        (["--config=configs/roar.py:glaucoma,quick"], "Cannot get the pretrained weights"),
    ],
)
def test_an_error_is_one_line_and_a_non_zero_exit(tmp_path, arguments, message):
    result = program(*arguments, cwd=tmp_path, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr


def test_the_device_side_imports_no_data_library():
    modules = "fundus_jax.views.crop, fundus_jax.models.resnet, fundus_jax.training.ensemble"
    unwanted = {"grain", "tensorflow_datasets", "cv2"}
    code = f"import sys, {modules}; print({unwanted} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip()
        == "set()"
    )
