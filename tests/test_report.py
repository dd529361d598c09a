"""One run with everything on, seen through its report, its tables and the Python API."""

import csv
import json
import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
from conftest import study_in
from sklearn import metrics as sk

from fundus_jax.api import open_run
from fundus_jax.errors import InputError

pytestmark = pytest.mark.studies

SCRIPT = "<script>alert(1)</script>"
SETTINGS = {
    "controls": True,
    "saliency": True,
    "sweep.onh": "(10,40)",
    "sweep.ring": "remove:30-50",
    "sweep.vcdr_seeds": 1,
    "train.members_per_device": 2,  # one group, and so fewer programs to compile
}


@pytest.fixture(scope="module")
def run(cohort_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = pd.read_csv(cohort_file, dtype=str)
    rows["image"] = [str(cohort_file.parent / name) for name in rows.image]
    rows["split"] = np.repeat(["train", "validation", "test"], [26, 10, 24])
    rows["site"] = np.tile(np.repeat([SCRIPT, "=1+1"], 4), 8)[:60]
    rows["sex"] = np.tile(["F", "f", "M", "male", "", ""], 10)
    rows.loc[0, "image"] = "<b>lost of patient 123.jpg"
    rows.loc[1, "disc_x"] = "900"
    rows.to_csv(table := folder / "=$a_$<i>.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUNDUS_JAX_CACHE", str(folder / "cache"))
        return open_run(
            study_in(folder)(table, words="all", workdir="runs/demo", settings=SETTINGS)
        )


def test_the_page_is_offline_and_names_no_patient_or_photograph(run):
    page = re.sub(r"data:image/png;base64,[^\"]+", "", (run.path / "report.html").read_text())
    assert not re.search(r'https?:|src="[^"]|synthetic\d|\.jpg|patient 123', page)
    assert str(run.path.parents[1]) not in page
    assert "Excluded: file not found" in page and "Excluded: the disc lies outside" in page
    assert "The network is tiny, and not resnet50" in page
    names = {"crop_size", "example_crops", "calibration", "training", "vcdr_density", "flow", "roc"}
    names |= {"saliency_glaucoma", "saliency_vcdr"}
    files = {file.name for file in run.path.glob("figures/*")}
    assert files == {f"{name}.{kind}" for name in names for kind in ("png", "pdf")}
    assert page.count("<img") == len(names)


def test_users_text_stays_text(run):
    page = (run.path / "report.html").read_text()
    assert "Site: &lt;script&gt;alert(1)" in page and "Site: =1+1" in page
    assert "<script" not in page and "<i>" not in page
    cells = {
        cell
        for file in [*run.path.glob("*.csv"), *run.path.glob("tables/*.csv")]
        for row in csv.reader(file.read_text().splitlines())
        for cell in row
    }
    assert "'=1+1" in cells and not any(cell.startswith(("=", "+", "@")) for cell in cells)
    assert set(run.photos.site) == {SCRIPT, "=1+1"}


def test_the_cohort_and_subgroup_tables_equal_a_count_by_hand(run):
    kept = run.photos.query("status == 'kept'")
    assert run.table("flow").iloc[:, 1].tolist() == [60, 1, 1, 24, 10, 24]
    table = run.table("cohort_vcdr").set_index("Figure")
    assert table.Test[["Photographs", "Eyes", "Patients", "Sex: female"]].tolist() == [
        "24",
        "24",
        "12",
        "33%",
    ]
    assert (
        table.Total["Correlation with age (P by patient)"]
        .lstrip("'")
        .startswith(f"{np.corrcoef(kept.age.astype(float), kept.vcdr)[0, 1]:.2f}")
    )
    rows = run.predictions.query(
        "model == 'vcdr-none-seed0' and mode == 'retrain' and split == 'test'"
    )
    rows = rows[rows.image.isin(kept.image[kept.site == SCRIPT])]
    subgroup = (
        run.table("subgroups").set_index(["task", "by", "group"]).value["vcdr", "site", SCRIPT]
    )
    assert subgroup == pytest.approx(sk.r2_score(rows.label, rows.prediction))


def test_the_share_of_visible_discs(run):
    percents = 100 * run.photos.query("split == 'test'").disc_diameter / 96
    assert percents.min() > 10 and percents.max() < 30
    assert run.table("disc_visible").share.tolist() == [1, 0, 1, 0]


def test_a_loaded_member_reproduces_predictions_from_rows_and_from_files(run):
    assert len(run.members) == 8 and run.members.trained.all()
    for name in ("vcdr-ring_remove_30-50-seed0", "glaucoma-onh40-seed0"):
        expected = run.predictions[run.predictions.model == name].set_index("image").prediction
        model = run.load(name)
        scores = model.predict(run.photos).set_index("image")
        np.testing.assert_allclose(scores.prediction[expected.index], expected, atol=1e-4)
        assert scores.prediction.isna().tolist() == (run.photos.status == "excluded").tolist()
    model = run.load("vcdr-none-seed0")
    files = run.photos.query("status == 'kept'")
    scores = model.predict(["gone.jpg", *files.image])
    assert scores.reason.tolist() == ["file not found"] + [""] * len(files)
    np.testing.assert_allclose(scores.prediction[1:], model.predict(files).prediction, atol=1e-5)
    with pytest.raises(InputError, match=r"gone\.jpg \(file not found\)"):
        model.saliency("gone.jpg")


def test_the_mean_map_is_that_of_the_single_maps_aligned_by_hand(run):
    test = run.photos.query("split == 'test'")
    inputs, maps = run.load("glaucoma-onh40-seed0").saliency(test)
    assert not maps[inputs.max(axis=-1) == 0].any()
    aligned = []
    for one, photo in zip(maps, test.itertuples(), strict=True):
        # The mask is the largest black patch near the middle, and is centred on the disc.
        patches, _ = scipy.ndimage.label(one == 0)
        y, x = np.rint(scipy.ndimage.center_of_mass(patches == patches[16, 16])).astype(int)
        around = np.pad(one / one.sum(), 16)[y : y + 33, x : x + 33]
        aligned.append((around[:, ::-1] if photo.eye == "left" else around)[:32, :32])
    np.testing.assert_allclose(
        run.maps["glaucoma-onh40-trained"], np.mean(aligned, axis=0), atol=1e-6
    )
    assert abs(run.maps["glaucoma-onh40-randomised"] - np.mean(aligned, axis=0)).max() > 1e-4
    shares = run.table("sectors").groupby(["task", "policy", "diameter", "weights", "eye"]).share
    np.testing.assert_allclose(shares.sum(), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("notebook", "result"), [("results", "losses"), ("checkpoint", "saliency")]
)
def test_the_notebooks_run(run, notebook, result, monkeypatch):
    matplotlib.use("agg")
    (folder := run.path.parents[1] / "notebooks").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    names = {}
    file = Path(__file__).parents[1] / f"notebooks/{notebook}.ipynb"
    for cell in json.loads(file.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(names[result]) == {"losses": 8, "saliency": 4}[result]
