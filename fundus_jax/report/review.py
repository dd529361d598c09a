"""review.html: every row with its field, disc and side, the doubtful patients first."""

import hashlib
import os
import urllib.parse
from pathlib import Path

import pandas as pd

from fundus_jax.data.pictures.survey import MEASURES, has_sure_side
from fundus_jax.data.pictures.thumbnails import close_up_of
from fundus_jax.report.templates import write_html
from fundus_jax.report.words import kinds_of_reason

IN_BROWSERS = (".jpg", ".jpeg", ".png", ".bmp")
COLUMNS = [
    *("image", "patient", "line", "dataset", "digest", "reason", "kind", "note", "corrected"),
    *("eye", "eye_source", "eye_certainty", "disc_source", "disc_certainty"),
    *("disc_x", "disc_y", "disc_diameter", "left", "width", "height", "thumbnail", "original"),
    *("close_up", *MEASURES),
]


def write_page(photos: pd.DataFrame, path: Path) -> None:
    """`photos` is photos.csv with each row's `line`, `path`, `digest` and `thumbnail`."""

    def address(file: object) -> str:
        """Relative, so that the folder can move."""
        if not (isinstance(file, str | Path) and os.path.isfile(file)):
            return ""
        return "./" + urllib.parse.quote(os.fsencode(os.path.relpath(file, path.parent)))

    certainty = photos[["disc_certainty", "eye_certainty"]].min(axis=1).fillna(1)
    is_doubted = (photos.eye != "") & ~has_sure_side(photos)
    is_lost = (photos.reason != "") & photos.record.isna() & photos.width.notna()
    doubt = (is_doubted * 4 + is_lost * 2 + (photos.note != "") - certainty).mask(
        photos.width.isna(), -2
    )
    patients = doubt.groupby([photos.dataset, photos.patient], sort=False)
    is_shown_whole = photos.stereo_half.isna() & photos.path.str.lower().str.endswith(IN_BROWSERS)
    rows = photos.assign(
        worst=-patients.transform("max"),
        person=patients.ngroup(),
        own=-doubt,
        dataset=photos.dataset.mask(photos.dataset == photos.dataset.iloc[0], ""),
        digest=photos.digest.str[:8],
        kind=kinds_of_reason(photos.reason),
        left=(photos.stereo_half.fillna(1) - 1) * photos.width,
        thumbnail=photos.thumbnail.map(address),
        close_up=photos.thumbnail.map(close_up_of, na_action="ignore").map(address),
        original=photos.path.where(is_shown_whole & photos.width.notna()).map(address),
    ).sort_values(["worst", "person", "own"], kind="stable")
    table = rows.reindex(columns=COLUMNS).astype(object)
    write_html(
        "review.html",
        path,
        columns=COLUMNS,
        rows=table.where(table.notna(), None).to_numpy().tolist(),
        exclusions=rows.kind[rows.reason != ""].value_counts().to_dict(),
        storage=hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16],
    )
