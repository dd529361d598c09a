"""What is in a picture: a retina or none, its quality, and its cup."""

import tarfile
from pathlib import Path
from unittest import mock

import cv2
import matplotlib.cbook
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.datasets
from conftest import reviewed
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from test_predict import predict

from fundus_jax.anatomy import cup, grader, shipped
from fundus_jax.anatomy.locator import Locator
from fundus_jax.anatomy.resizing import resized
from fundus_jax.data import synthetic
from fundus_jax.data.pictures import survey
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import InputError
from fundus_jax.evaluation.likeness import UNLIKE, Likeness
from fundus_jax.train_locator import cups, discs, eyes, grades, others, rounds

FLOWER, TEMPLE = (sklearn.datasets.load_sample_image(name) for name in ("flower.jpg", "china.jpg"))
FACE = cv2.imread(matplotlib.cbook.get_sample_data("grace_hopper.jpg", False))[..., ::-1]
EYE, DISC = synthetic.draw_eye(np.random.default_rng(0), 400, 0.3, False, "left")


def saved(path, pixels):
    cv2.imwrite(path, pixels[..., ::-1])
    return str(path)


def in_circle(pixels):
    inside = np.hypot(*np.indices((400, 400)) - 200) < 200
    return cv2.resize(pixels, (400, 400), interpolation=cv2.INTER_CUBIC) * inside[..., None]


def hazy(pixels):
    is_lit = (pixels.max(axis=2) > 10)[..., None]
    return np.uint8(is_lit * (0.25 * cv2.GaussianBlur(pixels, (0, 0), len(pixels) / 50) + 70))


def quality(path):
    return grader.grade(Photograph.open(str(path)).retina()).quality


@given(st.integers(20, 420), st.floats(0.7, 1))
def test_resizing_is_close_to_the_area_average_and_shifts_nothing(height, stretch):
    size, smooth = (round(stretch * height), height), cv2.GaussianBlur(FLOWER, (0, 0), 3)
    error = resized(smooth, *size) - cv2.resize(smooth, size, interpolation=cv2.INTER_AREA) * 1.0
    assert abs(error.mean()) < 0.6 and error.std() < 0.8


@given(st.integers(16, 200))
def test_resizing_does_not_alias(side):
    noise = np.random.default_rng(0).integers(0, 256, (640, 640, 3), np.uint8)
    assert resized(noise, side, side).std() < 1.2 * noise.std() * side / 640


@pytest.mark.parametrize(("side", "colour"), [(96, (40, 80, 170)), (300, (60, 60, 120))])
def test_an_even_circle_is_no_retina(tmp_path, side, colour):
    black, middle = np.zeros((side, side, 3), np.uint8), side // 2
    cv2.imwrite(tmp_path / "a.png", cv2.circle(black, (middle, middle), middle - 1, colour, -1))
    assert survey.inspect_file(str(tmp_path / "a.png")).reason == survey.NO_RETINA


def test_the_shipped_weights_stay_small():
    assert sum(file.stat().st_size for file in shipped.CUP.folder.glob("*.safetensors")) < 6e6


@pytest.mark.parametrize(
    "pixels",
    [FLOWER, TEMPLE, FACE, in_circle(FLOWER[30:400, 130:500]), in_circle(FACE[160:220, 190:260])],
    ids=["flower", "temple", "face", "round flower", "outer eye"],
)
def test_a_picture_without_a_retina_is_excluded_unless_its_disc_is_given(tmp_path, pixels):
    path = saved(tmp_path / "a.png", pixels)
    assert survey.inspect_file(path).reason == survey.NO_RETINA
    assert survey.inspect_file(path, disc_x=200, disc_y=200, disc_diameter=50).reason == ""


def test_real_retinas_of_every_kind_stay_and_an_outer_eye_does_not(real_data, tmp_path):
    assert survey.inspect_file(str(real_data / "cases/outer_eye.jpg")).reason == survey.NO_RETINA
    kinds = "refuge_crops/images/g*", "palm/images/P*", "odir/preprocessed_images/*"
    files = [file for kind in kinds for file in sorted(real_data.glob(kind))[:8]]
    files += [saved(tmp_path / file.name, cv2.imread(file)[..., [1, 1, 1]]) for file in files[::3]]
    assert {survey.inspect_file(str(file)).reason for file in files} == {""}


@pytest.mark.parametrize("name", ["2696_left", "3142_left", "390_right"])
def test_a_clear_retina_whose_disc_is_out_of_view_is_not_called_no_retina(real_data, name):
    found = survey.inspect_file(str(real_data / f"odir_large/images/{name}.jpg"))
    assert found.reason == "no disc found"


