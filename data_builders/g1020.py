"""G1020 (Bajwa et al. 2020), as it comes in the common bundle with ORIGA."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fundus_jax.data import layouts
from fundus_jax.data.records import FundusBuilder

HEADERS = {"image": "imageID", "glaucoma": "binaryLabels"}


class G1020(FundusBuilder):
    """G1020: 1020 photographs. It does not name patients."""

    LAYOUT = (
        "G1020 is expected as Images/, Masks/ and a CSV file with the columns imageID and "
        "binaryLabels. Ask the German Research Center for Artificial Intelligence (DFKI) for it."
    )

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        return layouts.bundle_rows(path, HEADERS | dict(headers))
