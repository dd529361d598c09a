"""All that lets an earlier release's run folder open and go on. tests/stored/ holds some."""

import dataclasses
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fundus_jax.data import records
from fundus_jax.data.pictures import duplicates, stereo, survey
from fundus_jax.data.pictures.framing import PAPER_DEGREES, Framing
from fundus_jax.data.pictures.photographs import Photograph
from fundus_jax.data.reading import Dataset
from fundus_jax.data.sources import Table
from fundus_jax.errors import InputError
from fundus_jax.evaluation.results import read_results
from fundus_jax.run import changes, outputs
from fundus_jax.runtime import parallel
from fundus_jax.runtime.files import replacing
from fundus_jax.runtime.ledger import LEDGER_FILE
from fundus_jax.spec import splits
from fundus_jax.spec.tasks import BUILT_IN, GLAUCOMA
from fundus_jax.tables.writing import write_table

if TYPE_CHECKING:
    from fundus_jax.run.folder import RunFolder

FINGERPRINTED = [
    *("digest", "mask_digest", "reason", "patient", *BUILT_IN, "eye", "split"),
    *("field_of_view", "disc_x", "disc_y", "disc_diameter"),
]
PREPARED = ["plan.csv", "photos.csv", "rows.csv", "framing.csv", "review.html"]
CONCLUDED = [
    *("predictions.csv", "metrics.csv", "saliency.npz", "report.html"),
    *outputs.tables("missing", "comparisons", "seeds", "subgroups", "disc_visible", "sectors"),
    *outputs.tables("subgroup_comparisons", "selection", "controls", "flow", "calibration"),
    *outputs.tables("cohort_glaucoma", "cohort_vcdr", "cohort", "accuracy", "sensitivities"),
    *outputs.figures("crop_size", "example_crops", "vcdr_density", "calibration", "training"),
    *outputs.figures("saliency_glaucoma", "saliency_vcdr", "roc", "validation", "gallery"),
    *outputs.figures("occlusion"),
]


def completed(stored: dict[str, Any]) -> dict[str, Any]:
    """config.json, with what format 1 did not record."""
    if stored["format_version"] > 1:
        return stored
    return {
        "tasks": [dataclasses.asdict(BUILT_IN[name]) for name in stored["config"]["tasks"]],
        "folds": stored["config"].get("folds") or 1,
        "command": {"config": "", "given": [], "folder": ""},
        **stored,
    }


def framing_of(notes: dict[str, Any], folder: "RunFolder") -> Framing:
    """The first weights did not note that of their photographs."""
    if "framing" in notes:
        return Framing(**notes["framing"])
    return folder.cohort().framing(PAPER_DEGREES)


def start_ledger(folder: "RunFolder") -> None:
    """Without one, the files of the stages that the folder has seen count as the study's."""
    stored = folder.stored()
    if (folder / LEDGER_FILE).exists() or stored.get("format_version", 1) > 1:
        return
    seen = (
        PREPARED + CONCLUDED * folder.is_bound()
        if stored
        else PREPARED[: (folder / ".lock").exists()]
    )
    for file in filter(Path.is_file, map(folder.path.joinpath, seen)):
        outputs.ledger_of(folder.path).enter(file, file)


def upgrade(folder: "RunFolder", read: Callable[[Sequence[str]], Dataset]) -> None:
    """Pins the records and the split that its models have. `read` reads the table for these tasks.

    Each step can be repeated, and config.json changes last.
    """
    _pack_checkpoints(folder.path)
    stored = folder.stored()
    if stored.get("format_version") != 1 or not folder.is_bound():
        return
    if not (folder / "photos.csv").exists():
        raise InputError(
            f"{folder / 'photos.csv'} holds this run's split, and is gone. Restore it."
        )
    dataset, earlier = read(stored["config"]["tasks"]), read_results(folder / "photos.csv")
    if "dataset" in earlier:
        earlier = earlier[earlier.dataset == earlier.dataset.iloc[0]]
    halves = earlier.get("stereo_half", pd.Series(0, earlier.index)).fillna(0).astype(int)
    rows = _as_fingerprinted(dataset, stored, halves, folder)
    pinned = _split(rows, earlier, stored, folder)
    size = stored["config"]["image_size"] * (2 if stored["folds"] > 1 else 1)
    name = f"{size}px_{stored['fingerprints']['rows']}"
    for metadata in folder.path.glob(f"records/*/{name}/*/metadata.json"):
        _complete_survey(metadata, rows[rows.reason == ""])
    write_table(pinned, folder / changes.SPLITS_FILE)
    fingerprints = changes.fingerprints(dataset.photos, dataset.tasks)
    fingerprints["split"] = records.fingerprint(pinned, changes.SPLITS)
    folder.update(fingerprints=fingerprints, records=name)


