"""TFDS records: each photograph once, framed, with its crop parameters."""

import abc
import contextlib
import hashlib
import inspect
import itertools
import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from fundus_jax import shipped
from fundus_jax.data import parallel, survey
from fundus_jax.data.framing import crop_parameters, frame_view
from fundus_jax.data.photographs import Photograph
from fundus_jax.errors import InputError, PhotographError

RECORDS_FORMAT = "1.0.0"
SPLIT = "photographs"  # the study's split is in photos.csv
CROP_PARAMETERS = {
    "disc": (2,),
    "disc_diameter": (),
    "field_radius": (),
    "ellipses": (2, 4),
    "box": (4,),
}
# All that a record or a model depends on. Age, sex and site can be corrected at any time.
FINGERPRINTED = [
    *("digest", "mask_digest", "reason", "patient", "glaucoma", "vcdr", "eye", "split"),
    *("field_of_view", "disc_x", "disc_y", "disc_diameter"),
]
SURVEYED = ["reason", "disc_x", "disc_y", "disc_diameter", "disc_source"]


def fingerprint(photos: pd.DataFrame, columns: Sequence[str] = FINGERPRINTED) -> str:
    text = photos[list(columns)].to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class FundusBuilder(tfds.core.ShardBasedBuilder):
    """A source names its rows; the rest is done here.

    Shard by shard, TFDS keeps the records' order and holds one shard in memory.
    """

    VERSION = tfds.core.Version(RECORDS_FORMAT)

    def __init_subclass__(cls) -> None:
        # Out of TFDS's registry, a user's builder may share a name with any other.
        super().__init_subclass__(skip_registration=True)

    @staticmethod
    @abc.abstractmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        """A manifest for the data at `path`. `headers` is the setting `data.columns`."""

    def __init__(self, photos: pd.DataFrame, size: int, data_dir: Path):
        self._photos, self._size = photos[photos.reason == ""], size
        self._findings: list[survey.Finding] = []
        # TFDS reuses whatever it finds under a name, so the name changes with rows and files.
        config = tfds.core.BuilderConfig(name=f"{size}px_{fingerprint(photos)}")
        super().__init__(data_dir=data_dir, config=config, file_format="array_record")

    def surveyed(self) -> pd.DataFrame:
        """The SURVEYED columns for each usable row. They are stored with the records."""
        metadata = self.info.metadata
        if not self.is_prepared():
            self._findings = survey.survey(self._photos)
            metadata["disc_share"] = survey.median_disc_share(
                itertools.compress(self._findings, self._photos.field_of_view.isna())
            )
            metadata["survey"] = [
                (
                    found.reason,
                    *(
                        (found.disc.x, found.disc.y, found.disc.diameter)
                        if found.disc
                        else [math.nan] * 3
                    ),
                    found.disc_source,
                )
                for found in self._findings
            ]
        return pd.DataFrame(metadata["survey"], self._photos.index, SURVEYED)

    def write(self) -> Path:
        """Writes a record for each kept row, in order, and removes outdated records."""
        if not self.is_prepared():
            for outdated in Path(self.data_path).parent.parent.glob("*px_" + "?" * 16):
                shutil.rmtree(outdated)
            offline = tfds.download.DownloadConfig(try_download_gcs=False)
            with contextlib.redirect_stdout(None):  # TFDS announces a download that is none
                self.download_and_prepare(download_config=offline)
        return Path(self.data_path)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Tensor(
                shape=(self._size, self._size, 3), dtype=np.uint8, encoding="bytes"
            ),
            **{
                name: tfds.features.Tensor(shape=shape, dtype=np.float32)
                for name, shape in CROP_PARAMETERS.items()
            },
            "eye": tfds.features.ClassLabel(names=["unknown", "left", "right"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
        )

    def _shard_iterators_per_split(
        self, dl_manager: object
    ) -> Mapping[str, Sequence[Callable[[], Iterator[Any]]]]:
        rows = zip(self._photos.to_dict("records"), self._findings, strict=True)
        kept = [(row, finding) for row, finding in rows if not finding.reason]
        chunks = parallel.in_chunks(lambda pair: self._record(*pair), kept, "Writing records")
        return {SPLIT: [lambda: enumerate(next(chunks))] * math.ceil(len(kept) / parallel.CHUNK)}

    def _record(self, row: Mapping[Any, Any], finding: survey.Finding) -> dict[str, Any]:
        field, disc = finding.field, finding.disc
        assert field and disc
        frame = frame_view(
            field, disc, row["field_of_view"], self.info.metadata["disc_share"], self._size
        )
        try:
            pixels, reduction = Photograph.open(row["path"]).decode(frame.side / self._size)
        except PhotographError as error:
            raise InputError(
                f"{row['path']} changed while it was being read ({error}). Run the command again."
            ) from error
        image = frame.extract(pixels, reduction, self._size)
        return {
            "image": image,
            "eye": row["eye"] or "unknown",
            **crop_parameters(frame, field, disc, self._size),
        }


def find_builder(source: str) -> type[FundusBuilder]:
    module = shipped.load("data_builders", source)
    builders = [
        builder
        for _, builder in inspect.getmembers(module, inspect.isclass)
        if issubclass(builder, FundusBuilder) and builder.__module__ == module.__name__
    ]
    if len(builders) != 1:
        raise InputError(
            f"{source} must define one subclass of FundusBuilder, and defines {len(builders)}."
        )
    return builders[0]


def open_records(folder: Path) -> Sequence[dict[str, Any]]:
    return tfds.builder_from_directory(folder).as_data_source(SPLIT)
