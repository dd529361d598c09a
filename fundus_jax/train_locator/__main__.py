"""Trains one of the anatomy networks with the study's trainer.

python -m fundus_jax.train_locator --data=FOLDER --workdir=DIR [--network=cup] [--leave_out=SET]
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags

from fundus_jax.anatomy import shipped
from fundus_jax.errors import InputError
from fundus_jax.runtime import process
from fundus_jax.train_locator import cups, discs, grades
from fundus_jax.train_locator.eyes import SETS, load_set

EPOCHS = {"locator": 36, "cup": 14, "grader": 30}

DATA = flags.DEFINE_string("data", None, f"Holds {', '.join(SETS)}.", required=True)
WORKDIR = flags.DEFINE_string("workdir", "runs/locator", "Where checkpoints and the weights go.")
NETWORK = flags.DEFINE_enum("network", "locator", list(EPOCHS), "The one to train.")
OTHER = flags.DEFINE_string("other", "", "A folder of pictures without a retina.")
START = flags.DEFINE_string("start", "", "For the locator: the folder of one to train further.")
LENGTH = flags.DEFINE_integer("epochs", 0, f"By default {EPOCHS}.")
LEAVE_OUT = flags.DEFINE_multi_enum("leave_out", [], SETS, "A set to measure on, and not train on.")


def main(_: Sequence[str]) -> None:
    data, folder, network = Path(DATA.value), Path(WORKDIR.value), NETWORK.value
    if network == "grader" and not OTHER.value:
        raise InputError("The grader needs --other, a folder of pictures without a retina.")
    sets = {name: load_set(data / name) for name in (cups.SHARES if network == "cup" else SETS)}
    left_out = {name: sets.pop(name) for name in LEAVE_OUT.value if name in sets}
    epochs = LENGTH.value or EPOCHS[network]
    if network == "locator":
        model = discs.train(sets, folder, epochs, START.value, OTHER.value)
        tables = [discs.measure(name, eyes, model) for name, eyes in left_out.items()]
    elif network == "cup":
        model = cups.train(sets, folder, epochs)
        mean = float(np.mean([cups.ratio(eye) for eyes in sets.values() for eye in eyes]))
        tables = [cups.measure(name, eyes, model, mean) for name, eyes in left_out.items()]
    else:
        model, tables = grades.train(sets, data, Path(OTHER.value), folder, epochs), []
    for table in tables:
        print(table.round(3).to_string())
    if not left_out:
        print(f"To ship these weights, copy {model.file} to {shipped.LOCATOR.folder}")


if __name__ == "__main__":
    with process.command_line():
        app.run(main)
