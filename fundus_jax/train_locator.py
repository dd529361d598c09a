"""Retrains the shipped disc locator with the study's trainer. See anatomy/MODEL_CARD.md.

python -m fundus_jax.train_locator --data=FOLDER --workdir=runs/locator
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import grain
import jax
import numpy as np
import pandas as pd
import tqdm
from absl import app, flags

from fundus_jax import process
from fundus_jax.anatomy.disc import LOCATOR_SIZE, disc_in_mask
from fundus_jax.anatomy.field import find_field
from fundus_jax.anatomy.locator import LOCATOR_WEIGHTS, Locator, locator_network
from fundus_jax.data import splits
from fundus_jax.data.batches import Batches
from fundus_jax.data.framing import Frame
from fundus_jax.data.photographs import Photograph, digest, read_mask
from fundus_jax.errors import InputError
from fundus_jax.models.network import save_weights
from fundus_jax.training import checkpoints, loop, losses
from fundus_jax.training.step import Learner, Plateau
from fundus_jax.views.disc import disc_view

DATA = flags.DEFINE_string(
    "data", None, "Holds drishti_gs/, palm/, idrid/ and drions/.", required=True
)
WORKDIR = flags.DEFINE_string("workdir", "runs/locator", "Where checkpoints and the weights go.")
EPOCHS = flags.DEFINE_integer("epochs", 90, "Passes over the training photographs.")

# Repeats per epoch, so that PALM's one camera does not drown the others.
TRAINING_SETS = {"drishti_gs": 4, "palm": 1, "idrid": 4, "drions": 4}
UNSEEN_SET = "refuge_crops"  # only measured
BATCH_SIZE = 16


def annotated_files(root: Path, name: str) -> Iterator[tuple[Path, Path]]:
    if name == "drishti_gs":
        for image in sorted((root / name / "Training/Images").glob("*")):
            yield (
                image,
                root / name / f"Training/GT/{image.stem}/SoftMap/{image.stem}_ODsegSoftmap.png",
            )
    else:
        masks = {mask.stem: mask for mask in (root / name / "masks").glob("*")}
        for image in sorted((root / name / "images").glob("*")):
            yield image, masks[image.stem]


def load_example(image: Path, mask: Path) -> dict[str, Any]:
    photograph = Photograph.open(str(image))
    pixels, _ = photograph.decode()
    frame = Frame.whole(find_field(pixels, photograph.width, photograph.height))
    layers = frame.extract(
        np.dstack([pixels, read_mask(str(mask)) * np.uint8(255)]), 1, 2 * LOCATOR_SIZE
    )
    disc = disc_in_mask(layers[..., 3] > 127)
    if disc is None:
        raise InputError(f"{mask} marks no disc.")
    return {
        "layers": layers,
        "disc": np.array([disc.x, disc.y], np.float32),
        "disc_diameter": np.float32(disc.diameter),
    }


def load_set(root: Path, name: str) -> pd.DataFrame:
    files = list(annotated_files(root, name))
    if not files and name != UNSEEN_SET:
        raise InputError(f"No photographs under {root / name}. The model card gives the layout.")
    digests = [digest(str(image)) for image, _ in files]
    examples = [load_example(*pair) for pair in tqdm.tqdm(files, name)]
    photos = pd.DataFrame({"set": name, "patient": digests, "digest": digests, "example": examples})
    if name == UNSEEN_SET:
        return photos.assign(split="test")
    return photos.assign(
        split=splits.assign_splits(photos.assign(split="", glaucoma=np.nan, vcdr=np.nan), seed=0)
    )


def train(photos: pd.DataFrame, folder: Path, epochs: int) -> None:
    def batches(split: str) -> Batches:
        part = photos[photos.split == split]
        examples = part.example.repeat(part["set"].map(TRAINING_SETS))
        return Batches(grain.MapDataset.source(examples.tolist()), BATCH_SIZE)

    network = locator_network()
    training = batches("train")
    schedule = loop.Schedule(
        epochs, learning_rate=3e-3, plateau=Plateau(0.6, 6), checkpoint_seconds=120
    )
    with tqdm.tqdm(
        total=epochs * training.steps_per_epoch, initial=checkpoints.saved_step(folder)
    ) as bar:
        learner = Learner(network, disc_view, losses.segmentation)
        trainees = [loop.Trainee(folder, None, {})]
        weights = network.random_weights(0)
        loop.train_group(
            learner,
            trainees,
            weights,
            0,
            training,
            batches("validation"),
            schedule,
            lambda _: bar.update(),
        )


def measure(photos: pd.DataFrame, locator: Locator) -> pd.DataFrame:
    """On test photographs: centres within a quarter of a diameter, and mean Dice."""
    rows = []
    for name, example in photos.loc[photos.split == "test", ["set", "example"]].itertuples(
        index=False
    ):
        layers = cv2.resize(example["layers"], (LOCATOR_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        truth, found = layers[..., 3] > 127, locator.segment(layers[..., :3])
        disc = disc_in_mask(found)
        error = np.hypot(*(example["disc"] - (2 * disc.x, 2 * disc.y))) if disc else np.inf
        dice = 2 * (truth & found).sum() / (truth.sum() + found.sum())
        rows.append({"set": name, "found": error <= example["disc_diameter"] / 4, "dice": dice})
    return (
        pd.DataFrame(rows)
        .groupby("set")
        .agg(n=("found", "size"), found=("found", "sum"), dice=("dice", "mean"))
    )


def main(_: Sequence[str]) -> None:
    folder = Path(WORKDIR.value)
    sets = [load_set(Path(DATA.value), name) for name in (*TRAINING_SETS, UNSEEN_SET)]
    photos = pd.concat(sets, ignore_index=True)
    if not loop.is_trained(folder):
        train(photos, folder, EPOCHS.value)
    shipped = folder / LOCATOR_WEIGHTS.name
    weights = locator_network().load(folder / loop.WEIGHTS_FILE)
    save_weights(jax.tree.map(lambda array: array.astype(np.float16), weights), shipped, {})
    print(measure(photos, Locator(shipped)).round(3).to_string())
    print(f"To ship these weights, copy {shipped} to {LOCATOR_WEIGHTS}")


if __name__ == "__main__":
    with process.command_line():
        app.run(main)
