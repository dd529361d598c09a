"""TFDS records: each photograph once, framed, with its crop parameters."""

import abc
import contextlib
import functools
import hashlib
import itertools
import math
import os
import re
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils.lazy_imports_utils import array_record_module

from fundus_jax.data import manifest
from fundus_jax.data.pictures import cameras, survey, thumbnails
from fundus_jax.data.pictures.framing import PAPER_DEGREES, crop_parameters, frame_view
from fundus_jax.data.pictures.photographs import camera_of, digest
from fundus_jax.errors import InputError
from fundus_jax.runtime import parallel
from fundus_jax.tables.columns import RANGES

Record = dict[str, Any]

RECORDS_FORMAT = "1.0.0"
SPLIT = "photographs"  # the study's split is in photos.csv
THUMBNAILS = "thumbnails"
EYES = ["unknown", "left", "right"]
SHARD = 256  # records in a file
CROP_PARAMETERS = {
    "disc": (2,),
    "disc_diameter": (),
    "field_radius": (),
    "ellipses": (2, 4),
    "box": (4,),
}
# All that a record depends on. It holds no label, so it serves any task.
FINGERPRINTED = ["digest", "mask_digest", "eye", *RANGES]
USUAL_SIZE = 512


def fingerprint(photos: pd.DataFrame, columns: Sequence[str]) -> str:
    text = photos[list(columns)].to_csv(index=False, lineterminator="\n")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _UncompressedWriter(tfds.core.writer.ExampleWriter):
    """TFDS's own halves the size, but compresses on one core while the others wait."""

    def write(self, path: os.PathLike[str], examples: Iterable[tuple[Any, bytes]]) -> None:
        writer = array_record_module.ArrayRecordWriter(os.fspath(path), "group_size:1,uncompressed")
        for _, example in examples:
            writer.write(example)
        writer.close()


class FundusBuilder(tfds.core.ShardBasedBuilder):
    """A source names its rows; the rest is done here.

    Shard by shard, TFDS keeps the records' order and holds one shard in memory.
    """

    VERSION = tfds.core.Version(RECORDS_FORMAT)
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Give the data set's folder, or one with a labels.csv."
    LAYOUT = ""  # what a public data set's folder holds, and where to get it
    UNLABELLED: Sequence[str] = ()  # diagnoses that are excluded unless data.labels maps them

    def __init_subclass__(cls) -> None:
        # Out of TFDS's registry, a user's builder may share a name with any other.
        super().__init_subclass__(skip_registration=True)

    @staticmethod
    @abc.abstractmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        """A manifest for the data at `path`. `headers` is the setting `data.columns`."""

    def __init__(self, *, data_dir: Path | str | None = None, config: Any = None, **options: Any):
        """`config` is a name such as `256px`. By default it is the one that `data_dir` holds."""
        stored = Path(data_dir or "").expanduser().glob(f"{self.name}/*px*/{RECORDS_FORMAT}")
        name = str(config or next((one.parent.name for one in stored), f"{USUAL_SIZE}px"))
        if not (size := re.match(r"(\d+)px", name)):
            raise InputError(f"A builder's config is a size such as 256px, and cannot be {name!r}.")
        self._size, self._view_degrees = int(size[1]), float(PAPER_DEGREES)
        self._photos = pd.DataFrame()
        self._unwritten: Iterator[Record] = iter(())
        config = tfds.core.BuilderConfig(name=name)
        options = {"file_format": "array_record", **options}
        super().__init__(data_dir=data_dir, config=config, **options)
        self._home = Path(self.data_path).parent

    def survey(self, photos: pd.DataFrame, view_degrees: float) -> pd.DataFrame:
        """Writes a record for each row that can be used, in order, and returns every row's survey.

        Both are stored, so only the first call opens a photograph.
        """
        metadata = self.info.metadata
        if not self.is_prepared():
            for outdated in self._home.parent.glob("*px_" + "?" * 16):
                shutil.rmtree(outdated)
            self._view_degrees = view_degrees
            records = self._records(photos)
            if first := next(records, None):  # TFDS cannot write none
                self._unwritten = itertools.chain([first], records)
                self._write()
                records.close()  # ends the bar and the threads, even if the last shard was full
        stored = survey.table(metadata["survey"], photos.index)
        return stored.assign(disc_share=metadata["disc_shares"], thumbnail=self._thumbnails(photos))

    def _thumbnails(self, photos: pd.DataFrame) -> list[str]:
        """Where each row's picture for review.html goes."""
        return [f"{self._home}/{THUMBNAILS}/{number}.jpg" for number in range(len(photos))]

    def _write(self) -> None:
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(None):  # TFDS announces a download that is none
            self.download_and_prepare(download_config=offline)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Tensor(
                shape=(self._size, self._size, 3), dtype=np.uint8, encoding="bytes"
            ),
            **{
                name: tfds.features.Tensor(shape=shape, dtype=np.float32)
                for name, shape in CROP_PARAMETERS.items()
            },
            "eye": tfds.features.ClassLabel(names=EYES),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
        )

    def _example_writer(self) -> _UncompressedWriter:
        return _UncompressedWriter(self.info.file_format)

    def _shard_iterators_per_split(
        self, dl_manager: Any
    ) -> Mapping[str, Sequence[Callable[[], Iterator[Any]]]]:
        def shard() -> Iterator[tuple[int, Record]]:
            return enumerate(itertools.islice(self._unwritten, SHARD))

        if self._photos.empty:  # called by TFDS's convention, and by no study
            folder = Path(dl_manager.manual_dir)
            rows = self.rows(folder if self.LAYOUT else folder / "labels.csv", {})
            photos = identified(manifest.parse(rows, folder)).assign(stereo_half=0)
            self._photos, self._unwritten = photos, self._records(photos)
            known = rows[rows.columns.intersection(manifest.COLUMNS)]
            self.info.metadata["table"] = known.astype(str).fillna("").to_dict("list")
        # Exclusions are not known yet, so the last shards may stay empty.
        return {SPLIT: [shard] * math.ceil(len(self._photos) / SHARD)}

    def _records(self, photos: pd.DataFrame) -> Generator[Record, None, None]:
        """Fills in the metadata as it goes."""
        metadata, self._photos = self.info.metadata, photos
        scales = cameras.scales(photos[photos.field_of_view.isna()])
        shares, photos = scales.share, photos.assign(finding=scales.finding)
        metadata["disc_share"] = float(shares.mode().min())  # the main camera's
        metadata["disc_shares"], metadata["survey"] = shares.reindex(photos.index).tolist(), []
        (self._home / THUMBNAILS).mkdir(parents=True, exist_ok=True)
        rows = photos.assign(thumbnail=self._thumbnails(photos), share=metadata["disc_shares"])
        for columns, record in parallel.in_order(
            self._examine, rows.to_dict("records"), "Preparing"
        ):
            metadata["survey"].append(columns)
            if record:
                yield record

    def _examine(self, row: Mapping[Any, Any]) -> tuple[list[object], Record | None]:
        found = survey.inspect(row)
        thumbnails.save(found, Path(row["thumbnail"]))
        scale = row["field_of_view"], row["share"]
        return found.columns(), make_record(found, *scale, self._size, self._view_degrees)


