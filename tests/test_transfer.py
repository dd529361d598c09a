"""Christopher's study: folds, the ten views, occlusion maps, and one small run of it all."""

from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from conftest import network
from sklearn.metrics import roc_auc_score
from test_views import record

from fundus_jax import main
from fundus_jax.api import open_run
from fundus_jax.attribution import occlusion
from fundus_jax.attribution.gradients import randomised
from fundus_jax.data import records
from fundus_jax.errors import InputError
from fundus_jax.spec import settings
from fundus_jax.training.step import Learner
from fundus_jax.views.square import VIEWS, SquareView

SMALL = {
    "model.name": "tiny",
    "model.pretrained": False,
    "image_size": 32,
    "folds": 2,
    "train.epochs": 2,
    "train.epoch_steps": 8,
    "train.batch_size": 8,
    "train.learning_rate": 3e-3,
    "occlusion.windows": 3,
}


def transfer(rows, folder, *command, **changes):
    rows.to_csv(folder / "labels.csv", index=False)
    values = {**SMALL, "data.path": folder / "labels.csv", **changes}
    flags = [f"--config.{name}={value}" for name, value in values.items()]
    main.run(["", *command, "--config=configs/transfer.py", f"--workdir={folder / 'run'}", *flags])
    return open_run(folder / "run")


def test_the_plan_lists_the_papers_sixty_models(rows, tmp_path):
    rows.to_csv(table := tmp_path / "labels.csv", index=False)
    main.run(
        [
            "",
            "plan",
            "--config=configs/transfer.py",
            f"--config.data.path={table}",
            f"--workdir={tmp_path}",
        ]
    )
    plan = pd.read_csv(tmp_path / "plan.csv")
    assert (
        plan.groupby(["network", "start"]).fold.nunique().tolist() == [10] * 6 and len(plan) == 60
    )
    assert set(plan.input_size) == {224}


def test_without_data_only_the_full_study_shrinks_to_the_demo():
    assert settings.load("configs/transfer.py", {}).model.name == "tiny"
    assert (
        settings.load("configs/transfer.py:quick", {}).model.name == "vgg16,inception_v3,resnet50"
    )


