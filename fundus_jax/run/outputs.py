"""The files that each stage of a study writes, beside records/ and models/."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fundus_jax.runtime.files import remove
from fundus_jax.runtime.ledger import Ledger
from fundus_jax.spec.tasks import Task

FOLDERS = ("tables", "figures")  # any file in these is guarded as it is written


def tables(*names: str) -> list[str]:
    return [f"tables/{name}.csv" for name in names]


def figures(*names: str) -> list[str]:
    return [f"figures/{name}.{kind}" for name in names for kind in ("png", "pdf")]


BY_STAGE = {
    "plan": ["plan.csv"],
    "prepare": ["photos.csv", "rows.csv", "splits.csv", "framing.csv", "review.html"],
    "train": [],
    "evaluate": [
        *("predictions.csv", "metrics.csv", "saliency.npz"),
        *tables("missing", "comparisons", "seeds", "subgroups", "disc_visible", "sectors"),
        *tables("subgroup_comparisons", "selection", "controls", "verdicts", "shortcuts"),
        *tables("thresholds", "likeness"),
    ],
    "report": [
        "report.html",
        *tables("flow", "calibration"),
        *figures("crop_size", "example_crops", "calibration", "training", "validation", "flow"),
    ],
}


def of_stages(stages: Sequence[str], tasks: Iterable[Task]) -> list[str]:
    """Those that are checked before a command starts."""
    names = [name for stage in stages for name in BY_STAGE[stage]]
    for task in tasks if "report" in stages else ():
        names += tables(
            f"cohort_{task.slug}",
            *map(task.file, ("cohort", "exclusions", "accuracy", "sensitivities")),
        )
        names += figures(f"saliency_{task.slug}", f"{task.slug}_density")
        names += figures(*map(task.file, ("roc", "gallery", "occlusion", "atlas")))
    return names


def ledger_of(workdir: Path) -> Ledger:
    return Ledger(workdir, "the study", "Move or rename it, or choose another --workdir.")


def remove_stale(workdir: Path, reported: Iterable[Path]) -> None:
    """An earlier report's tables and figures would be out of date."""
    current, ledger = {*reported, *map(workdir.joinpath, BY_STAGE["evaluate"])}, ledger_of(workdir)
    for file in {file for name in FOLDERS for file in workdir.glob(f"{name}/*")} - current:
        if ledger.wrote(file.relative_to(workdir).as_posix()):
            remove(file)
