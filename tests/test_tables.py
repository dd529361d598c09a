from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fundus_jax.data import manifest
from fundus_jax.data.tables import read_table, write_table
from fundus_jax.errors import InputError

CLEAN = """image,patient,glaucoma,vcdr,eye
photos/é 1.OD.jpg,007,1,0.75,right
photos/b.jpg,7,0,0.3,left
"""


def parse(path):
    rows = read_table(path, {name: name for name in manifest.COLUMNS})
    return manifest.parse(rows, Path("folder"), ["glaucoma", "vcdr"])


def parse_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return parse(tmp_path / "labels.csv")


def assert_is_clean(photos):
    assert photos.path.tolist() == ["folder/photos/é 1.OD.jpg", "folder/photos/b.jpg"]
    assert photos[["patient", "glaucoma", "vcdr", "eye", "reason"]].to_numpy().tolist() == [
        ["007", 1, 0.75, "right", ""],
        ["7", 0, 0.3, "left", ""],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings(tmp_path, encoding):
    assert_is_clean(parse_text(tmp_path, CLEAN, encoding))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("0.", "0,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Clinic export; 2024\n\n" + CLEAN,
        CLEAN.replace("image,patient", "Image ,PATIENT"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",healthy,"),
        CLEAN.replace(",1,", ",GON+,").replace(",0,", ",FALSE,"),
        CLEAN.replace("right", "OD").replace("left", "L"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert_is_clean(parse_text(tmp_path, text))


def test_xlsx(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, "utf-8")
    pd.read_csv(tmp_path / "a.csv", dtype={"patient": str}).to_excel(
        tmp_path / "a.xlsx", index=False, startrow=2
    )
    assert_is_clean(parse(tmp_path / "a.xlsx"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'image'"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("image", "file"), "no column 'image'.*file, patient"),
        (CLEAN.replace("vcdr", "cdr"), r"no column 'vcdr'.*data\.columns\.vcdr"),
        (CLEAN.replace("eye", "Patient"), "more than one column named patient"),
        (CLEAN.replace(",1,", ",suspect,"), "'suspect' in row 2"),
        (CLEAN.replace(",0,", ",2,"), "'2' in row 3"),
        (CLEAN.replace("0.75", "75"), "vcdr.*0 to 1.*'75' in row 2"),
        (CLEAN.replace("0.75", "0,75"), "rows 2 have more cells"),
        (CLEAN.replace("right", '"right'), "quotation mark is left open in row 2"),
        (CLEAN.replace("007", ""), "needs its patient.*row 2"),
        (CLEAN.replace("007", "p1").replace(",7,", ",P1,"), "letter case"),
        (
            CLEAN.replace("eye", "disc_x").replace("right", "40").replace("left", ""),
            "both disc_x and disc_y",
        ),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse_text(tmp_path, text)


def test_an_empty_label_excludes_a_row_from_that_task_only(tmp_path):
    photos = parse_text(tmp_path, CLEAN.replace(",1,", ",,").replace("0,0.3", "NA,"))
    assert photos.reason.tolist() == ["", "no glaucoma or vcdr label"]
    assert np.isnan(photos.glaucoma).all()


def test_written_text_cannot_run_as_a_formula(tmp_path):
    table = pd.DataFrame({"patient": ["=1+1", "@x", "-a", "-6.5", "a=b", None], "value": -1})
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == [
        "'=1+1,-1",
        "'@x,-1",
        "'-a,-1",
        "-6.5,-1",
        "a=b,-1",
        ",-1",
    ]
