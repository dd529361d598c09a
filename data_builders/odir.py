"""ODIR-5K. Its Glaucoma column is per patient, so an eye's label comes from its keywords."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fundus_jax.data import layouts
from fundus_jax.data.records import FundusBuilder
from fundus_jax.data.tables import read_table


class Odir(FundusBuilder):
    """ODIR-5K: both eyes of each patient, from many cameras. Other diseases count as controls."""

    LAYOUT = (
        "ODIR is expected as full_df.csv or data.xlsx, with 'Training Images/' or "
        "preprocessed_images/. Ask for it at https://odir2019.grand-challenge.org."
    )
    UNLABELLED = ("suspect",)

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        table = layouts.find_one(path, "full_df.csv", "data.xlsx")
        eyes = []
        for side in ("Left", "Right"):
            columns = {
                "image": f"{side}-Fundus",
                "keywords": f"{side}-Diagnostic Keywords",
                "patient": "ID",
                "age": "Patient Age",
                "sex": "Patient Sex",
            }
            # Some copies of full_df.csv repeat a patient's row for each eye.
            eyes.append(read_table(table, columns, columns).drop_duplicates().assign(eye=side))
        rows = pd.concat(eyes).sort_index(kind="stable").reset_index(drop=True)
        words = rows.keywords.str.casefold()
        labels = words.str.contains("glaucoma").map({True: "1", False: "0"})
        return rows.assign(
            folder=layouts.find_one(path, "Training Images", "preprocessed_images"),
            glaucoma=labels.mask(words.str.contains("suspected glaucoma"), "suspect").mask(
                words == "", ""
            ),
        )
