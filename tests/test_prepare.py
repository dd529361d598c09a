import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from fundus_jax.anatomy.shipped import LOCATOR
from fundus_jax.data import records, synthetic
from fundus_jax.data.pictures import survey
from fundus_jax.errors import InputError

DISC = ["disc_x", "disc_y", "disc_diameter"]


def photos_in(workdir):
    return pd.read_csv(workdir / "photos.csv", converters={"reason": str})


def records_folder(workdir):
    (folder,) = workdir.glob("records/*/*px_*/1.0.0")
    return folder


def test_every_row_is_kept_or_excluded_with_its_reason(study, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "SHARD", 16)  # several shards
    (tmp_path / "cut.jpg").write_bytes(Path(rows.image[0]).read_bytes()[:1200])
    (tmp_path / "text.jpg").write_text("not a picture")
    cv2.imwrite(tmp_path / "black.png", np.zeros((96, 96, 3), np.uint8))
    cv2.imwrite(
        tmp_path / "plain.png",
        cv2.circle(np.zeros((96, 96, 3), np.uint8), (48, 48), 47, (40, 80, 170), -1),
    )
    rows.loc[:5, "image"] = ["gone.jpg", "cut.jpg", "text.jpg", "black.png", "", "plain.png"]
    rows.loc[5, DISC] = ""
    rows.loc[6, "glaucoma"] = ""
    rows.loc[7, "disc_x"] = "500"
    rows.loc[9] = rows.loc[8]
    rows.loc[12, "image"] = rows.image[10]

    workdir = study(rows, "prepare")
    photos = photos_in(workdir)
    assert photos.image.fillna("").tolist() == rows.image.tolist()
    reasons = [
        "not found",
        "truncated",
        "not a JPEG",
        "blank",
        "no file name",
        "no retina",
        "no glaucoma label",
        "outside",
    ]
    expected = dict(enumerate(reasons)) | {
        9: "repeats",
        10: "different glaucoma labels",
        12: "different glaucoma labels",
    }
    assert photos.index[photos.status == "excluded"].tolist() == list(expected)
    for row, reason in expected.items():
        assert reason in photos.reason[row]

    stored = records.open_records(records_folder(workdir))
    kept = photos[photos.status == "kept"]
    assert len(kept) == 49 and len(stored) == 53  # those without a usable label have one too
    for photo in kept.itertuples():
        record = stored[int(photo.record)]
        np.testing.assert_allclose(record["disc"], (photo.disc_x / 3, photo.disc_y / 3), atol=0.4)
        original = cv2.resize(
            cv2.imread(photo.image)[..., ::-1], (32, 32), interpolation=cv2.INTER_AREA
        )
        assert cv2.absdiff(record["image"], original).mean() < 5


