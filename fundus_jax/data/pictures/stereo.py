"""Stereo pairs: two photographs of one eye, side by side in one file."""

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from fundus_jax.anatomy import montage
from fundus_jax.anatomy.retina import Retina
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import PhotographError
from fundus_jax.runtime import parallel

Overview = UInt8[np.ndarray, "height width 3"]

PARALLAX = 0.15  # how far a pair's pictures may be shifted, as a share of the width of one
SAME_EYE = 0.2  # in public data, the vessels of different eyes correlate by up to 0.12


def split_pairs(photos: pd.DataFrame, has_pairs: bool) -> pd.DataFrame:
    """A row for each half of a pair. Single photographs among the pairs stay whole."""

    def halves(path: str) -> list[int]:
        try:
            retina = Photograph.open(path).retina()
        except PhotographError:
            return [0]  # the survey will give the reason
        overview, fields = retina.overview, montage.fields(retina.regions)
        if fields is not None and not _shows_one_eye(overview, fields):
            return [0]
        return [1, 2] if _likeness(_shading(overview)) > 0.3 else [0]

    found = [[0]] * len(photos)
    if has_pairs:
        found = parallel.on_all_cores(halves, photos.path.tolist(), "Finding pairs")
    each = pd.Series(found).explode().astype(int)
    return in_halves(photos, each.index.to_series(), each)


def in_halves(photos: pd.DataFrame, rows: pd.Series, halves: pd.Series) -> pd.DataFrame:
    """The rows at these places, as the first or second half of a pair, or at 0 whole."""
    photos = photos.iloc[rows].reset_index(drop=True)
    photos = photos.assign(row=rows.to_numpy(), stereo_half=halves.to_numpy())
    return photos.assign(digest=photos.digest + photos.stereo_half.map({0: "", 1: "/1", 2: "/2"}))


def check_single(retina: Retina) -> None:
    """For a file that the user has not said to be a pair."""
    overview, fields = retina.overview, montage.fields(retina.regions)
    height, width, _ = overview.shape
    if width >= 1.2 * height and (
        _has_equal_halves(overview) if fields is None else _shows_one_eye(overview, fields)
    ):
        raise PhotographError("a stereo pair; --config.data.stereo=True splits such files")
    if fields is not None:
        raise PhotographError("several pictures in one file; save each as a file of its own")


def _has_equal_halves(overview: Overview) -> bool:
    if _likeness(shading := _shading(overview)) < 0.6:
        return False
    detail = cv2.GaussianBlur(shading, (0, 0), 1) - cv2.GaussianBlur(shading, (0, 0), 4)
    return _likeness(detail) > 0.4


def _shows_one_eye(overview: Overview, fields: UInt8[np.ndarray, "height width"]) -> bool:
    """Two round fields are alike by their outlines alone, so their vessels must decide."""
    green = overview[..., 1].astype(np.float32)
    detail = cv2.GaussianBlur(green, (0, 0), 0.7) - cv2.GaussianBlur(green, (0, 0), 2)
    detail *= cv2.erode(fields, np.ones((11, 11), np.uint8), borderValue=(0,))
    # Evened out, or any two bright discs would be alike.
    return _likeness(detail / (np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 3)) + 0.1)) > SAME_EYE


def _shading(overview: Overview) -> Float[np.ndarray, "height width"]:
    """Without each row's mean, which the halves of a single photograph share too."""
    grey = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey - grey.mean(axis=1, keepdims=True)


def _likeness(picture: Float[np.ndarray, "height width"]) -> float:
    """The halves' best correlation. Those of one photograph are mirror images, and score low."""
    height, half = len(picture), picture.shape[1] // 2
    across, down = int(PARALLAX * half), height // 30
    left = picture[down : height - down, across : half - across]
    if not left.size:
        return 0
    return float(cv2.matchTemplate(picture[:, half:], left, cv2.TM_CCOEFF_NORMED).max())
