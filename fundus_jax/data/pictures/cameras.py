"""The scale of photographs whose degrees are not given: the median disc of each camera."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fundus_jax.data.pictures import survey
from fundus_jax.data.pictures.photographs import camera_of
from fundus_jax.errors import InputError
from fundus_jax.runtime import parallel

SAMPLE = 200  # photographs; their median disc is within about 1% of the cohort's
GROUP_SAMPLE = 40
FEWEST = 5  # for a scale of their own. One photograph's would write its disc into its periphery.
MOST_PLACES = 20  # folders or sites; more are visits or patients
# Of a disc's size, in logarithms: how far an outline's method shifts it, and how far eyes differ.
BIAS, DEVIATION = 0.06, 0.11
LEAST_STEP = 0.12  # between two scales; a smaller one may lie in the eyes of a site


def agree(share: float, other: float, count: int, slack: float = BIAS) -> bool:
    """Within two standard errors of a median of `count` discs. Never if one is NaN."""
    return abs(math.log(share / other)) < slack + 2 * 1.25 * DEVIATION / math.sqrt(count)


def scales(photos: pd.DataFrame) -> pd.DataFrame:
    """For each row, `share`: its camera's median disc over the field's width, of `count` discs.

    The rows that were looked at for it have their `finding`, so that no disc is located twice.
    """
    photos, found = photos.sort_values("digest"), pd.DataFrame({"finding": None}, photos.index)
    readable = photos[photos.digest != ""]
    if readable.empty:
        return found.assign(share=np.nan, count=0)
    groups = _groups(readable)
    is_sampled = (groups.groupby(groups).cumcount() < GROUP_SAMPLE) | (
        np.arange(len(groups)) < SAMPLE
    )
    sample = readable[is_sampled]
    looks = parallel.on_all_cores(_look, sample.to_dict("records"), "Measuring discs")
    looked = pd.DataFrame(looks, sample.index, ["share", "finding"])
    shares, found = looked.share.dropna(), found.assign(finding=looked.finding)
    if shares.empty:
        return found.assign(share=np.nan, count=0)
    cameras = groups.map(_joined(shares, groups)).fillna(0)

    def pick(measure: Callable[[pd.Series], float]) -> pd.Series:
        # The first of each camera, so that its larger groups weigh more.
        first = shares[cameras.groupby(cameras).cumcount()[shares.index] < SAMPLE]
        return cameras.map(first.groupby(cameras).agg(measure))

    for _, own in shares.groupby(cameras):
        _check_one_scale(own, readable.path)
    return found.assign(share=pick(pd.Series.median), count=pick(len))


def _look(row: Mapping[Any, Any]) -> tuple[float, survey.Finding]:
    finding = survey.inspect(row)
    return finding.disc_share, finding.without_pixels()


def _groups(photos: pd.DataFrame) -> pd.Series:
    """Photographs that agree in all that tells cameras apart without a look at the retina."""
    told = parallel.on_all_cores(camera_of, photos.path.tolist(), "Telling cameras apart")
    traits = pd.DataFrame(told, photos.index, ["width", "height", "model"])
    for side in ("width", "height"):  # a program that trims the surround leaves each a bit apart
        ordered = np.log(traits[side].clip(lower=1)).sort_values()
        traits[side] = (ordered.diff() > 0.03).cumsum()
    places = {"folder": photos.path.map(os.path.dirname), "site": photos.get("site")}
    for name, place in places.items():
        if place is not None and place.nunique() <= MOST_PLACES:
            traits[name] = pd.factorize(place)[0]
    return traits.groupby(list(traits)).ngroup()


def _joined(shares: pd.Series, groups: pd.Series) -> dict[object, int]:
    """Each group's camera. Groups whose discs agree are one, and the largest group's is 0."""
    measured = shares.groupby(groups).agg(["median", "size"])
    order = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    medians: list[float] = []
    cameras = {}
    for group, (median, size) in measured.reindex(order).dropna().iterrows():
        fitting = [agree(median, other, size, LEAST_STEP) for other in medians]
        if not medians or (size >= FEWEST and not any(fitting)):
            medians.append(median)
        nearest = int(np.argmin(abs(np.log(np.divide(medians, median)))))
        cameras[group] = fitting.index(True) if any(fitting) and size < FEWEST else nearest
    return cameras


def _check_one_scale(shares: pd.Series, paths: pd.Series) -> None:
    """Refuses discs of two clearly parted sizes, by Ashman's D at the best cut."""
    shares = shares.sort_values()
    logs, least = np.log(shares.to_numpy()), max(10, len(shares) // 7)
    cuts = range(least, len(logs) - least + 1)
    if not cuts:
        return
    cut = min(cuts, key=lambda cut: cut * logs[:cut].var() + (len(logs) - cut) * logs[cut:].var())
    small, large = logs[:cut], logs[cut:]
    gap = large.mean() - small.mean()
    if gap > 0.3 and gap > 3.4 * math.sqrt((small.var() + large.var()) / 2):
        examples = paths[shares.index[[cut // 2, (cut + len(logs)) // 2]]]
        raise InputError(
            f"Discs come in two sizes, {math.exp(gap):.1f} times apart, as in "
            f"{' and '.join(examples)}. That means two fields of view, but nothing in the files "
            "tells them apart. Give each row's field_of_view, or each camera a folder."
        )
