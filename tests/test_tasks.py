"""Any column as a target, folds by default, and a workdir that remembers."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds
from conftest import planned, study_in
from sklearn.metrics import r2_score, roc_auc_score

from fundus_jax import main
from fundus_jax.api import open_run
from fundus_jax.data import records
from fundus_jax.data.sources import Source
from fundus_jax.errors import InputError
from fundus_jax.spec import settings
from fundus_jax.spec.tasks import Task

THREE_FOLDS = {"sweep.onh": "()", "sweep.seeds": 3, "tasks": "glaucoma,sex:F", "saliency": True}


def task_of(cells, name="x", positive=""):
    cells = pd.Series(cells, range(2, 2 + len(cells)), str)
    task = Task.of(name, name, cells, positive)
    return task.is_class, task.read(cells).fillna(-9).tolist()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["Yes", "no", "", "1.0"], {}, (True, [1, 0, -9, 1])),
        (["1", "2", "n/a"], {}, (False, [1, 2, -9])),
        (["85 µm", "91,5µm", "70"], {}, (False, [85, 91.5, 70])),
        (["+1.25 D", "\N{MINUS SIGN}0.5 D"], {}, (False, [1.25, -0.5])),
        (["064Y", ">89"], {"name": "age"}, (False, [64, 89])),
        (["female", "M", "w", ""], {"name": "sex", "positive": "F"}, (True, [1, 0, 1, -9])),
        (["POAG", "ntg", "none"], {"positive": "NTG"}, (True, [0, 1, 0])),
    ],
)
def test_a_columns_cells_tell_its_kind(cells, options, expected):
    assert task_of(cells, **options) == expected


@pytest.mark.parametrize(
    ("cells", "positive", "message"),
    [
        (["7", "7", ""], "", r"holds '7' \(2\)"),
        (["a", "b", "b", "c"], "", r"'b' \(2\), 'a' \(1\).*x:VALUE"),
        (["a", "b"], "c", r"'a' \(1\), 'b' \(1\)"),
        (["", ""], "", "holds nothing"),
        (["1,234", "980"], "", "thousands or decimals.*row 2"),
        (["1 mm", "2 cm"], "", "one unit"),
        ([*"123456789123", "refused"], "", "'refused' in row 14"),
    ],
)
def test_a_column_that_cannot_be_a_task_is_refused_with_its_values(cells, positive, message):
    with pytest.raises(InputError, match=message):
        task_of(cells, positive=positive)


@pytest.mark.parametrize(
    ("words", "folds", "tested"),
    [
        ("glaucoma", 3, [3]),
        ("all", 3, [3, 1]),
        ("vcdr", 5, [1]),
        ("all,paper", 1, [1, 1]),
        ("all,probe", 5, [5, 5]),
    ],
)
def test_each_word_has_its_folds(words, folds, tested):
    study = planned(f"roar.py:{words}")
    assert (study.splits.folds, [len(study.tested_folds(task)) for task in study.tasks]) == (
        folds,
        tested,
    )


@pytest.fixture(scope="module")
def home(cohort_file, tmp_path_factory):
    """A run in three folds, begun with relative paths."""
    home = tmp_path_factory.mktemp("tasks")
    shutil.copytree(cohort_file.parent, home / "photos")
    rows = pd.read_csv(cohort_file, dtype=str)
    rows = rows.assign(image="photos/" + rows.image, sex=np.tile(np.repeat(["F", "M"], 4), 8)[:60])
    rows["RNFL thickness"] = [f"{120 - 70 * float(ratio):.0f} µm" for ratio in rows.vcdr]
    rows.loc[:1, ["glaucoma", "sex"]] = ""
    rows.to_csv(home / "table.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUNDUS_JAX_CACHE", str(home / "cache"))
        patch.chdir(home)
        study_in(home)("table.csv", "evaluate", settings=THREE_FOLDS)
    return home


@pytest.mark.studies
def test_every_patient_is_tested_once_and_ranked_within_their_fold(home):
    run = open_run(home / "run")
    tested = run.predictions.query("split == 'test' and task == 'glaucoma'")
    kept = run.photos.query("status == 'kept'").set_index("image")
    assert sorted(tested.image) == sorted(kept.index) and (tested.seed == tested.fold).all()
    assert (kept.fold[tested.image].to_numpy() == tested.fold).all()
    folds = [rows for _, rows in tested.groupby("fold")]
    aucs = [roc_auc_score(rows.label, rows.prediction) for rows in folds]
    figure = run.metrics.query("task == 'glaucoma' and level == 'image' and metric == 'auc'")
    assert figure.value.item() == pytest.approx(
        np.average(aucs, weights=[rows.label.sum() for rows in folds]), abs=0.01
    )
    assert set(run.table("sectors").query("eye == 'both'").n) == {58}
    assert not run.table("shortcuts").query("task == 'sex:F' and shortcut == 'sex'").size


@pytest.mark.studies
def test_no_photograph_passes_as_unseen_by_a_model_that_trained_on_it(home, tmp_path):
    run = open_run(home / "run")
    kept = run.photos.query("status == 'kept'")
    model = run.load("glaucoma-none-seed1")
    for photographs in (kept, [home / image for image in kept.image]):
        assert ((model.predict(photographs).seen_in == "test").to_numpy() == (kept.fold == 1)).all()
    main.run(
        [
            "",
            "predict",
            f"--workdir={home / 'run'}",
            f"--photos={home / 'photos'}",
            f"--output={tmp_path / 'a.csv'}",
        ]
    )
    scores = pd.read_csv(tmp_path / "a.csv").dropna(subset="prediction")
    assert set(scores.seen_in.dropna()) == {"train"} and set(scores.task) == {"glaucoma", "sex:F"}
    limit = run.table("thresholds").set_index("model").threshold_90["glaucoma-none"]
    own = scores.query("task == 'glaucoma'")
    assert (own.positive_at_90 == (own.prediction > limit)).all()


@pytest.mark.studies
def test_a_new_task_rebuilds_nothing_and_the_workdir_alone_goes_on(home, tmp_path):
    folder = shutil.copytree(home, tmp_path / "moved") / "run"
    before = {
        file: file.stat().st_mtime_ns
        for pattern in ("records/**/*.array_record*", "models/*/*.safetensors")
        for file in folder.glob(pattern)
    }
    earlier = open_run(folder).predictions.query("task == 'glaucoma'")
    main.run(["", f"--workdir={folder}", "--config.tasks=glaucoma,rnfl thickness,age"])
    assert all(file.stat().st_mtime_ns == time for file, time in before.items())
    run = open_run(folder)
    pd.testing.assert_frame_equal(
        run.predictions.query("task == 'glaucoma'"), earlier, check_dtype=False
    )
    rows = run.predictions.query("task == 'rnfl thickness' and split == 'test'")
    figure = run.metrics.query("task == 'rnfl thickness' and metric == 'r2'")
    assert len(rows) == 60 and figure.value.item() == pytest.approx(
        r2_score(rows.label, rows.prediction)
    )
    assert {"rnfl_thickness_density.png", "saliency_age.png"} < {
        file.name for file in folder.glob("figures/*")
    }

    main.run(
        [
            "",
            "score",
            f"--predictions={folder / 'predictions.csv'}",
            f"--workdir={tmp_path / 'scored'}",
        ]
    )
    key = ["task", "model", "level", "metric"]
    both = run.metrics.merge(pd.read_csv(tmp_path / "scored/metrics.csv"), on=key)
    assert len(both) == len(run.metrics)
    np.testing.assert_allclose(both.value_x, both.value_y, atol=1e-9)

    main.run(["", "report", f"--workdir={folder}", "--config.tasks=age"])
    assert not list(folder.glob("figures/*rnfl*")) and not list(folder.glob("tables/*glaucoma*"))


def test_a_later_default_changes_no_run_that_has_begun(study, rows, monkeypatch):
    workdir, usual = study(rows, "train"), settings.defaults

    def later():
        config = usual()
        config.train.plateau_factor, config.seed = 0.5, 9
        return config

    monkeypatch.setattr(settings, "defaults", later)
    assert open_run(study(rows, "train")).config.train.plateau_factor == 0.75
    with pytest.raises(InputError, match=r"view_degrees was 30\.0 and is now 0"):
        main.run(["", f"--workdir={workdir}", "--config.data.view_degrees=0"])


@pytest.mark.parametrize(("degrees", "share"), [(30, 0.23 * 1.5), (20, 0.23 * 2.25), (0, 0.23)])
def test_the_views_degrees_set_the_scale(study, rows, degrees, share):
    workdir = study(
        rows.assign(field_of_view="45"), "prepare", settings={"data.view_degrees": degrees}
    )
    stored = records.open_records(records.find(workdir))
    assert np.median([stored[n]["disc_diameter"] for n in range(60)]) / 32 == pytest.approx(
        share, rel=0.06
    )
    assert stored[0]["field_radius"] == pytest.approx(16 * 30 / (degrees or 45))


def test_a_builder_works_by_tfdss_convention(cohort_file, tmp_path):
    folder = shutil.copytree(cohort_file.parent, tmp_path / "Images")
    rows = pd.read_csv(cohort_file)[:6]
    columns = {"Image Name": rows.image, "Patient": rows.patient, "Label": "GON+"}
    pd.DataFrame(columns).to_csv(tmp_path / "Labels.csv")
    hygd = Source.named("hygd", str(folder)).builder
    manual = tfds.download.DownloadConfig(manual_dir=tmp_path, try_download_gcs=False)
    hygd(data_dir=tmp_path / "tfds", config="48px").download_and_prepare(download_config=manual)
    builder = hygd(data_dir=tmp_path / "tfds")
    assert [record["image"].shape for record in builder.as_data_source("photographs")] == [
        (48, 48, 3)
    ] * 6
    assert builder.info.metadata["table"]["image"] == rows.image.tolist()


BACKBONE = """
from fundus_jax.spec.backbones import Backbone, Cost

