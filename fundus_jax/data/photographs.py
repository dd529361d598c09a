"""Reading photographs and masks."""

import dataclasses
import hashlib
import io
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from jaxtyping import Bool, UInt8

from fundus_jax.anatomy.field import distance_from_colour
from fundus_jax.errors import PhotographError

Pixels = UInt8[np.ndarray, "height width 3"]

MAX_PIXELS = PIL.Image.MAX_IMAGE_PIXELS = 200_000_000  # Pillow's own limit is lower
EXIF_ORIENTATION = 0x0112
JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


@dataclasses.dataclass(frozen=True)
class Photograph:
    """A file in memory. Its width and height are those of the upright picture."""

    content: bytes
    width: int
    height: int
    is_jpeg: bool
    _decoded: dict[int, Pixels] = dataclasses.field(default_factory=dict)  # by reduction

    @classmethod
    def open(cls, path: str) -> "Photograph":
        content = _read(path)
        too_large = f"over {MAX_PIXELS // 10**6} megapixels"
        try:
            with PIL.Image.open(io.BytesIO(content)) as header:
                width, height = header.size
                is_jpeg = header.format in ("JPEG", "MPO")
                # Pillow gives a TIFF's size upright already.
                tags = header.getexif() if "exif" in header.info else {}
                turned = tags.get(EXIF_ORIENTATION) in (5, 6, 7, 8)
        except PIL.Image.DecompressionBombError as error:
            raise PhotographError(too_large) from error
        except (OSError, ValueError) as error:
            raise PhotographError("unreadable: not a JPEG, PNG, TIFF or BMP image") from error
        if width * height > MAX_PIXELS:
            raise PhotographError(too_large)
        return cls(content, *((height, width) if turned else (width, height)), is_jpeg)

    def decode(self, shrink: float = 1) -> tuple[Pixels, int]:
        """Upright RGB, and the factor by which it was reduced, which is at most `shrink`.

        JPEG can skip most of its work for factors of 2, 4 and 8. A finer result is reused.
        """
        factor = next(
            (factor for factor in JPEG_REDUCTIONS if self.is_jpeg and factor <= shrink), 1
        )
        if not any(done <= factor for done in self._decoded):
            self._decoded[factor] = self._decode(factor)
        factor = max(done for done in self._decoded if done <= factor)
        return self._decoded[factor], factor

    def _decode(self, factor: int) -> Pixels:
        flags = JPEG_REDUCTIONS.get(factor, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        # imread would accept a truncated JPEG.
        pixels = cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)
        if pixels is None:
            raise PhotographError("unreadable: the file is truncated or damaged")
        if pixels.dtype != np.uint8:
            # 16-bit files often hold 12-bit data, which would be nearly black on the full scale.
            brightest = float(pixels.max())
            white = next((white for white in (1, 255, 4095, 16383) if brightest <= white), 65535)
            pixels = cv2.convertScaleAbs(pixels, alpha=255 / white)
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def read_mask(path: str) -> Bool[np.ndarray, "height width"]:
    """True wherever the picture clearly differs from its border.

    That covers 0/1 and 0/255 masks, palettes, JPEG noise, and disc-and-cup masks on black or white.
    """
    try:
        pixels, _ = Photograph.open(path).decode()
    except PhotographError as error:
        raise PhotographError(f"disc mask: {error}") from error
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    difference = distance_from_colour(pixels, np.median(border, axis=0))
    return difference > int(0.4 * difference.max())


def digest(path: str) -> str:
    """Identifies a file by its content, wherever it lies. Empty if it is unreadable."""
    try:
        return hashlib.sha256(_read(path)).hexdigest()
    except PhotographError:
        return ""


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError as error:
        raise PhotographError("file not found") from error
    except (OSError, ValueError) as error:
        raise PhotographError(f"unreadable: {getattr(error, 'strerror', error)}") from error
