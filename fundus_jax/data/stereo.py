"""Stereo pairs: two photographs of one eye, side by side in one file."""

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from fundus_jax.data import parallel
from fundus_jax.data.photographs import Photograph
from fundus_jax.errors import PhotographError

Overview = UInt8[np.ndarray, "height width 3"]

PARALLAX = 0.15  # how far a pair's pictures may be shifted, as a share of the width of one


def split_pairs(photos: pd.DataFrame) -> pd.DataFrame:
    """A row for each half of a pair. Single photographs among the pairs stay whole."""

    def halves(path: str) -> list[int]:
        try:
            overview = Photograph.open(path).retina().overview
        except PhotographError:
            return [0]  # the survey will give the reason
        return [1, 2] if _likeness(_shading(overview)) > 0.3 else [0]

    usable = photos.path[photos.reason == ""]
    found = pd.Series(parallel.on_all_cores(halves, usable.tolist(), "Finding pairs"), usable.index)
    photos = photos.assign(stereo_half=found).explode("stereo_half", ignore_index=True)
    photos["stereo_half"] = half = photos.stereo_half.fillna(0).astype(int)
    return photos.assign(digest=photos.digest + half.map({0: "", 1: "/1", 2: "/2"}))


def is_clearly_a_pair(overview: Overview) -> bool:
    """Strict, for a user who has not said that there are pairs: the vessels must agree too."""
    height, width, _ = overview.shape
    if width < 1.2 * height or _likeness(shading := _shading(overview)) < 0.6:
        return False
    detail = cv2.GaussianBlur(shading, (0, 0), 1) - cv2.GaussianBlur(shading, (0, 0), 4)
    return _likeness(detail) > 0.4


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