def test_an_ultra_widefield_picture_is_excluded_by_that_name(real_data, tmp_path):
    """An imitation: the posterior pole in a field that is four times as wide."""
    pole = cv2.imread(real_data / "small_cups/images/69.jpg")[..., ::-1]
    wide = np.pad(pole[60:-60, 90:160], [(444, 444), (477, 477), (0, 0)], "reflect")
    share = np.clip((120 - np.hypot(*np.indices((256, 256)) - 128)) / 15, 0, 1)[..., None]
    wide[384:640, 384:640] = share * pole + (1 - share) * wide[384:640, 384:640]
    wide *= (np.hypot(*np.indices((1024, 1024)) - 512) < 512)[..., None]
    assert survey.inspect_file(saved(tmp_path / "a.png", wide)).reason == survey.ULTRA_WIDE


def test_quality_parts_eyeqs_good_photographs_from_its_rejects(real_data):
    graded = pd.read_csv(real_data / "eyeq/labels.csv").query("grade != 1")
    found = [quality(real_data / "eyeq" / name) for name in graded.image]
    assert roc_auc_score(graded.grade == 0, found) >= 0.95


def test_quality_follows_hygds_score(real_data):
    scores = grades.hygd_quality(real_data).sort_index()[::15]  # which only chose the best epoch
    found = [quality(real_data / "hygd/Images" / name) for name in scores.index]
    assert scipy.stats.spearmanr(scores, found).statistic > 0.6


def test_the_measured_ratio_agrees_with_drishtis_experts(real_data):
    stated = pd.read_csv(real_data / "drishti_gs/labels.csv")[:15]
    folder = real_data / "drishti_gs/Training/Images"
    found = [survey.inspect_file(str(folder / Path(name).name)).cup.ratio for name in stated.image]
    assert abs(stated.vcdr - found).mean() < 0.08


@given(st.floats(10, 50), st.floats(-3, 3))
def test_a_soft_masks_height_is_finer_than_a_pixel(height, shift):
    y, x = (np.indices((512, 512)) + 0.5) / 8 - 32
    inside = np.hypot(x / 15, (y - shift) / (height / 2)) < 1
    shares = cv2.resize(np.float32(inside), (64, 64), interpolation=cv2.INTER_AREA)
    assert cup.height(shares) == pytest.approx(height, abs=0.55)