def make_record(
    found: survey.Finding, degrees: float, disc_share: float, size: int, view_degrees: float
) -> Record | None:
    photograph, retina, disc = found.photograph, found.retina, found.disc
    if not (photograph and retina and disc):
        return None
    frame = frame_view(retina.field, disc, degrees, disc_share, size, view_degrees)
    return {
        "image": frame.extract(*photograph.decode(frame.side / size), size),
        "eye": EYES.index(found.eye),
        **crop_parameters(frame, retina.field, disc, size),
    }


def identified(photos: pd.DataFrame) -> pd.DataFrame:
    """Adds the digests of each row's files, and the camera that its photograph names."""

    def identify(files: tuple[str, str]) -> list[str]:
        digests = [path and digest(path) for path in files]
        return [*digests, digests[0] and camera_of(files[0])[2].strip(" \0")]

    pairs = list(zip(photos.path, photos.mask_path, strict=True))
    found = parallel.on_all_cores(identify, pairs, "Reading files")
    return photos.join(pd.DataFrame(found, photos.index, ["digest", "mask_digest", "camera"]))


def name_for(photos: pd.DataFrame, size: int, view_degrees: float) -> str:
    """TFDS reuses whatever it finds under a name, so the name changes with rows and files."""
    return f"{size}px_{fingerprint(photos.assign(view=view_degrees), [*FINGERPRINTED, 'view'])}"


def home_of(workdir: Path, external: str = "") -> Path:
    return workdir / (f"records/external/{external}" if external else "records")


def find(workdir: Path, external: str = "") -> Path:
    """The study's own records, or an external set's."""
    home = home_of(workdir, external)
    if not (folders := list(home.glob(f"*/*px_*/{RECORDS_FORMAT}"))):
        raise InputError(f"The records in {home} are gone. Run `prepare` again.")
    return max(folders, key=lambda folder: folder.stat().st_mtime)


@functools.lru_cache(4)
def _opened(folder: Path, written: float) -> Sequence[Record]:
    return tfds.builder_from_directory(folder).as_data_source(SPLIT)


def open_records(folder: Path) -> Sequence[Record]:
    return _opened(folder, (folder / "dataset_info.json").stat().st_mtime_ns)


def stored_disc_share(folder: Path) -> float:
    return float(tfds.builder_from_directory(folder).info.metadata["disc_share"])
