"""One eye as each setting's model sees it."""

import tempfile
from pathlib import Path

import cv2
import jax
import matplotlib.figure
import numpy as np

from fundus_jax.data import records, synthetic
from fundus_jax.data.pictures import survey
from fundus_jax.data.pictures.framing import PAPER_DEGREES
from fundus_jax.report.blocks import Blocks, Figure, Heading, Report
from fundus_jax.report.pictures import picture_grid
from fundus_jax.views.crop import CropView, mask_of

DRAWN_SIZE = 256


def blocks(report: Report) -> Blocks:
    is_real = report.study.shows_photographs
    yield Heading("What the models see")
    caption = (
        "One test photograph under each setting."
        if is_real
        else "A drawn eye under each setting; it is no patient's."
    )
    yield Figure("example_crops", lambda: _figure(report), "The inputs", caption)


def _figure(report: Report) -> matplotlib.figure.Figure:
    """A retina can identify a person, so the eye is a drawn one by default."""
    if report.study.shows_photographs:
        test = report.own.photos.query("split == 'test'").sort_values("eye", kind="stable")
        record = records.open_records(report.own.records)[int(test.record.iloc[-1])]  # a right eye
    else:
        record = _drawn_record()
    view = jax.jit(CropView.of(report.study.members[0].view, len(record["image"])))
    figure, panels = picture_grid(report.study.crops)
    for crop, (axes,) in panels.items():
        axes.imshow(view({**record, "target": np.float32(0)}, mask_of(crop), None)[0])
    return figure


def _drawn_record() -> records.Record:
    pixels, disc = synthetic.draw_eye(np.random.default_rng(0), DRAWN_SIZE, 0.6, True, "right")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "eye.png"
        path.write_bytes(cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())
        found = survey.inspect_file(str(path), eye="right", **disc)
        record = records.make_record(found, PAPER_DEGREES, np.nan, DRAWN_SIZE, PAPER_DEGREES)
    assert record
    return record
