"""Photographs as cameras and archives save them give the clean file's result, or a reason."""

import struct
import zlib

import cv2
import numpy as np
import pandas as pd
import PIL.Image
import pydicom
import pytest
from conftest import reviewed

from fundus_jax.api import open_run
from fundus_jax.data import synthetic
from fundus_jax.data.pictures import duplicates, survey
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import InputError

SIZE = 400
CLEAN, TRUTH = synthetic.draw_eye(np.random.default_rng(0), SIZE, 0.3, False, "left")
DISC = ["disc_x", "disc_y", "disc_diameter"]
OUTSIDE = np.hypot(*(np.indices((SIZE, SIZE)) + 0.5 - SIZE / 2)) > SIZE / 2


def inspect(path, **given):
    return survey.inspect_file(str(path), **given)


def save(path, pixels):
    PIL.Image.fromarray(pixels).save(path)
    return path


def save_dicom(path, pixels, interpretation="RGB", bits=8, jpeg=False, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = "1.2.840.10008.5.1.4.1.1.77.1.5.1"  # an ophthalmic photograph
    file.set_pixel_data(pixels, interpretation, bits)
    if jpeg:
        file.PixelData = pydicom.encaps.encapsulate(
            [cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes()]
        )
        file["PixelData"].is_undefined_length = True
        file.PhotometricInterpretation = "YBR_FULL_422"
        file.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    file.update(tags)
    file.save_as(path, enforce_file_format=True)
    return path


def with_text(pixels):
    padded = np.pad(pixels, [(0, 0), (0, 120), (0, 0)])
    return cv2.putText(padded, "OS 2024", (400, 30), 0, 0.7, (255, 255, 255), 2)


GREEN = np.ascontiguousarray(CLEAN[..., 1])
FORMS = {
    "a.jpg": CLEAN,
    "a.tif": CLEAN,
    "a.bmp": CLEAN,
    "grey.png": GREEN,
    "16 bits.png": GREEN * np.uint16(257),
    "red-free.png": CLEAN * np.uint8([0, 1, 0]),
    "white surround.png": np.where(OUTSIDE[..., None], np.uint8(255), CLEAN),
    "text.png": with_text(CLEAN),
    "alpha.png": np.where(
        OUTSIDE[..., None], np.uint8([0, 200, 90, 0]), np.dstack([CLEAN, np.full_like(GREEN, 255)])
    ),
}


def assert_is_clean(found, left=0, top=0):
    assert (found.reason, found.eye) == ("", "left")
    x, y, diameter = TRUTH.values()
    assert np.hypot(found.disc.x + left - x, found.disc.y + top - y) < diameter / 8
    assert found.disc.diameter == pytest.approx(diameter, rel=0.15)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_disc_the_side_and_the_field(tmp_path, name):
    found = inspect(save(tmp_path / name, FORMS[name]))
    assert_is_clean(found)
    np.testing.assert_allclose(found.retina.field.box, (0, 0, SIZE, SIZE), atol=5)


@pytest.mark.parametrize(("left", "top"), [(0, 50), (90, 90)], ids=["cut circle", "disc crop"])
def test_a_cut_circle_and_a_disc_crop(tmp_path, left, top):
    part = CLEAN[top : SIZE - top, left : SIZE - left]
    assert_is_clean(inspect(save(tmp_path / "a.png", part), eye="left"), left, top)


@pytest.mark.parametrize(
    ("pixels", "expected", "options"),
    [
        (CLEAN, CLEAN, {}),
        (CLEAN, CLEAN, {"jpeg": True}),
        (
            cv2.cvtColor(CLEAN, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]],
            CLEAN,
            {"interpretation": "YBR_FULL"},
        ),
        (np.uint16(CLEAN / 255 * 4095), CLEAN, {"bits": 12}),
        (GREEN, GREEN[..., None], {"interpretation": "MONOCHROME2"}),
        (255 - GREEN, GREEN[..., None], {"interpretation": "MONOCHROME1"}),
    ],
)
def test_dicom_gives_the_same_pixels(tmp_path, pixels, expected, options):
    decoded, _ = Photograph.open(str(save_dicom(tmp_path / "IM01", pixels, **options))).decode()
    assert decoded.shape == CLEAN.shape
    assert abs(decoded.astype(int) - expected).mean() < (1.5 if options.get("jpeg") else 0.5)


@pytest.mark.parametrize("tag", ["ImageLaterality", "Laterality"])
def test_the_side_comes_from_the_table_then_from_dicom(tmp_path, tag):
    path = save_dicom(tmp_path / "a.dcm", CLEAN, **{tag: "R"})
    assert (inspect(path).eye, inspect(path).eye_source) == ("right", "dicom")
    assert inspect(path, eye="left").eye == "left"


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.dcm", "jpeg.dcm"])
def test_a_truncated_file_has_its_reason(tmp_path, name):
    path = tmp_path / name
    save_dicom(path, CLEAN, jpeg="jpeg" in name) if "dcm" in name else save(path, CLEAN)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert inspect(path).reason.startswith("unreadable")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_000, 60_000])
