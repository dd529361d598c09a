"""PAPILA (Kovalyk et al. 2022). The disc and the VCDR are the means of its two experts'."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from fundus_jax.data import layouts
from fundus_jax.data.records import FundusBuilder
from fundus_jax.data.tables import read_table
from fundus_jax.errors import InputError

HEADERS = {"glaucoma": "Diagnosis", "age": "Age", "sex": "Gender", "mean_deviation": "VF_MD"}


class Papila(FundusBuilder):
    """PAPILA: both eyes of 244 patients, centred on the disc, at 30 degrees."""

    LAYOUT = (
        "PAPILA is expected as FundusImages/RET002OD.jpg, ClinicalData/patient_data_{od,os}.xlsx "
        "and ExpertsSegmentations/Contours/RET002OD_{disc,cup}_exp{1,2}.txt. "
        "It is on figshare, as data set 14798004."
    )
    UNLABELLED = ("suspect",)

    @staticmethod
    def rows(path: Path, headers: Mapping[str, str]) -> pd.DataFrame:
        eyes = []
        for eye in ("OD", "OS"):
            table = layouts.find_one(path, f"patient_data_{eye.lower()}.xlsx")
            # The ids' header stands in a row of its own.
            rows = read_table(table, HEADERS | dict(headers), ["glaucoma"], first_column="patient")
            rows = rows[rows.patient.str.contains(r"\d")]
            numbers = rows.patient.str.extract(r"(\d+)")[0].str.zfill(3)
            eyes.append(rows.assign(patient=numbers, eye=eye, name="RET" + numbers + eye))
        rows = pd.concat(eyes, ignore_index=True)
        root = table.parent.parent
        contours = root / "ExpertsSegmentations/Contours"
        return rows.join(pd.DataFrame([_outlined(contours, name) for name in rows.name])).assign(
            folder=root,
            image="FundusImages/" + rows.name + ".jpg",
            glaucoma=rows.glaucoma.replace("2", "suspect"),
            field_of_view=30,
        )


def _outlined(folder: Path, name: str) -> dict[str, float]:
    experts = []
    for expert in (1, 2):
        files = [folder / f"{name}_{part}_exp{expert}.txt" for part in ("disc", "cup")]
        if all(file.exists() for file in files):
            try:
                disc, cup = (np.loadtxt(file, np.float32, ndmin=2) for file in files)
                moments = cv2.moments(disc)
                x, y = (moments[name] / moments["m00"] for name in ("m10", "m01"))
                vcdr = np.ptp(cup[:, 1]) / np.ptp(disc[:, 1])
            except (ValueError, IndexError, ZeroDivisionError) as error:
                raise InputError(
                    f"{files[0]} or its cup's file is not a list of points."
                ) from error
            diameter = 2 * np.sqrt(moments["m00"] / np.pi)
            experts.append({"disc_x": x, "disc_y": y, "disc_diameter": diameter, "vcdr": vcdr})
    return {str(key): round(value, 4) for key, value in pd.DataFrame(experts).mean().items()}
