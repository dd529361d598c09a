"""Builders, on folders laid out like the published ones, and external test sets."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fundus_jax.data import synthetic
from fundus_jax.data.reading import labelled
from fundus_jax.data.sources import Source, Table
from fundus_jax.errors import InputError
from fundus_jax.spec.tasks import GLAUCOMA, VCDR


def read(name, folder, labels=None):
    """The rows of a glaucoma study, and the VCDRs."""
    table = Table(Source.named(name, str(folder)), {})
    return labelled(table, [GLAUCOMA], labels or {}, "labels"), VCDR.read(
        table.cells("vcdr")
    ).tolist()


def put(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch() if pixels is None else cv2.imwrite(path, pixels)
    return path


def mask(background, rim, cup, cup_height):
    pixels = np.full((100, 100), background, np.uint8)
    pixels[20:70, 30:70] = rim
    pixels[25 : 25 + cup_height, 40:50] = cup
    return pixels


def test_refuge_nested_twice(tmp_path):
    annotated = "Annotation-Training400/Disc_Cup_Masks"
    images = {
        "Training400/Training400/Glaucoma/g0001.jpg": f"{annotated}/Glaucoma",
        "Training400/Training400/Non-Glaucoma/n0001.jpg": f"{annotated}/Non-Glaucoma",
        "REFUGE-Validation400/V0001.jpg": "REFUGE-Validation400-GT/Disc_Cup_Masks",
        "Test400/T0001.jpg": "REFUGE-Test-GT/Disc_Cup_Masks/G",
    }
    for number, (image, masks) in enumerate(images.items(), 1):
        name = put(tmp_path / image).stem
        put(tmp_path / masks / f"{name}.bmp", mask(255, 128, 0, 10 * number))
    put(tmp_path / "Annotation-Training400/Disc_Cup_Fovea_Illustration/Glaucoma/g0001.jpg")
    put(tmp_path / "Test400/._T0001.jpg")
    pd.DataFrame({"ImgName": ["V0001.jpg"], "Glaucoma Label": [0]}).to_excel(
        tmp_path / "REFUGE-Validation400-GT/Fovea_locations.xlsx"
    )
    pd.DataFrame({"ImgName": ["T0001.jpg", "T0002.jpg"], "Label(Glaucoma=1)": [1, 0]}).to_excel(
        tmp_path / "REFUGE-Test-GT/Glaucoma_label_and_Fovea_location.xlsx"
    )
    photos, vcdrs = read("refuge", tmp_path)
    assert photos.image.tolist() == [*images, "T0002.jpg"]
    assert photos.glaucoma.tolist() == [1, 0, 0, 1, 0]
    np.testing.assert_allclose(vcdrs, [0.2, 0.4, 0.6, 0.8, np.nan])
    assert photos.mask_path[3].endswith("G/T0001.bmp")


@pytest.mark.parametrize(
    ("name", "table", "without_cup"),
    [
        ("origa", "Filename,ExpCDR,Eye,Set,Glaucoma\na.jpg,0.7,OD,A,1\nb.jpg,0.3,OS,B,0\n", 0.3),
        ("g1020", "imageID,binaryLabels\na.jpg,1\nb.jpg,0\n", np.nan),
    ],
)
def test_the_origa_and_g1020_bundle(tmp_path, name, table, without_cup):
    for image, cup_height in {"a": 30, "b": 0}.items():
        put(tmp_path / f"set/Images/{image}.jpg")
        put(tmp_path / f"set/Masks/{image}.png", mask(0, 1, 2, cup_height))
    (tmp_path / "set/Another.csv").write_text("a,b\n1,2\n")
    (tmp_path / "set/labels.csv").write_text(table)
    photos, vcdrs = read(name, tmp_path)
    assert photos.path.tolist() == [str(tmp_path / f"set/Images/{image}.jpg") for image in "ab"]
    assert photos.glaucoma.tolist() == [1, 0]
    np.testing.assert_allclose(vcdrs, [0.6, without_cup])
    assert cv2.imread(photos.mask_path.iloc[0]).max() == 2


def test_papila(tmp_path):
    circle = np.column_stack([np.cos(angles := np.radians(range(360))), np.sin(angles)])
    for eye, diagnoses in {"od": (0, 2), "os": (1, 1)}.items():
        rows = [
            [None, "Age", "Gender", "Diagnosis", "VF_MD"],
            ["ID", *[None] * 4],
            *([f"#00{n}", 50 + n, 0, label, -3.5] for n, label in enumerate(diagnoses, 2)),
        ]
        table = put(tmp_path / f"PapilaDB/ClinicalData/patient_data_{eye}.xlsx")
        pd.DataFrame(rows).to_excel(table, index=False)
    for part, radii in {"disc": (100, 100), "cup": (40, 60)}.items():
        for expert, radius in enumerate(radii, 1):
            file = f"PapilaDB/ExpertsSegmentations/Contours/RET002OD_{part}_exp{expert}.txt"
            np.savetxt(put(tmp_path / file), (1200, 900) + radius * circle)
    photos, vcdrs = read("papila", tmp_path)
    assert photos.path[0] == str(tmp_path / "PapilaDB/FundusImages/RET002OD.jpg")
    assert photos.patient.tolist() == ["002", "003", "002", "003"]
    assert photos.eye.tolist() == ["right", "right", "left", "left"]
    assert photos.reason.tolist() == ["", "the label 'suspect' is excluded", "", ""]
    first = [*photos.loc[0, ["disc_x", "disc_y", "disc_diameter"]], vcdrs[0]]
    np.testing.assert_allclose(first, (1200, 900, 200, 0.5), rtol=1e-3)
    mapped, _ = read("papila", tmp_path, {"glaucoma": ["suspect"]})
    assert mapped.glaucoma.tolist() == [0, 1, 1, 1]


@pytest.mark.studies
def test_odir_has_each_eyes_label_and_names_its_missing_files(study, real_data):
    workdir = study(real_data / "odir", "prepare", settings={"data.source": "odir"})
    photos = pd.read_csv(workdir / "photos.csv", converters={"reason": str})
    assert (len(photos), photos.patient.nunique(), photos.glaucoma.sum()) == (536, 268, 126)
    assert photos.reason.str.contains("file not found").sum() == 15
    assert photos.reason.str.contains("suspect").sum() == 22


@pytest.mark.parametrize(
    "name", ["refuge", "origa", "g1020", "papila", "odir", "hygd", "drishti_gs"]
)
@pytest.mark.parametrize("folder", ["", "missing"])
def test_a_wrong_folder_gets_the_layout_and_where_to_ask(tmp_path, name, folder):
    with pytest.raises(InputError, match=r"is expected as .*\. (Ask|It is on)"):
        Source.named(name, str(tmp_path / folder)).rows({})


@pytest.fixture(scope="module")
def other_clinic(tmp_path_factory):
    table = synthetic.write_cohort(tmp_path_factory.mktemp("other"), patients=10, size=128, seed=5)
    rows = pd.read_csv(table)
    rows.assign(patient="other " + rows.patient).to_csv(table, index=False)
    return table


@pytest.mark.studies
def test_external_sets_are_scored_by_every_model_and_change_nothing_else(study, rows, other_clinic):
    alone = pd.read_csv(study(rows, "evaluate", words="all") / "predictions.csv")
    only_vcdr = other_clinic.with_name("cups.csv")
    pd.read_csv(other_clinic).drop(columns="glaucoma").assign(split="train").to_csv(only_vcdr)
    external = {"data.external": f"('{other_clinic}', 'manifest:{only_vcdr}')"}
    workdir = study(rows, "evaluate", words="all", settings=external)

    predictions = pd.read_csv(workdir / "predictions.csv")
    own = predictions[predictions.dataset == "labels"].reset_index(drop=True)
    pd.testing.assert_frame_equal(own, alone)
    scored = predictions[predictions["mode"] == "retrain"].groupby(["dataset", "task"])
    assert scored.size().drop("labels").to_dict() == {
        ("cups", "vcdr"): 40,
        ("synthetic", "glaucoma"): 40,
        ("synthetic", "vcdr"): 40,
    }
    chosen = (
        "dataset == 'synthetic' and task == 'glaucoma' and policy == 'none' and mode == 'retrain'"
    )
    cases = predictions.query(chosen)
    figure = pd.read_csv(workdir / "metrics.csv").query(
        f"{chosen} and level == 'image' and metric == 'auc'"
    )
    assert figure.value.item() == pytest.approx(roc_auc_score(cases.label, cases.prediction))
    photos = pd.read_csv(workdir / "photos.csv")
    assert set(photos.split[photos.dataset != "labels"]) == {"test"}

    # The same name with other rows must not be given the stored outputs.
    pd.read_csv(only_vcdr)[::-1].to_csv(only_vcdr)
    again = pd.read_csv(study(rows, "evaluate", words="all", settings=external) / "predictions.csv")
    key = ["dataset", "model", "policy", "mode", "image"]
    np.testing.assert_allclose(
        again.sort_values(key).prediction, predictions.sort_values(key).prediction, atol=1e-4
    )


def test_an_external_set_that_shares_a_photograph_is_refused(study, rows, other_clinic, tmp_path):
    rows["split"] = np.repeat(["train", "validation", "test"], [40, 8, 12])
    folder = shutil.copytree(other_clinic.parent, tmp_path / "other")
    name = pd.read_csv(other_clinic).image[3]
    cv2.imwrite(folder / name, cv2.resize(cv2.imread(rows.image[0]), (128, 128)))
    with pytest.raises(InputError, match=f"shares 1 photographs.*{name} is .*synthetic00000_right"):
        study(rows, settings={"data.external": folder / other_clinic.name})
    assert not (tmp_path / "run/models").exists()


@pytest.mark.studies
def test_an_external_set_that_is_removed_leaves_every_result(study, rows, other_clinic):
    rows["split"] = np.repeat(["train", "validation", "test"], [40, 8, 12])
    pd.read_csv(other_clinic).to_csv(table := other_clinic.with_name("elsewhere.csv"))

    def naming_it(workdir):
        files = [workdir / "report.html", *workdir.glob("*.csv"), *workdir.glob("tables/*")]
        return {file.name for file in files if "elsewhere" in file.read_text()}

    assert {"report.html", "flow.csv"} < naming_it(study(rows, settings={"data.external": table}))
    assert not naming_it(study(rows, "evaluate", settings={"data.external": "()"}))


def test_a_wrong_external_set_is_named_before_any_work(study, rows):
    with pytest.raises(InputError, match=r"In data\.external, odir:nowhere: .*expected as"):
        study(rows, settings={"data.external": "odir:nowhere"})
