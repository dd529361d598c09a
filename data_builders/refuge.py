"""REFUGE (Orlando et al. 2020). Any of its three parts will do."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fundus_jax.data import layouts
from fundus_jax.data.records import FundusBuilder
from fundus_jax.data.tables import read_table

CLASSES = {"Training400/Glaucoma/*": "1", "Training400/Non-Glaucoma/*": "0"}
TABLES = {
    "REFUGE-Validation400/V*": ("Fovea_locations.xlsx", "Glaucoma Label"),
    "Test400/T*": ("Glaucoma_label_and_Fovea_location.xlsx", "Label(Glaucoma=1)"),
}


class Refuge(FundusBuilder):
    """REFUGE: 1200 photographs from two cameras, at 45 degrees. It does not name patients."""

    LAYOUT = (
        "REFUGE is expected as Training400/{Glaucoma,Non-Glaucoma}/*.jpg with "
        "Annotation-Training400/, REFUGE-Validation400/V*.jpg with REFUGE-Validation400-GT/, and "
        "Test400/T*.jpg with REFUGE-Test-GT/. Ask for it at https://refuge.grand-challenge.org."
    )

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        images: dict[str, str] = {}
        labels: dict[str, str] = {}
        for pattern, label in CLASSES.items():
            images |= (found := layouts.pictures(path, pattern))
            labels |= dict.fromkeys(found, label)
        for pattern, (file, header) in TABLES.items():
            if found := layouts.pictures(path, pattern):
                columns = {"image": "ImgName", "glaucoma": header}
                table = read_table(layouts.find_one(path, file), columns, columns)
                listed = {Path(name).stem: name for name in table.image}
                # A listed file that is missing keeps its row.
                images |= listed | found
                labels |= dict(
                    zip(table.image.map(lambda name: Path(name).stem), table.glaucoma, strict=True)
                )
        rows = pd.DataFrame({"image": images, "glaucoma": labels}).rename_axis("name").reset_index()
        masks = rows.name.map(layouts.pictures(path, "Disc_Cup_Masks/**/*"))
        vcdrs = layouts.vcdrs_in_masks(path, masks.tolist(), background=255, rim=128, cup=0)
        return rows.assign(disc_mask=masks, vcdr=vcdrs, field_of_view=45)
