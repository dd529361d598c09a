"""Reading a fundus camera's DICOM file."""

import warnings

import numpy as np
import pydicom
from jaxtyping import Integer

from fundus_jax.errors import PhotographError

SIDES = {"R": "right", "L": "left"}

# Cameras write many a tag against the standard, and only the pixels and the side are read.
warnings.filterwarnings("ignore", module="pydicom")


def read(path: str, max_pixels: int) -> tuple[Integer[np.ndarray, "height width 3"], str]:
    """RGB, and the eye that the tags name, if any."""
    try:
        tags = pydicom.dcmread(path, defer_size="1 KB", force=True)
        if "PixelData" not in tags:
            raise PhotographError("unreadable: the DICOM file is truncated or holds no picture")
        if (frames := int(tags.get("NumberOfFrames") or 1)) > 1:
            raise PhotographError(f"the DICOM file holds {frames} frames and not one photograph")
        if tags.Rows * tags.Columns > max_pixels:
            raise PhotographError(f"over {max_pixels // 10**6} megapixels")
        eye = SIDES.get(tags.get("ImageLaterality") or tags.get("Laterality") or "", "")
        return _rgb(tags), eye
    except PhotographError:
        raise
    except Exception as error:  # pydicom passes on the errors of several decoders
        raise PhotographError(f"unreadable DICOM: {' '.join(str(error).split())[:200]}") from error


def _rgb(tags: pydicom.Dataset) -> Integer[np.ndarray, "height width 3"]:
    pixels = tags.pixel_array  # YBR arrives as RGB
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, tags)
    elif tags.PhotometricInterpretation == "MONOCHROME1":  # white is zero
        pixels = 2**tags.BitsStored - 1 - pixels
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
