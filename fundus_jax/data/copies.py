"""Recognising a photograph that was saved again: smaller, in another format, or trimmed."""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Bool, Float, Int, UInt8

from fundus_jax.anatomy.retina import Retina

TERMS = 24  # cosines along each axis
SIDE = 96
INNER = 0.68  # of the field's width: a square without the rim, which all of a camera's files share
# Of the bits. In public data, different eyes agree in up to 0.70, and poor JPEG copies in over 0.8.
LEAST_AGREEMENT = 0.78
BLOCK = 2048


def sketch(retina: Retina) -> str:
    """Two perceptual hashes, as hexadecimal text.

    The field's survives trimming and stretching. The picture's survives a field that is fitted
    differently in the copy.
    """
    grey = cv2.cvtColor(retina.overview, cv2.COLOR_RGB2GRAY).astype(np.float32)
    height, width = grey.shape
    scale = height / (len(retina.pixels) * retina.reduction)
    left, top, right, bottom = scale * np.array(retina.field.box)
    of_field = _hash(grey, ((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top))
    of_picture = _hash(grey, (width / 2, height / 2), (min(width, height),) * 2)
    return np.packbits([of_field, of_picture]).tobytes().hex()


def _hash(
    grey: Float[np.ndarray, "height width"], centre: Sequence[float], lengths: Sequence[float]
) -> Bool[np.ndarray, "terms terms"]:
    """The signs of the cosine transform of the detail around `centre`."""
    steps = INNER * np.array(lengths) / SIDE
    transform = np.column_stack([np.diag(steps), centre - steps * (SIDE - 1) / 2 - 0.5])
    inner = cv2.warpAffine(
        grey, transform, (SIDE, SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    detail = inner - cv2.blur(inner, (13, 13))
    # Evened out, or any two eyes with a bright disc in the same place would be alike.
    detail /= np.sqrt(abs(cv2.blur(detail**2, (13, 13)))) + 0.5
    return cv2.dct(detail)[:TERMS, :TERMS] > 0


def group_copies(photos: pd.DataFrame) -> pd.Series:
    """A number that rows share if their `digest` is equal or their `sketch` alike."""
    # A pair's halves are alike too, which keeps them together.
    sketches, distinct = pd.factorize(photos.sketch.astype(str).fillna("file " + photos.digest))
    known = np.flatnonzero(~distinct.str.startswith("file "))
    packed = np.frombuffer(bytes.fromhex("".join(distinct[known])), np.uint8)
    hashes = packed.reshape(len(known), 2, TERMS**2 // 8).swapaxes(0, 1)
    first, second = np.hstack([_alike(kind) for kind in hashes])
    links = scipy.sparse.coo_array(
        (np.ones(len(first)), (known[first], known[second])), (len(distinct),) * 2
    )
    _, groups = scipy.sparse.csgraph.connected_components(links, directed=False)
    return pd.Series(groups[sketches], photos.index)


def _alike(packed: UInt8[np.ndarray, "hashes bytes"]) -> Int[np.ndarray, "2 pairs"]:
    """Pairs of row numbers. All pairs of 20,000 hashes take two seconds, as products of signs."""

    def signs(start: int) -> Float[np.ndarray, "block bits"]:
        return np.unpackbits(packed[start : start + BLOCK], axis=1).astype(np.float32) * 2 - 1

    pairs = [np.zeros((0, 2), int)]
    for row in range(0, len(packed), BLOCK):
        block = signs(row)
        for column in range(row, len(packed), BLOCK):
            alike = block @ signs(column).T >= (2 * LEAST_AGREEMENT - 1) * TERMS**2
            found = np.divmod(np.flatnonzero(alike), alike.shape[1])
            pairs.append(np.column_stack(found) + np.array([row, column]))
    return np.concatenate(pairs).T