def build(rngs):
    from flax import nnx
    from fundus_jax.models.layers import Classifier

    class Small(Classifier):
        def __init__(self):
            self.conv = nnx.Conv(3, 16, (4, 4), 4, rngs=rngs)
            self.norm = nnx.BatchNorm(16, momentum=0.5, rngs=rngs)
            self.dropout = nnx.Dropout(RATE, rngs=rngs)
            self.add_head(16, rngs)

        def features(self, images, training):
            return self.dropout(nnx.relu(self.norm(self.conv(images))).mean(axis=(1, 2)))

    return Small()

BACKBONE = Backbone(build, Cost(parameters=1e3, bytes_per_pixel=50))
"""
STUDY = """
from fundus_jax.report.blocks import Heading, Text
from fundus_jax.spec import backbones, settings
from fundus_jax.spec.members import Member, View
from fundus_jax.spec.splits import Splits
from fundus_jax.spec.study import Study, recipe_of

def get_config():
    config = settings.defaults()
    config.update_from_flattened_dict({"image_size": 32, "train.epochs": 2, "train.batch_size": 8})
    return config

def count(report):
    yield Heading("Count")
    yield Text(f"{len(report.study.members)} models <ran>")

def get_study(config, tasks):
    members = [
        Member(f"{name}-fold{fold}", tasks[0], backbones.load(f"{name}.py"), "random",
               View("crop", 32), recipe_of(config), fold, fold)
        for name in ("dropping", "keeping") for fold in range(2)
    ]
    sections = ("answer", "networks", count, "methods")
    return Study.of(config, tasks=tasks, members=members, splits=Splits(2), sections=sections)
"""


@pytest.mark.studies
def test_a_backbone_with_dropout_and_a_third_study_are_one_file_each(
    cohort_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, rate in {"dropping": "0.5", "keeping": "0.0"}.items():
        (tmp_path / f"{name}.py").write_text(BACKBONE.replace("RATE", rate))
    (tmp_path / "third.py").write_text(STUDY)
    main.run(["", "--config=third.py", f"--config.data.path={cohort_file}", "--workdir=run"])
    run = open_run("run")
    assert "4 models &lt;ran&gt;" in (run.path / "report.html").read_text()
    assert run.table("comparisons").against.tolist() == ["keeping"] * 2
    first, second = (run.history(f"{name}-fold0").training_loss for name in ("dropping", "keeping"))
    assert not first.equals(second)
    expected = run.predictions.query("model == 'dropping-fold0'").set_index("image").prediction
    found = run.load("dropping-fold0").predict(run.photos).set_index("image").prediction
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-5)  # none in prediction
