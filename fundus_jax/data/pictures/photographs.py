"""Reading photographs."""

import contextlib
import dataclasses
import hashlib
import io
import itertools
import os
import stat
from collections.abc import Iterator

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.ImageSequence
import PIL.TiffImagePlugin
from jaxtyping import UInt8

from fundus_jax.anatomy.retina import Retina
from fundus_jax.errors import PhotographError

Pixels = UInt8[np.ndarray, "height width 3"]

MAX_PIXELS = PIL.Image.MAX_IMAGE_PIXELS = 200_000_000  # Pillow's own limit is lower
EXIF_MAKE, EXIF_MODEL, EXIF_ORIENTATION = 271, 272, 274
SUBFILE_TYPE, BITS_PER_SAMPLE, PHOTOMETRIC = 254, 258, 262  # TIFF's tags
MAX_SAMPLE_VALUE, PLANAR_CONFIGURATION = 281, 284
MOST_PAGES = 100  # that are counted
# Fine enough for most records, which then need no second decoding. It does not follow
# image_size, so that studies of every size find the same discs.
DECODED_SIDE = 700
TOO_LARGE = f"over {MAX_PIXELS // 10**6} megapixels"
DAMAGED = "unreadable: the file is truncated or damaged"
JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,  # only the factor; another flag asks for colour
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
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
    pages: int = 1  # only the first is read

    @classmethod
    def open(cls, path: str) -> "Photograph":
        with _opened(path) as file:
            if _is_dicom(file, path):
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
            if isinstance(header, PIL.TiffImagePlugin.TiffImageFile):
                photograph = dataclasses.replace(photograph, pages=_pages(header))
                if (decoded := _from_tiff(photograph.content, header)) is not None:
                    return dataclasses.replace(photograph, _decoded={1: decoded})
            if "A" in header.getbands():
                # What is transparent can hold any colour, and is the surround.
                pixels, _ = photograph.decode()
                alpha = np.asarray(PIL.ImageOps.exif_transpose(header).getchannel("A"))
                pixels[(alpha == 0) & alpha.any()] = 0
        return photograph

    @classmethod
    def _from_dicom(cls, path: str) -> "Photograph":
        from fundus_jax.data.pictures import dicom

        pixels, white, eye = dicom.read(path, MAX_PIXELS)
        return cls._from_pixels(_to_8_bits(pixels, white), eye)

    @classmethod
    def _from_pixels(cls, pixels: Pixels, eye: str, left: int = 0) -> "Photograph":
        return cls(b"", pixels.shape[1], len(pixels), False, eye, left, {1: pixels})

    def half(self, number: int) -> "Photograph":
        """The first or the second picture of a stereo pair; for 0, the whole."""
        if not number:
            return self
        width = self.width // 2
        left = (number - 1) * width
        half = self._from_pixels(self.decode()[0][:, left : left + width], self.eye, left)
        return dataclasses.replace(half, pages=self.pages)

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
        flags = cv2.IMREAD_COLOR_RGB | JPEG_REDUCTIONS.get(factor, cv2.IMREAD_ANYDEPTH)
        # imread would accept a truncated JPEG.
        pixels = cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)
        if pixels is None:
            raise PhotographError(DAMAGED)
        return _to_8_bits(pixels)


def _to_8_bits(pixels: np.ndarray, white: float = 0) -> Pixels:
    """`white` is the full scale, if the file states one."""
    if pixels.dtype == np.uint8 and white in (0, 255):
        return pixels
    if not white:
        # 16-bit files often hold 12-bit data. No usable photograph is so dark on the full scale.
        brightest = float(pixels.max())
        white = next((white for white in (1, 255, 4095) if brightest <= white), 65535)
    return cv2.convertScaleAbs(pixels, alpha=255 / white)


def _from_tiff(content: bytes, header: PIL.TiffImagePlugin.TiffImageFile) -> Pixels | None:
    """For those that OpenCV misreads: in planes, or with a stated white. Else None."""
    tags = header.tag_v2
    bits, white = np.max(tags.get(BITS_PER_SAMPLE, 8)), np.max(tags.get(MAX_SAMPLE_VALUE, 0))
    white = 2**bits - 1 if 8 < bits < 16 else white if bits == 16 and 255 < white < 65535 else 0
    is_planar = tags.get(PLANAR_CONFIGURATION) == 2 and len(header.getbands()) > 1
    if not (is_planar or white) or tags.get(PHOTOMETRIC) not in (1, 2):  # grey or RGB
        return None
    import tifffile

    try:
        samples = tifffile.imread(io.BytesIO(content), key=0)
    except Exception as error:  # it passes on the errors of several decoders
        raise PhotographError(DAMAGED) from error
    samples = np.moveaxis(samples, 0, -1) if is_planar else np.atleast_3d(samples)
    colours = samples[..., [0, 1, 2] if tags.get(PHOTOMETRIC) == 2 else [0, 0, 0]]
    picture = PIL.Image.fromarray(_to_8_bits(np.ascontiguousarray(colours), white))
    picture.getexif()[EXIF_ORIENTATION] = tags.get(EXIF_ORIENTATION, 1)
    return np.array(PIL.ImageOps.exif_transpose(picture))


def _pages(header: PIL.Image.Image) -> int:
    """Of a TIFF file, without its previews. A damaged further page does not spoil the first."""
    count = 1
    with contextlib.suppress(Exception):
        for page in itertools.islice(PIL.ImageSequence.Iterator(header), 1, MOST_PAGES):
            count += not page.tag_v2.get(SUBFILE_TYPE, 0) & 1  # type: ignore[attr-defined]
    header.seek(0)
    return count


def camera_of(path: str) -> tuple[int, int, str]:
    """The longer and the shorter side, and any maker and model, from the header alone."""
    try:
        with _opened(path) as file:
            if _is_dicom(file, path):
                from fundus_jax.data.pictures import dicom

                *sides, model = dicom.camera(path)
            else:
                header = PIL.Image.open(file)
                tags = header.getexif() if "exif" in header.info or header.format == "TIFF" else {}
                sides, model = (
                    list(header.size),
                    f"{tags.get(EXIF_MAKE, '')} {tags.get(EXIF_MODEL, '')}",
                )
    except (PhotographError, PIL.Image.DecompressionBombError):
        return 0, 0, ""  # the survey gives the reason
    return max(sides), min(sides), model


def _is_dicom(file: io.BufferedReader, path: str) -> bool:
    return file.read(132)[128:] == b"DICM" or path.lower().endswith(".dcm")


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