def test_changed_rows_files_or_settings_never_reuse_records(study, cohort_file, tmp_path):
    folder = Path(shutil.copytree(cohort_file.parent, tmp_path / "copy"))
    table, rows = folder / cohort_file.name, pd.read_csv(cohort_file)
    first = records_folder(study(cohort_file, "prepare"))
    written = first.stat().st_mtime_ns
    assert (
        records_folder(study(table, "prepare")).stat().st_mtime_ns == written
    )  # moved, not changed

    cv2.imwrite(folder / rows.image[0], cv2.imread(folder / rows.image[0]) // 2)
    bright = records.open_records(first)[0]["image"].mean()
    new_file = records_folder(study(table, "prepare"))
    assert records.open_records(new_file)[0]["image"].mean() == pytest.approx(bright / 2, rel=0.05)
    rows.assign(disc_x=rows.disc_x + 1).to_csv(table, index=False)
    new_rows = records_folder(study(table, "prepare"))
    new_size = records_folder(study(table, "prepare", settings={"image_size": 48}))
    assert len({first, new_file, new_rows, new_size}) == 4


def test_the_users_own_split_and_headers_are_used(study, rows):
    parts = np.repeat(["train", "validation", "test"], [40, 8, 12])
    rows = rows.assign(split=parts).rename(columns={"image": "File name", "glaucoma": "Dx"})
    workdir = study(
        rows, "prepare", settings={"data.columns.image": "File name", "data.columns.glaucoma": "Dx"}
    )
    assert photos_in(workdir).split.tolist() == parts.tolist()


def test_an_own_split_that_parts_identical_files_is_refused(study, rows):
    rows["split"] = np.repeat(["train", "validation", "test"], [40, 8, 12])
    rows.loc[56, "image"] = rows.image[0]
    with pytest.raises(InputError, match="copies of one photograph are in more than one split"):
        study(rows, "prepare")


def test_a_users_own_builder(study, cohort_file, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pandas as pd\n"
        "from fundus_jax.data.records import FundusBuilder\n"
        "class Mine(FundusBuilder):\n"
        "    @staticmethod\n"
        "    def rows(path, headers):\n"
        "        return pd.read_csv(path / 'synthetic.csv')[:40]\n"
    )
    workdir = study(cohort_file.parent, "prepare", settings={"data.source": tmp_path / "mine.py"})
    assert photos_in(workdir).status.tolist() == ["kept"] * 40


def test_the_shipped_locator_finds_synthetic_discs(study, rows):
    assert LOCATOR.file.stat().st_size <= 3_000_000
    photos, truth = photos_in(study(rows.drop(columns=DISC), "prepare")), rows[DISC].astype(float)
    assert (photos.disc_source == "locator").all()
    assert (
        np.hypot(photos.disc_x - truth.disc_x, photos.disc_y - truth.disc_y)
        < truth.disc_diameter / 4
    ).all()
    assert (photos.disc_diameter / truth.disc_diameter).median() == pytest.approx(1, abs=0.1)


def test_a_given_centre_is_kept_and_the_locator_adds_the_size(study, rows):
    photos = photos_in(study(rows.drop(columns="disc_diameter"), "prepare"))
    assert photos.disc_x.tolist() == rows.disc_x.astype(float).tolist()
    assert photos.disc_diameter.median() == pytest.approx(0.23 * 96, rel=0.1)


@pytest.mark.studies
def test_hygd_is_framed_on_the_disc_and_its_copies_share_a_split(study, real_data):
    workdir = study(real_data / "hygd", "prepare", settings={"data.source": "hygd"})
    photos = photos_in(workdir)
    assert (len(photos), photos.glaucoma.sum(), photos.identical_to.count()) == (747, 548, 10)
    assert (photos.status == "kept").mean() >= 0.982
    assert 10 <= photos.copy_of.count() <= 12  # one eye was taken twice from the same place
    for family in ([65, 81, 110, 180], [187, 197], [239, 257]):
        assert photos.split[photos.patient.isin(family)].nunique() == 1
    np.testing.assert_allclose(
        records.open_records(records_folder(workdir))[0]["disc"], 16.5, atol=1e-3
    )


def test_drishti_agrees_with_its_published_centres(study, real_data):
    folder = real_data / "drishti_gs"
    photos = photos_in(
        study(folder, "prepare", words="all", settings={"data.source": "drishti_gs"})
    )
    np.testing.assert_allclose(photos.vcdr, pd.read_csv(folder / "labels.csv").vcdr, atol=1e-4)
    for photo in photos.itertuples():
        row, column = np.loadtxt(next(folder.rglob(f"{photo.patient}_diskCenter.txt")))
        assert np.hypot(photo.disc_x - column, photo.disc_y - row) < 0.05 * photo.disc_diameter


@pytest.mark.parametrize("lost", [0, 10])
def test_records_follow_the_rows_when_the_last_shard_is_full_or_empty(
    study, rows, monkeypatch, lost
):
    monkeypatch.setattr(records, "SHARD", 10)
    rows.loc[60 - lost :, "disc_x"] = "500"
    workdir = study(rows, "prepare")
    photos, stored = photos_in(workdir), records.open_records(records_folder(workdir))
    assert len(stored) == (photos.status == "kept").sum() == 60 - lost
    found = [stored[number]["disc_diameter"] for number in range(len(stored))]
    np.testing.assert_allclose(found, photos.disc_diameter[: 60 - lost] / 3, rtol=0.03)


def test_a_photograph_is_decoded_once_and_its_disc_does_not_depend_on_image_size(
    study, tmp_path, monkeypatch
):
    table = synthetic.write_cohort(tmp_path, patients=10, size=1400, seed=0)
    pd.read_csv(table).drop(columns=DISC).to_csv(table, index=False)
    decode, calls = cv2.imdecode, []
    monkeypatch.setattr(cv2, "imdecode", lambda *given: calls.append(1) or decode(*given))
    small, large = (
        photos_in(study(table, "prepare", workdir=str(size), settings={"image_size": size}))
        for size in (32, 512)
    )
    assert len(calls) == 2 * 20
    pd.testing.assert_frame_equal(small, large)


def test_files_that_vanished_during_a_refused_run_are_read_again(study, rows, monkeypatch):
    inspect, gone = survey.inspect, set(rows.image[20:])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="over a fifth"):
        patch.setattr(
            survey,
            "inspect",
            lambda row: inspect(row | {"path": "gone"} if row["path"] in gone else row),
        )
        study(rows, "prepare")
    assert set(photos_in(study(rows, "prepare")).status) == {"kept"}
