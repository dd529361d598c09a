"""ORIGA (Zhang et al. 2010), as it comes in the common bundle with G1020."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fundus_jax.data import layouts
from fundus_jax.data.records import FundusBuilder

HEADERS = {"image": "Filename", "glaucoma": "Glaucoma", "eye": "Eye", "vcdr": "ExpCDR"}


class Origa(FundusBuilder):
    """ORIGA: 650 photographs. It does not name patients."""

    LAYOUT = (
        "ORIGA is expected as Images/, Masks/ and a CSV file with the columns Filename and "
        "Glaucoma. Ask the Singapore Eye Research Institute for it."
    )

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        return layouts.bundle_rows(path, HEADERS | dict(headers))
