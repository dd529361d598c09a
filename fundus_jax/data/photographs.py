"""Reading photographs and masks."""

import contextlib
import dataclasses
import hashlib
import io
import os
import stat
from collections.abc import Iterator

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from jaxtyping import Bool, UInt8

from fundus_jax.anatomy.field import distance_from_colour
from fundus_jax.anatomy.retina import Retina
from fundus_jax.errors import PhotographError

Pixels = UInt8[np.ndarray, "height width 3"]

MAX_PIXELS = PIL.Image.MAX_IMAGE_PIXELS = 200_000_000  # Pillow's own limit is lower
EXIF_ORIENTATION = 0x0112
# Fine enough for most records, which then need no second decoding. It does not follow
# image_size, so that studies of every size find the same discs.
DECODED_SIDE = 700
TOO_LARGE = f"over {MAX_PIXELS // 10**6} megapixels"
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
    eye: str = ""  # if the file says
    left: int = 0  # where in its file this half of a stereo pair starts
    _decoded: dict[int, Pixels] = dataclasses.field(default_factory=dict)  # by reduction

    @classmethod
    def open(cls, path: str) -> "Photograph":
        with _opened(path) as file:
            if file.read(132)[128:] == b"DICM" or path.lower().endswith(".dcm"):
                return cls._from_dicom(path)
            try:
                header = PIL.Image.open(file)
            except PIL.Image.DecompressionBombError as error:
                raise PhotographError(TOO_LARGE) from error
            except (OSError, ValueError) as error:
                raise PhotographError(
                    "unreadable: not a JPEG, PNG, TIFF, BMP or DICOM image"
                ) from error
            width, height = header.size
            if width * height > MAX_PIXELS:
                raise PhotographError(TOO_LARGE)
            # Pillow gives a TIFF's size upright already.
            tags = header.getexif() if "exif" in header.info else {}
            if tags.get(EXIF_ORIENTATION) in (5, 6, 7, 8):
                width, height = height, width
            file.seek(0)
            photograph = cls(file.read(), width, height, header.format in ("JPEG", "MPO"))
            if "A" in header.getbands():
                # What is transparent can hold any colour, and is the surround.
                pixels, _ = photograph.decode()
                alpha = np.asarray(PIL.ImageOps.exif_transpose(header).getchannel("A"))
                pixels[(alpha == 0) & alpha.any()] = 0
        return photograph

    @classmethod
    def _from_dicom(cls, path: str) -> "Photograph":
        from fundus_jax.data import dicom  # pydicom is slow to import

        pixels, eye = dicom.read(path, MAX_PIXELS)
        return cls._from_pixels(_to_8_bits(pixels), eye)

    @classmethod
    def _from_pixels(cls, pixels: Pixels, eye: str, left: int = 0) -> "Photograph":
        return cls(b"", pixels.shape[1], len(pixels), False, eye, left, {1: pixels})

    def half(self, number: int) -> "Photograph":
        """The first or the second picture of a stereo pair; for 0, the whole."""
        if not number:
            return self
        width = self.width // 2
        left = (number - 1) * width
        return self._from_pixels(self.decode()[0][:, left : left + width], self.eye, left)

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

    def retina(self) -> Retina:
        decoded = self.decode(min(self.width, self.height) / DECODED_SIDE)
        return Retina.of(*decoded, self.width, self.height)

    def _decode(self, factor: int) -> Pixels:
        flags = JPEG_REDUCTIONS.get(factor, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        # imread would accept a truncated JPEG.
        pixels = cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)
        if pixels is None:
            raise PhotographError("unreadable: the file is truncated or damaged")
        return cv2.cvtColor(_to_8_bits(pixels), cv2.COLOR_BGR2RGB)


def _to_8_bits(pixels: np.ndarray) -> Pixels:
    if pixels.dtype == np.uint8:
        return pixels
    # 16-bit files often hold 12-bit data, which would be nearly black on the full scale.
    brightest = float(pixels.max())
    white = next((white for white in (1, 255, 4095, 16383) if brightest <= white), 65535)
    return cv2.convertScaleAbs(pixels, alpha=255 / white)


def read_mask(path: str, half: int = 0) -> Bool[np.ndarray, "height width"]:
    """True wherever the picture clearly differs from its border.

    That covers 0/1 and 0/255 masks, palettes, JPEG noise, and disc-and-cup masks on black or white.
    """
    try:
        pixels, _ = Photograph.open(path).half(half).decode()
    except PhotographError as error:
        raise PhotographError(f"disc mask: {error}") from error
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    difference = distance_from_colour(pixels, np.median(border, axis=0))
    return difference > int(0.4 * difference.max())


def digest(path: str) -> str:
    """Identifies a file by its content, wherever it lies. Empty if it is unreadable."""
    try:
        with _opened(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PhotographError:
        return ""


@contextlib.contextmanager
def _opened(path: str) -> Iterator[io.BufferedReader]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe would be read for ever
            raise PhotographError("unreadable: a folder, a pipe or a device")
        with open(path, "rb") as file:
            yield file
    except FileNotFoundError as error:
        raise PhotographError("file not found") from error
    except (OSError, ValueError) as error:
        raise PhotographError(f"unreadable: {getattr(error, 'strerror', '') or error}") from error