@pytest.fixture
def mixed(rows, tmp_path):
    """Row 0 is hazy, and a third of the rows show no retina."""
    rows.loc[0, "image"] = saved(tmp_path / "hazy.png", hazy(cv2.imread(rows.image[0])[..., ::-1]))
    random = np.random.default_rng(0)
    others = rows[::2].assign(disc_x="", disc_y="", disc_diameter="")
    others["image"] = [
        saved(
            tmp_path / f"{top}_{left}.png",
            in_circle(TEMPLE[top : top + 200, left : left + 200] // 2 + 80),
        )
        for top, left in random.integers(200, size=(len(others), 2))
    ]
    return pd.concat([rows, others])


def test_poor_quality_is_flagged_and_only_a_setting_excludes_it(study, mixed):
    photos = pd.read_csv((run := study(mixed, "prepare")) / "photos.csv").fillna({"reason": ""})
    assert photos.reason.tolist() == [""] * 60 + [survey.NO_RETINA] * 30
    assert photos.quality.between(0, 1).all() and photos.vcdr_measured[1:60].between(0, 1).all()
    assert survey.POOR_QUALITY in photos.note[0] and photos.note[1:].isna().all()
    assert reviewed(run).set_index("image").quality[photos.image[0]] == photos.quality[0]

    stricter = pd.read_csv(
        study(mixed, "prepare", settings={"data.least_quality": 0.4}) / "photos.csv"
    )
    assert stricter.reason[:60].dropna().to_dict() == {0: "a quality below 0.4"}
    assert stricter.fold[1:].equals(photos.fold[1:])


def test_a_table_of_mostly_other_pictures_is_refused(study, mixed):
    with pytest.raises(InputError, match=r"no retina in the picture \(30\)"):
        study(mixed[42:].assign(glaucoma=["0", "1"] * 24, patient=range(48)), "prepare")


@pytest.mark.studies
def test_the_measured_ratio_is_a_task_and_a_covariate_and_called_model_labelled(
    study, rows, tmp_path, capsys
):
    settings = {"tasks": "glaucoma,vcdr_measured", "covariates": "vcdr_measured,quality"}
    splits = np.resize(["train", "test", "train", "test", "validation"], 30).repeat(2)
    run = study(
        rows.assign(quality=np.arange(60) % 7, split=splits),
        settings=settings | {"sweep.onh": "()"},
    )
    photos = pd.read_csv(run / "photos.csv").set_index("image")
    assert photos.vcdr_measured.corr(rows.set_index("image").vcdr.astype(float)) > 0.8
    predictions = pd.read_csv(run / "predictions.csv").query("task == 'vcdr_measured'")
    np.testing.assert_allclose(predictions.label, photos.vcdr_measured[predictions.image])

    shortcuts = pd.read_csv(run / "tables/shortcuts.csv").set_index(["task", "shortcut"])
    names = ["vcdr_measured", "quality", "quality in the table"]
    assert set(shortcuts.status["glaucoma"][names]) == {"measured"}
    assert "vcdr_measured" not in shortcuts.status["vcdr_measured"]

    predict(run, Path(rows.image[0]).parent, run / "new.csv")
    for name in ("predictions", "metrics", "tables/verdicts", "new"):
        sources = pd.read_csv(run / f"{name}.csv").groupby("task").label_source.first()
        assert sources.to_dict() == {"glaucoma": "table", "vcdr_measured": "model-labelled"}
    page = (run / "report.html").read_text()
    assert "model-labelled VCDR" in capsys.readouterr().out and "Poor quality" in page
    assert page.count("VCDR") == page.lower().count("model-labelled vcdr") > 3


@pytest.fixture
def finished(tmp_path):
    """A run of the last release, whose records have no quality and no cup."""
    with tarfile.open(Path(__file__).parent / "stored/finished/without_quality.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "run"


def test_an_earlier_workdir_keeps_its_records_and_results(study, finished, tmp_path):
    names = ["predictions.csv", "metrics.csv", "tables/verdicts.csv"]
    before = [pd.read_csv(finished / name) for name in names]
    stored = {file: file.read_bytes() for file in finished.glob("records/**/*.array_record*")}
    table, settings = tmp_path / "photos/synthetic.csv", {"sweep.onh": "()"}
    study(table, "evaluate", settings=settings)
    for name, expected in zip(names, before, strict=True):
        pd.testing.assert_frame_equal(pd.read_csv(finished / name), expected, atol=1e-4)

    study(table, "prepare", settings=settings | {"tasks": "glaucoma,vcdr_measured"})
    photos = pd.read_csv(finished / "photos.csv")
    assert photos.vcdr_measured.between(0, 1).all() and photos.quality.isna().all()
    assert stored and all(file.read_bytes() == content for file, content in stored.items())


def test_predict_warns_and_locates_each_disc_once(finished, tmp_path, monkeypatch):
    (new := tmp_path / "new").mkdir()
    for number in range(6):
        eye, _ = synthetic.draw_eye(np.random.default_rng(number), 96, 0.4, False, "left")
        saved(new / f"clear{number}.jpg", eye)
    saved(new / "red-free.png", eye[..., [1, 1, 1]])
    saved(new / "flower.png", FLOWER)
    saved(new / "green blur.png", in_circle(hazy(EYE)) * np.uint8([0, 1, 0]))
    saved(new / "hazy.png", hazy(EYE))
    located = mock.create_autospec(Locator.locate, side_effect=Locator.locate)
    monkeypatch.setattr(Locator, "locate", located)

    scores = predict(finished, new, tmp_path / "scores.csv").set_index("image")
    assert scores.reason["flower.png"] == survey.NO_RETINA
    assert (
        scores.reason["green blur.png"] or survey.POOR_QUALITY in scores.warning["green blur.png"]
    )
    assert survey.POOR_QUALITY in scores.warning["hazy.png"]
    assert scores.warning["red-free.png"] == UNLIKE and set(
        scores.warning.filter(like="clear")
    ) == {""}
    whole = [
        call.args[1].pixels.tobytes() for call in located.call_args_list if len(call.args) == 2
    ]
    assert len(whole) == len(set(whole)) >= 8


@pytest.mark.parametrize("count", [15, 300])
def test_few_photographs_like_the_runs_are_called_unlike(count):
    random, shares = np.random.default_rng(0), []
    for _ in range(40):
        known, new = np.split(random.normal(size=(count + 200, 9)) @ random.random((9, 9)), [count])
        likeness = Likeness.from_table(Likeness.fitted(known).table())
        shares.append((likeness.distance(new) > likeness.limit).mean())
    assert np.mean(shares) < 0.005 and likeness.distance(new[0] + 1000) > likeness.limit


@pytest.mark.studies
def test_each_network_trains_and_its_painted_examples_are_pictures(tmp_path, monkeypatch):
    random, drawn = np.random.default_rng(0), eyes.drawn_eyes(tmp_path)[:3]
    drawn = [
        eyes.Eye(one.file, one.retina, one.mask, cv2.erode(one.mask, np.ones((15, 15))))
        for one in drawn
    ]
    kinds = [
        (discs, [square for eye in drawn for square in discs.squares(eye, random)]),
        (cups, [cups._square(eye) for eye in drawn]),
        (
            grades,
            [
                others.outer_eye,
                others.pattern,
                TEMPLE[:176, :176],
                grades.Picture(EYE[:256, :256], 0.9),
            ],
        ),
    ]
    for module, stored in kinds:
        for one in stored * 20:
            square, target = module.example(one, random)
            assert square.dtype == np.uint8 and (abs(target) <= 1).all()

    monkeypatch.setattr(rounds, "EPOCH", 320)
    cups.train({"drishti_gs": drawn}, tmp_path / "cup", epochs=3)
    losses = pd.read_csv(tmp_path / "cup/history.csv").training_loss
    assert losses.iloc[-1] < 0.8 * losses[0] and (tmp_path / "cup/cup.safetensors").exists()
