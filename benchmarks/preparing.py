"""`prepare` against retinalysis-fundusprep, as whole commands, on all cores, at 512 px."""

import os
import shutil
from argparse import Namespace
from pathlib import Path

import joblib
import pandas as pd

from benchmarks import cohorts
from benchmarks.timing import ENVIRONMENT, header, in_turn, ratio, row, run, spread, study

# Its own output is PNG, which takes most of its time. It is spared writing anything at all.
PEER = """
import pathlib, sys
from rtnls_fundusprep.preprocessor import parallel_preprocess
files = sorted(pathlib.Path(sys.argv[1]).glob("*.jpg"))
results = parallel_preprocess(files, square_size=512, n_jobs=int(sys.argv[2]))
assert sum(result["success"] for result in results) > 0.9 * len(files)
"""
GIVEN = ["disc_x", "disc_y", "disc_diameter", "eye"]


def compare(options: Namespace, scratch: Path) -> None:
    data = Path(os.environ.get("FUNDUS_DATA", "no such folder")).absolute()
    if data.is_dir():
        sets = {
            "HYGD, 1900 px": (
                pd.DataFrame({"image": sorted(data.glob("hygd_full_size/*.jpg"))}),
                1000,
            ),
            "IDRiD, 4288 px": (
                pd.DataFrame({"image": sorted(data.glob("idrid/images/*.jpg"))}),
                300,
            ),
        }
    else:
        sets = {"Synthetic, 1900 px": (cohorts.drawn(6, 1900, scratch)[["image"]], 1000)}
    header(
        "Photographs",
        "fundusprep",
        "Ours, discs and sides given",
        "Ratio",
        "Ours, locator",
        "Ratio",
    )
    for name, (originals, count) in sets.items():
        folder = scratch / name
        rows = cohorts.copies(originals, count, folder).assign(field_of_view=45)
        peer, given, located = _rates(options, rows, folder)
        cells = spread(given), ratio(given, peer), spread(located), ratio(located, peer)
        row(f"{count} of {name}", spread(peer), *cells)


def _rates(options: Namespace, rows: pd.DataFrame, folder: Path) -> list:
    def ours(table: str) -> float:
        shutil.rmtree(folder / "run", ignore_errors=True)
        return (
            len(rows) / run(study("prepare", folder / "run", {"data.path": folder / table})).seconds
        )

    def peer() -> float:
        command = [options.peer_python, "-c", PEER, folder, joblib.cpu_count()]
        return len(rows) / run(command, **ENVIRONMENT).seconds

    rows.to_csv(folder / "plain.csv", index=False)
    ours("plain.csv")
    discs = pd.read_csv(folder / "run/photos.csv")[GIVEN]
    rows.reset_index(drop=True).join(discs).to_csv(folder / "discs.csv", index=False)
    sides = [peer, lambda: ours("discs.csv"), lambda: ours("plain.csv")]
    return in_turn(sides, min(options.rounds, 3))
