"""One eye as each setting's model sees it, for the report."""

import tempfile
from pathlib import Path

import cv2
import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from fundus_jax.data import records, survey, synthetic
from fundus_jax.data.cohort import Cohort
from fundus_jax.data.framing import PAPER_DEGREES
from fundus_jax.study.experiment import mask_of
from fundus_jax.views.crop import CropView
from fundus_jax.views.policies import Crop, crops

DRAWN_SIZE = 256


def example_crops(
    config: ConfigDict, cohort: Cohort
) -> dict[Crop, Float[np.ndarray, "size size 3"]]:
    """A retina can identify a person, so the eye is a drawn one by default."""
    if config.report.photographs:
        test = cohort.photos.query("split == 'test'").sort_values("eye", kind="stable")
        record = records.open_records(cohort.records)[int(test.record.iloc[-1])]  # a right eye
    else:
        record = _drawn_record()
    view = jax.jit(CropView(len(record["image"]), sealed=config.protocol == "sealed"))
    record = {**record, "target": np.float32(0)}
    return {crop: np.asarray(view(record, mask_of(crop), None)[0]) for crop in crops(config)}


def _drawn_record() -> records.Record:
    pixels, disc = synthetic.draw_eye(np.random.default_rng(0), DRAWN_SIZE, 0.6, True, "right")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "eye.png"
        path.write_bytes(cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())
        found = survey.inspect_file(str(path), eye="right", **disc)
        record = records.make_record(found, PAPER_DEGREES, np.nan, DRAWN_SIZE)
    assert record
    return record