def _as_fingerprinted(
    dataset: Dataset, stored: dict[str, Any], halves: pd.Series, folder: "RunFolder"
) -> pd.DataFrame:
    """The rows as format 1 had them, or a refusal if the table has changed since."""
    rows = dataset.photos.reindex(columns=dataset.photos.columns.union(list(BUILT_IN)))
    readable = rows[(rows.reason == "") & (rows.digest != "")]
    is_repeated = readable.duplicated(["path", "patient", *BUILT_IN])
    rows.loc[readable.index[is_repeated], "reason"] = "repeats an earlier row"
    differs = readable.groupby("digest")[GLAUCOMA.label].transform("nunique") > 1
    rows.loc[readable.index[differs], "reason"] = (
        "identical photographs have different glaucoma labels"
    )

    headers = {name: one for name, one in stored["config"]["data"]["columns"].items() if one}
    table = Table(dataset.source, headers)
    typed = table.cells("patient") if table.find("patient") else rows.patient
    # Ids were kept as typed. If that parted somebody's rows, the split may leak.
    spellings = [rows.patient] + [typed] * (typed.nunique() == rows.patient.nunique())
    places = (halves != 2).cumsum() - 1
    for ids in spellings if places.iloc[-1] + 1 == len(rows) else ():
        found = stereo.in_halves(rows.assign(patient=ids), places, halves)
        if records.fingerprint(found, FINGERPRINTED) == stored["fingerprints"]["rows"]:
            return found
    folder.refuse([f"the data changed ({changes.differences(rows, dataset.tasks, folder.path)})"])
    raise AssertionError("a bound folder refuses")


def _split(
    rows: pd.DataFrame, earlier: pd.DataFrame, stored: dict[str, Any], folder: "RunFolder"
) -> pd.DataFrame:
    """From photos.csv, which is first held against the stored fingerprint."""
    columns = ["fold", "validates"] if stored["folds"] > 1 else ["split"]
    kept = earlier[earlier.reason == ""].assign(digest=rows.digest)
    kept = kept.astype({name: float for name in columns if name != "split"})
    found = [
        records.fingerprint(one, ["digest", *columns]) for one in (kept, _with_whole_folds(kept))
    ]
    if stored["fingerprints"].get("split", found[0]) not in found:
        folder.refuse(["photos.csv no longer holds its split"])
    first = earlier.get("copy_of", earlier.identical_to)
    dealt = earlier[columns] if stored["folds"] > 1 else splits.from_parts(earlier.split)
    return changes.splits_table(
        rows.assign(
            surveyed=rows.reason == "",
            record=earlier.record,
            picture=pd.factorize(first.mask(first == "", earlier.image))[0],
            left_out=earlier.reason,
            **dealt,
        )
    )


def _with_whole_folds(kept: pd.DataFrame) -> pd.DataFrame:
    """Folds were written as integers where no row was excluded."""
    return kept.astype({"fold": int}) if "fold" in kept else kept


def _complete_survey(file: Path, rows: pd.DataFrame) -> None:
    metadata = json.loads(file.read_text())
    table = survey.table(metadata["survey"], rows.index).astype(object)
    for row in table.index[table.sketch.isna() & (table.reason == "")]:
        photograph = Photograph.open(rows.path[row])
        found = photograph.width, photograph.height, duplicates.sketch(photograph.retina())
        table.loc[row, ["width", "height", "sketch"]] = found
    metadata.setdefault("disc_shares", [metadata["disc_share"]] * len(rows))
    with replacing(file) as scratch:
        scratch.write_text(json.dumps(metadata | {"survey": table.to_numpy().tolist()}))


def with_measures(
    surveyed: pd.DataFrame, rows: pd.DataFrame, names: Sequence[str], stored: Path
) -> pd.DataFrame:
    """Adds those of these measures that the records in `stored` are too old to have.

    They are taken at the stored discs, and only when asked for, as quality would change verdicts.
    """
    usable = surveyed.reason == ""
    if not usable.any() or not (names := [name for name in names if surveyed[name].isna().all()]):
        return surveyed
    given = rows.assign(**surveyed[survey.DISC], mask_path="")[usable].to_dict("records")
    found = parallel.on_all_cores(lambda row: survey.inspect(row).columns(), given, "Measuring")
    surveyed = surveyed.assign(**survey.table(found, rows.index[usable])[names])
    metadata = json.loads((file := stored / "metadata.json").read_text())
    metadata["survey"] = surveyed[survey.COLUMNS].astype(object).to_numpy().tolist()
    with replacing(file) as scratch:
        scratch.write_text(json.dumps(metadata))
    return surveyed


def _pack_checkpoints(workdir: Path) -> None:
    """Up to format 2 they held many arrays, and at first no seal. A damaged one stays damaged."""
    for old in workdir.absolute().glob("models/*/checkpoints/[0-9]*/default"):
        from fundus_jax.training import checkpoints

        checkpoint, found = old.parent, checkpoints.checksums(old.parent, old.name)
        seal: Any = {"checksums": found, "group": [], "previous": 0}
        if (checkpoint / checkpoints.SEAL).exists():
            seal = checkpoints.read_seal(checkpoint)
        if seal.get("checksums") == found:
            checkpoints.write_state(checkpoint, checkpoints.read_arrays(old))
            checkpoints.seal(checkpoint, seal["group"], seal["previous"])
            shutil.rmtree(old)