def test_over_200_megapixels_is_refused_from_the_header(tmp_path, side):
    content = save(tmp_path / "a.png", CLEAN).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "a.png").write_bytes(content[:12] + header + checksum + content[33:])
    save_dicom(tmp_path / "a.dcm", CLEAN, Rows=side, Columns=side)
    assert {inspect(path).reason for path in tmp_path.iterdir()} == {"over 200 megapixels"}


def test_mirroring_a_photograph_changes_its_side(tmp_path):
    mirrored = save(tmp_path / "a.png", CLEAN[:, ::-1])
    given = TRUTH | {"disc_x": SIZE - TRUTH["disc_x"]}
    assert inspect(mirrored).eye == inspect(mirrored, **given).eye == "right"


@pytest.mark.studies
def test_stereo_pairs_are_split_by_a_setting_and_named_without_it(study, rows, tmp_path):
    for row in range(20):
        eye = cv2.imread(rows.image[row])
        rows.loc[row, "image"] = str(tmp_path / f"pair{row}.png")
        cv2.imwrite(rows.image[row], np.hstack([eye, np.roll(eye, 2, axis=1)]))
    rows = rows.drop(columns="patient")
    with pytest.raises(InputError, match=r"stereo pair; --config\.data\.stereo=True.*\(20\)"):
        study(rows, "prepare")

    workdir = study(rows, "evaluate", settings={"data.stereo": True})
    photos = pd.read_csv(workdir / "photos.csv")
    assert (photos.status == "kept").all()
    assert photos.stereo_half.fillna(0).tolist() == [1, 2] * 20 + [0] * 40
    first, second = photos[photos.stereo_half == 1], photos[photos.stereo_half == 2]
    assert (set(first.disc_source), set(second.disc_source)) == ({"manifest"}, {"locator"})
    np.testing.assert_allclose(second.disc_x, first.disc_x + 96 + 2, atol=3)
    assert second.split.tolist() == first.split.tolist()
    assert set(pd.read_csv(workdir / "predictions.csv").stereo_half) == {0, 1, 2}
    scores = open_run(workdir).load("glaucoma-none-seed0").predict(first.image.iloc[0])
    assert scores.stereo_half.tolist() == [1, 2] and not scores.prediction.hasnans


def resave(source, path):
    pixels = cv2.resize(cv2.imread(source), None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(path, pixels, [cv2.IMWRITE_JPEG_QUALITY, 70])
    return str(path)


def test_resaved_copies_share_a_split_and_their_conflicts_are_named(study, rows, tmp_path):
    rows = rows.drop(columns=DISC)
    # Row r + 32 is another patient with the same label, and row 58 one with the other.
    pairs = {row + 32: row for row in range(0, 16, 2)} | {58: 20}
    for copy, original in pairs.items():
        rows.loc[copy, "image"] = resave(rows.image[original], tmp_path / f"{copy}.jpg")
    photos = pd.read_csv(study(rows, "prepare") / "photos.csv")
    assert photos.copy_of.dropna().to_dict() == {
        copy: rows.image[row] for copy, row in pairs.items()
    }
    assert photos.reason.dropna().to_dict() == dict.fromkeys(
        (20, 58), "copies of this photograph have different glaucoma labels"
    )
    del pairs[58]
    assert photos.split[list(pairs)].tolist() == photos.split[list(pairs.values())].tolist()
    assert photos.record[59] == 59

    noted = pd.read_csv(study(rows, "prepare", words="vcdr", workdir="vcdr") / "photos.csv").note
    assert noted[0] == noted[32] == "copies of this photograph have different VCDRs"


def test_real_copies_are_found_across_blocks_and_no_other_eye_is(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "BLOCK", 64)
    files = sorted((real_data / "odir/preprocessed_images").iterdir())[:200]
    for file in files[:30]:
        smaller = cv2.resize(cv2.imread(file), (360, 300), interpolation=cv2.INTER_AREA)
        cv2.imwrite(tmp_path / file.name, smaller, [cv2.IMWRITE_JPEG_QUALITY, 70])
    files += [tmp_path / file.name for file in files[:30]]
    sketches = [duplicates.sketch(Photograph.open(str(file)).retina()) for file in files]
    groups = duplicates.group_copies(pd.DataFrame({"sketch": sketches, "digest": ""}))
    assert groups.tolist() == [*range(200), *range(30)]


def test_the_review_shows_the_doubtful_first_and_names_as_text(study, rows, tmp_path):
    name = '<img src=x onerror="alert(1)">.png'
    cv2.imwrite(
        tmp_path / name, cv2.circle(np.zeros_like(CLEAN), (200, 200), 199, (40, 80, 170), -1)
    )
    rows.loc[7, "image"] = name
    rows.loc[[7, 30], DISC] = ""
    workdir = study(rows, "prepare")
    shown = reviewed(workdir)
    assert len(shown) == 60 and "<img src=x" not in (workdir / "review.html").read_text()
    assert shown.image[:4].tolist() == [name, *rows.image[[6, 30, 31]]]  # with their fellow eyes
    assert shown.reason[0] == survey.NO_RETINA
    assert all(cv2.imread(workdir / file) is not None for file in shown.thumbnail)
