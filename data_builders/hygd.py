"""The Hillel Yaffe Glaucoma Dataset (Abramovich et al. 2025; ODC-By): Labels.csv and Images/."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fundus_jax.data.records import FundusBuilder
from fundus_jax.data.tables import read_table

HEADERS = {"image": "Image Name", "patient": "Patient", "glaucoma": "Label"}


class Hygd(FundusBuilder):
    """Hillel Yaffe Glaucoma Dataset: 747 photographs of 288 patients, at 45 degrees."""

    LAYOUT = "HYGD is expected as Labels.csv and Images/. It is on https://physionet.org."

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        table = path / "Labels.csv" if path.is_dir() else path
        columns = HEADERS | dict(headers)
        return read_table(table, columns, columns).assign(
            folder=table.parent / "Images", field_of_view=45
        )
