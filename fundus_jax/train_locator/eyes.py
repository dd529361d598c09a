"""The public data sets' photographs, with the masks that their authors drew."""

import dataclasses
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt8

from fundus_jax.anatomy.disc import Disc, disc_in_mask
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.retina import Retina
from fundus_jax.data import synthetic
from fundus_jax.data.pictures.masks import read_mask
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.errors import InputError
from fundus_jax.runtime import parallel

Mask = UInt8[np.ndarray, "height width"]

SETS = ["palm", "drishti_gs", "idrid", "drions", "refuge_crops", "small_cups", "hygd"]
PICTURES = {"drishti_gs": "Training/Images/*", "hygd": "Images/*"}  # the others: images/*
OFF_CENTRE = 0.2  # of the field's width. So far out, a disc lies on the nasal side of the macula.


@dataclasses.dataclass(frozen=True)
class Eye:
    file: Path
    retina: Retina
    mask: Mask | None = None  # of the disc, at the size of the retina's pixels
    cup: Mask | None = None
    side: int = 0  # 1 right, -1 left, 0 unknown

    @property
    def disc(self) -> Disc:
        if self.mask is None or not (disc := disc_in_mask(self.mask > 127)):
            raise InputError(f"No disc is marked in {self.file}.")
        return disc.transformed(self.retina.reduction)

    @property
    def myopia(self) -> str:
        """As PALM's names tell it."""
        kinds = {"P": "pathological myopia", "H": "high myopia"}
        return kinds.get(self.file.name[0], "") if self.file.parts[-3] == "palm" else ""

    def side_by_position(self) -> int:
        offset = (self.disc.x - self.retina.field.centre[0]) / self.retina.field.width
        return int(np.sign(offset)) if abs(offset) > OFF_CENTRE else 0

    def mask_of(self, frame: Frame, outlined: Bool[np.ndarray, "size size"]) -> Mask:
        """What a network outlined in that frame, in the same pixels as `mask`."""
        scale = frame.side / self.retina.reduction / len(outlined)
        shift = np.array([frame.left, frame.top]) / self.retina.reduction + (scale - 1) / 2
        transform = np.column_stack([scale * np.eye(2), shift])
        return cv2.warpAffine(outlined * np.uint8(255), transform, self.retina.pixels.shape[1::-1])


def dice(one: Mask, other: Mask) -> float:
    return 2 * ((one > 127) & (other > 127)).sum() / ((one > 127).sum() + (other > 127).sum())


def load_set(folder: Path) -> list[Eye]:
    masks = {
        mask.stem.removesuffix("_ODsegSoftmap"): mask
        for pattern in ("masks/*", "Training/GT/*/SoftMap/*_ODsegSoftmap.png")
        for mask in folder.glob(pattern)
    }

    def load(file: Path) -> Eye:
        retina = Photograph.open(str(file)).retina()
        if folder.name == "hygd":
            return Eye(file, retina)
        size = retina.pixels.shape[1::-1]
        drawn = _disc_and_cup(masks[file.stem], folder.name)
        scaled: list[Any] = [cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in drawn]
        eye = Eye(file, retina, *scaled)
        return dataclasses.replace(eye, side=eye.side_by_position())

    files = sorted(folder.glob(PICTURES.get(folder.name, "images/*")))
    if not files:
        raise InputError(f"No photographs under {folder}. The model card gives the layout.")
    return parallel.on_all_cores(load, files, folder.name)


def _disc_and_cup(file: Path, dataset: str) -> list[Mask]:
    """Without the cup, if the data set has none."""

    def grey(path: Path) -> Mask:
        return Photograph.open(str(path)).decode()[0][..., 0]

    if dataset == "drishti_gs":  # where three of four experts agree
        files = file, file.with_name(file.name.replace("ODseg", "cupseg"))
        return [(grey(one) >= 191) * np.uint8(255) for one in files]
    if dataset in ("refuge_crops", "small_cups"):  # the rim is 128, and edges may be soft
        levels = grey(file) if dataset == "small_cups" else 255 - grey(file)
        return [(2 * levels.astype(int) - low).clip(0, 255).astype(np.uint8) for low in (0, 256)]
    return [read_mask(str(file)) * np.uint8(255)]


def drawn_eyes(folder: Path) -> list[Eye]:
    """Synthetic eyes, with sharp cups of every size."""
    table, eyes = synthetic.write_cohort(folder, patients=60, size=192, seed=99), []
    for row in pd.read_csv(table).itertuples():
        file = table.parent / row.image
        retina = Photograph.open(str(file)).retina()
        y, x = (np.indices(retina.pixels.shape[:2]) + 0.5) * retina.reduction
        mask = np.hypot(x - row.disc_x, y - row.disc_y) < row.disc_diameter / 2
        eyes.append(Eye(file, retina, mask * np.uint8(255), side=1 if row.eye == "right" else -1))
    return eyes
