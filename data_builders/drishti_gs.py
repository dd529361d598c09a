"""Drishti-GS1 (Sivaswamy et al. 2014): Training/Images/ and Training/GT/.

The VCDR is the mean of the four experts' values. The diagnoses are not among those files: they
come from labels.csv, with the columns `image` and `glaucoma`, where the folder has one.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from fundus_jax.data.records import FundusBuilder
from fundus_jax.data.tables import read_table


class DrishtiGs(FundusBuilder):
    """Drishti-GS1: disc-centred photographs at 30 degrees, one for each patient."""

    LAYOUT = (
        "Drishti-GS1 is expected as Training/Images/drishtiGS_*.png and Training/GT/. "
        "Ask the Centre for Visual Information Technology at IIIT Hyderabad for it."
    )

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        if (path / "labels.csv").exists():
            columns = {"image": "image", "glaucoma": "glaucoma", **headers}
            rows = read_table(path / "labels.csv", columns, columns)
        else:
            images = sorted(path.glob("*/Images/**/drishtiGS_*.*"))
            rows = pd.DataFrame({"image": [image.relative_to(path).as_posix() for image in images]})
        names = rows.image.map(lambda image: Path(image).stem)

        def annotations(ending: str) -> dict[str, Path]:
            return {
                file.name.removesuffix(ending): file for file in path.rglob(f"drishtiGS_*{ending}")
            }

        masks = {
            name: file.relative_to(path).as_posix()
            for name, file in annotations("_ODsegSoftmap.png").items()
        }
        vcdrs = {
            name: np.loadtxt(file).mean().round(4)
            for name, file in annotations("_cdrValues.txt").items()
        }
        return rows.assign(
            patient=names, vcdr=names.map(vcdrs), disc_mask=names.map(masks), field_of_view=30
        )
