"""Small pictures of what the survey found, for review.html."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from fundus_jax.anatomy.cup import Cup
from fundus_jax.data.pictures.survey import Finding

FIELD_COLOUR, DISC_COLOUR, CUP_COLOUR = (255, 200, 90), (90, 255, 255), (255, 120, 0)  # BGR
SUBPIXEL = 4  # bits
CLOSE_UP = 96  # pixels


def save(finding: Finding, path: Path) -> None:
    if not (finding.retina and finding.photograph):
        return
    picture, field = cv2.cvtColor(finding.retina.overview, cv2.COLOR_RGB2BGR), finding.retina.field
    scale = picture.shape[1] / finding.photograph.width

    def draw(shape: tuple[float, ...], colour: tuple[int, int, int]) -> None:
        x, y, across, down = (round(2**SUBPIXEL * scale * length) for length in shape)
        centre = x - 2**SUBPIXEL // 2, y - 2**SUBPIXEL // 2
        cv2.ellipse(picture, centre, (across, down), 0, 0, 360, colour, 1, cv2.LINE_AA, SUBPIXEL)

    draw(field.ellipse, FIELD_COLOUR)
    if disc := finding.disc:
        draw((disc.x, disc.y, 1 / scale, 1 / scale), DISC_COLOUR)
        if not np.isnan(disc.diameter):
            draw((disc.x, disc.y, disc.diameter / 2, disc.diameter / 2), DISC_COLOUR)
    _write(picture, path)
    if finding.cup:
        _write(_close_up(finding.cup), close_up_of(path))


def close_up_of(thumbnail: str | Path) -> Path:
    return Path(thumbnail).with_suffix(".cup.jpg")


def _write(picture: UInt8[np.ndarray, "height width 3"], path: Path) -> None:
    path.write_bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes())


def _close_up(cup: Cup) -> UInt8[np.ndarray, "side side 3"]:
    picture = cv2.resize(cv2.cvtColor(cup.picture, cv2.COLOR_RGB2BGR), (CLOSE_UP, CLOSE_UP))
    for mask, colour in ((cup.disc, DISC_COLOUR), (cup.cup, CUP_COLOUR)):
        inside = cv2.resize(mask * np.uint8(255), (CLOSE_UP, CLOSE_UP)) // 128
        outlines, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, colour, 1, cv2.LINE_AA)
    return picture