def test_the_ten_views_are_five_shifted_squares_and_their_mirrors():
    one = record((48, 50)) | {"field_radius": np.float32(40)}
    square = jax.jit(SquareView(40))
    views = [np.asarray(square(one, np.int32(view), None)[0]) for view in range(VIEWS)]
    np.testing.assert_allclose(views[0], one["image"][30:70, 28:68] / 255, atol=1e-5)
    np.testing.assert_allclose(views[4], one["image"][28:68, 30:70] / 255, atol=1e-5)
    np.testing.assert_allclose(views[1::2], np.flip(views[::2], axis=2), atol=1e-5)
    drawn = [np.array(square(one, np.int32(0), jax.random.key(seed))[0]) for seed in range(100)]
    assert {abs(np.array(views) - image).max(axis=(1, 2, 3)).argmin() for image in drawn} == set(
        range(10)
    )

    one["image"] = cv2.GaussianBlur(one["image"], (0, 0), 2)
    smaller = jax.jit(SquareView(20))(one, np.int32(0), None)[0]
    expected = cv2.resize(one["image"][30:70, 28:68], (20, 20), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(255 * smaller, expected, atol=1)


def test_an_occlusion_map_equals_a_loop_over_windows():
    model = network("tiny")
    weights, image = randomised(model, 0), np.random.default_rng(0).random((16, 16, 3), np.float32)
    output = jax.jit(lambda image: model.apply(weights, image[None], False)[0][0])
    total, count = np.zeros((2, 16, 16))
    for top, left in np.ndindex(3, 3):
        window, blanked = np.s_[4 * top : 4 * top + 8, 4 * left : 4 * left + 8], image.copy()
        blanked[window] = image.mean(axis=(0, 1))
        total[window] += abs(output(blanked) - output(image))
        count[window] += 1
    outputs = jax.jit(
        lambda *given: occlusion.occluded_outputs(Learner(model, None, None), weights, *given)
    )
    np.testing.assert_allclose(
        occlusion.occlusion_map(outputs, image, 3, 4), total / count, atol=1e-4
    )


@pytest.mark.studies
def test_a_whole_small_study(rows, tmp_path):
    rows["Ancestry"] = np.repeat(["<b>A", "=B"], 30)
    rows["site"] = rows.glaucoma
    rows[48:].to_csv(tmp_path / "other.csv", index=False)
    run = transfer(
        rows[:48],
        tmp_path,
        **{
            "report.by": "ancestry,diet",
            "data.external": tmp_path / "other.csv",
            "report.photographs": True,
        },
    )

    tested = run.predictions.query("dataset == 'labels' and split == 'test'")
    assert sorted(tested.image) == sorted(rows.image[:48])
    figures = run.metrics.query("level == 'image'").set_index(["dataset", "metric"]).value
    by_fold = [roc_auc_score(fold.label, fold.prediction) for _, fold in tested.groupby("fold")]
    assert figures["labels", "auc"] == pytest.approx(
        np.mean(by_fold)
    )  # the folds are alike in size
    assert figures["labels", "auc_fold_sd"] == pytest.approx(np.std(by_fold, ddof=1))
    external = (
        run.predictions.query("dataset == 'other'").groupby("image")[["label", "prediction"]].mean()
    )
    assert figures["other", "auc"] == pytest.approx(roc_auc_score(*external.T.to_numpy()))

    case, model = tested.iloc[0], network("tiny")
    number = int(run.photos.set_index("image").record[case.image])
    stored = records.open_records(run.records_folder("labels"))[number] | {"target": np.float32(0)}
    views = jax.jit(
        jax.vmap(lambda view, stored: SquareView(32)(stored, view, None)[0], (0, None))
    )(np.arange(10), stored)
    weights = model.load(run.path / "models" / case.model / "weights.safetensors")
    logits = jax.jit(lambda: model.apply(weights, views, False)[0])()
    assert case.prediction == pytest.approx(float(jax.nn.sigmoid(logits).mean()), abs=1e-4)

    page = (run.path / "report.html").read_text()
    assert page.count("<img") == 6 and "no figures by diet" in page and "moderate-to-severe" in page
    assert "1.00 from the site" in page and run.table("controls").value.max() == 1
    assert "&lt;b&gt;A minus =B" in page and "<b>A" not in page and "synthetic0" not in page
    folder, output = Path(rows.image[0]).parent, tmp_path / "new.csv"
    main.run(["", "predict", f"--workdir={run.path}", f"--photos={folder}", f"--output={output}"])
    scores = pd.read_csv(output).set_index("image").rename(lambda name: str(folder / name))
    np.testing.assert_allclose(scores.prediction[external.index], external.prediction, atol=2e-5)
    assert scores[case.model][case.image] == pytest.approx(case.prediction, abs=2e-5)

    (run.path / "models" / case.model / "weights.safetensors").unlink()
    with pytest.raises(InputError, match="another fold of its network is missing"):
        transfer(rows[:48], tmp_path, "--finished_only")
    with pytest.raises(InputError, match="folds was 2 and is now 3"):
        transfer(rows[:48], tmp_path, folds=3)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda rows: rows.assign(glaucoma="0"), {}, "only one class"),
        (lambda rows: rows[:24], {"folds": 15}, "Too few patients for 15 folds: 6 have glaucoma"),
        (lambda rows: rows.assign(mean_deviation="bad"), {}, "mean_deviation column takes numbers"),
        (lambda rows: rows, {"report.by": "image"}, "60 values, over the limit"),
        (lambda rows: rows, {"model.name": "inception_v3"}, "at least 75"),
        (lambda rows: rows, {"sweep.onh": "30"}, "belong to configs/roar.py"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(rows, tmp_path, change, settings, message):
    with pytest.raises(InputError, match=message):
        transfer(change(rows), tmp_path, **settings)
    assert not (tmp_path / "run/records").exists()
