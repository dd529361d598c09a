"""What a record tells without any network: its colour and sharpness, scale and framing."""

import itertools

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped, UInt8

from fundus_jax.data import records
from fundus_jax.data.cohort import Cohort
from fundus_jax.data.pictures.framing import PAPER_DEGREES
from fundus_jax.runtime import parallel
from fundus_jax.runtime.files import save_arrays

PIXELS = [
    *(f"{figure}_{colour}" for figure in ("colour", "contrast") for colour in "rgb"),
    *(f"sharpness_{scale}" for scale in ("fine", "middle", "coarse")),
]
# The disc's distance from the middle of the camera's field, in radii. It sets what a model sees.
OFFSETS = ["disc_across", "disc_down"]
COLUMNS = [*PIXELS, "disc_percent", "frame_degrees", *OFFSETS]
FILE = "pixels.npz"
BLURS = (1, 2, 4)  # pixels of the record
TILES, FEWEST_TILES = 8, 4  # along each side, and in all


def measured(cohort: Cohort) -> pd.DataFrame:
    """A row for each photograph. The figures are kept beside the records."""
    if not (file := cohort.records.parent / FILE).exists():
        stored = records.open_records(cohort.records)
        rows = parallel.on_all_cores(lambda n: figures(stored[n]), range(len(stored)), "Measuring")
        save_arrays(file, {"figures": np.array(rows)})
    with np.load(file) as arrays:
        chosen = arrays["figures"][cohort.photos.record.to_numpy(int)]
    return pd.DataFrame(chosen, cohort.photos.index, COLUMNS)


def figures(record: records.Record) -> list[float]:
    size, field = len(record["image"]), record["ellipses"][0]
    across, down = ((record["disc"] - field[:2]) / field[2:]).round(4)
    scale = [
        100 * record["disc_diameter"] / size,
        PAPER_DEGREES * size / (2 * record["field_radius"]),
        abs(across),  # alike for both eyes
        down,
    ]
    return appearance(record["image"], _beyond_the_disc(record)) + scale


def appearance(
    image: UInt8[np.ndarray, "size size 3"], region: Shaped[np.ndarray, "size size"]
) -> list[float]:
    """Medians over tiles, which a camera moves and a lesion in a few of them does not."""
    weight = region.astype(np.float32)
    shares = _pooled(weight)
    if (used := shares > 0.5).sum() < FEWEST_TILES:
        return [np.nan] * len(PIXELS)

    def means(plane: np.ndarray) -> np.ndarray:
        return _pooled(plane * weight)[used] / shares[used]

    planes = cv2.split(image.astype(np.float32))
    colour = np.array([means(plane) for plane in planes])
    contrast = np.sqrt(np.maximum([means(plane * plane) for plane in planes] - colour**2, 0))
    # Blurred within the region alone, so that neither its edge nor the disc counts as detail.
    bands = [green := planes[1] * weight]
    for sigma in BLURS:
        kernel = (4 * sigma + 1,) * 2
        blurred, total = (cv2.GaussianBlur(one, kernel, sigma) for one in (green, weight))
        bands.append(blurred / (total + 1e-6))
    sharpness = [means(abs(finer - coarser)) for finer, coarser in itertools.pairwise(bands)]
    logs = np.log(colour + 1)
    relative = np.log(np.vstack([contrast, sharpness]) + 0.01) - logs[[0, 1, 2, 1, 1, 1]]
    return list(np.median(np.vstack([logs, relative]), axis=1))


def _pooled(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, (TILES, TILES), interpolation=cv2.INTER_AREA)


def _beyond_the_disc(record: records.Record) -> Bool[np.ndarray, "size size"]:
    """The retina over 7.5° from the disc's centre, whatever the size of this disc."""
    x, (across, down) = np.arange(len(record["image"]), dtype=np.float32) + 0.5, record["disc"]
    is_far = (x - across) ** 2 + (x[:, None] - down) ** 2 > record["field_radius"] ** 2 / 4
    return is_far & in_field(record)


def in_field(record: records.Record) -> Bool[np.ndarray, "size size"]:
    """Clear of the field's edge."""
    x = np.arange(len(record["image"]), dtype=np.float32) + 0.5
    y, margin, (left, top, right, bottom) = x[:, None], 0.03 * len(x) + 1, record["box"]
    region = ((x > left + margin) & (x < right - margin)) & (
        (y > top + margin) & (y < bottom - margin)
    )
    for across, down, wide, high in record["ellipses"]:
        region &= ((x - across) / (wide - margin)) ** 2 + ((y - down) / (high - margin)) ** 2 < 1
    return region
